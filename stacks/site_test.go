package stacks_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
	"coldstart/internal/check/projecttest"
	"coldstart/stacks"
)

// ownersProject is a copy of the project with a folder for each tier, and a way to deploy it.
func ownersProject(t *testing.T, names ...string) (projecttest.Project, func(*mocks.Record, config) (*mocks.Record, error)) {
	p := projecttest.Copy(t, projectDir)
	for _, name := range names {
		p.Write(t, "gitops/site/"+name+"/all.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+", namespace: default}}")
	}
	return p, func(before *mocks.Record, c config) (*mocks.Record, error) {
		return mocks.Run(mocks.Options{After: before}, func(ctx *pulumi.Context) error {
			_, err := (stacks.Program{Name: stacks.ClusterName, Settings: c.settings(t), Dir: string(p)}).Deploy(ctx)
			return err
		})
	}
}

func TestTheOwnersTiersComeAndGoWithoutTouchingAnythingElse(t *testing.T) {
	// A node's resources have these names too.
	_, deploy := ownersProject(t, "identity", "vm", "k3s")
	first, err := deploy(nil, small)
	require.NoError(t, err)
	own := small.with("tiers", "[{name: identity, dependsOn: [vm, gateway]}, {name: vm}, {name: k3s, wait: false}]")
	added, err := deploy(first, own)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"tiers/identity", "tiers/identity/wait", "tiers/vm", "tiers/vm/wait", "tiers/k3s"}, changed(added, ""))
	inOrder(t, added, "tiers/platform-config/wait", "tiers/vm", "tiers/vm/wait", "tiers/identity")
	spec := mustJSON(t, added.Get(at("tiers/identity")).Inputs.Mappable())
	for _, want := range []string{`"dependsOn":[{"name":"vm"},{"name":"gateway"}]`, `"deletionPolicy":"Orphan"`, `"prune":true`, "cluster-vars", "sops-age"} {
		assert.Contains(t, spec, want)
	}

	held, err := deploy(added, own.with("recovery", "{holdApps: true}"))
	require.NoError(t, err)
	assert.Contains(t, mustJSON(t, held.Get(at("tiers/vm")).Inputs.Mappable()), `"suspend":true`, "its claims must not be made before they are restored")

	removed, err := deploy(added, small.with("tiers", "[{name: vm}]", "platform", "{domain: lab.test, login: {enabled: false}}"))
	require.NoError(t, err)
	assert.Contains(t, removed.Log, "remove your tiers identity, k3s: what they applied keeps running")
	assert.Regexp(t, "remove the tiers .*keycloak.*: what they run is deleted", removed.Log)
}

func TestAnOverrideReachesCiliumsFirstInstallAndItsTier(t *testing.T) {
	p, deploy := ownersProject(t)
	first, err := deploy(nil, small)
	require.NoError(t, err)
	p.Write(t, "gitops/site/values/cilium.yaml", "operator: {resources: {requests: {memory: 96Mi}}}\n")
	got, err := deploy(nil, small)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)k8sServiceHost: 10.9.0.9.*cpu: 25m\s+memory: 96Mi`, got.Get(at("cilium")).Var("VALUES"))
	assert.Contains(t, mustJSON(t, got.Get(at("tiers/cilium")).Inputs.Mappable()), "96Mi")

	got, err = deploy(first, small)
	require.NoError(t, err)
	applied := slices.DeleteFunc(changed(got, ""), func(name string) bool { return strings.HasSuffix(name, "/wait") })
	assert.ElementsMatch(t, []string{"flux-fetch", "tiers/cilium"}, applied, "the first install does not run again")
}

func TestAMistakeInTheSiteIsRefusedBeforeAnythingIsRegistered(t *testing.T) {
	p, deploy := ownersProject(t, "mine")
	got, err := deploy(nil, small.with("tiers", "[{name: mine, dependsOn: [plaform]}]"))
	require.ErrorContains(t, err, `tiers[0].dependsOn[0]: "plaform" is no tier; did you mean platform?`)
	assert.Empty(t, got.Changed())

	p.Write(t, "gitops/site/values/longorn.yaml", "a: 1\n")
	got, err = deploy(nil, small)
	require.ErrorContains(t, err, `no Helm release is called "longorn"; did you mean longhorn.yaml?`)
	assert.ErrorContains(t, err, "gitops/site/values/longorn.yaml")
	assert.Empty(t, got.Changed())
}
