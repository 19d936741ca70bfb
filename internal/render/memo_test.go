package render

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestABuildIsUsedAgainOnlyWhileAllThatItReadIsTheSame(t *testing.T) {
	repo := fstest.MapFS{}
	write := func(name, text string) { repo["tier/"+name] = &fstest.MapFile{Data: []byte(text)} }
	data := func() Fields {
		built := Build(NewSource(repo), Overlay{Path: "tier"})
		require.Nil(t, built.Failure)
		return built.Objects[0].Body.Map("data")
	}
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	write("kustomization.yaml", "resources: [base]\npatches: [{path: patch.yaml}]")
	write("base/kustomization.yaml", "resources: [a.yaml]")
	write("base/a.yaml", head+"data: {own: a}")
	write("patch.yaml", head+"data: {patched: a}")
	data()["own"] = "changed by a caller"
	require.Equal(t, Fields{"own": "a", "patched": "a"}, data())

	write("patch.yaml", head+"data: {patched: b}")
	require.Equal(t, Fields{"own": "a", "patched": "b"}, data())
	write("base/a.yaml", head+"data: {own: b}")
	require.Equal(t, Fields{"own": "b", "patched": "b"}, data())
	write("base/kustomization.yaml", "resources: [a.yaml]\nconfigMapGenerator: [{name: a, behavior: merge, literals: [more=c]}]")
	require.Equal(t, "c", data().Text("more"))
	delete(repo, "tier/patch.yaml")
	require.NotNil(t, Build(NewSource(repo), Overlay{Path: "tier"}).Failure)
}
