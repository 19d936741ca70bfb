package render

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

// largeTier has many folders. Each of extras is added to one of them, as a manifest or as a line of its kustomization.
func largeTier(r *rand.Rand, root string, extras ...string) *Source {
	const apps = 70
	files := map[string]string{
		"drop/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n" +
			"patches: [{target: {labelSelector: drop}, patch: '{apiVersion: v1, kind: Any, metadata: {name: any}, $patch: delete}'}]\n",
	}
	var folders []string
	for i := range apps {
		folders = append(folders, fmt.Sprint("app", i))
		files[fmt.Sprintf("tier/app%d/kustomization.yaml", i)] = "resources: [a.yaml]\n"
		files[fmt.Sprintf("tier/app%d/a.yaml", i)] = fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: n%d, labels: {%s: x}}}\n---\n"+
			"{apiVersion: v1, kind: Service, metadata: {name: s, namespace: n%[1]d}}\n", i, []string{"drop", "keep"}[r.IntN(2)])
	}
	for i, extra := range extras {
		// The first and the second land in different parts.
		if folder := fmt.Sprintf("tier/app%d/", i*(apps-20)+r.IntN(20)); strings.HasPrefix(extra, "{") {
			files[folder+"a.yaml"] += "---\n" + extra
		} else {
			files[folder+"kustomization.yaml"] += extra
		}
	}
	files["tier/kustomization.yaml"] = "resources: [" + strings.Join(folders, ", ") + "]\n" + root
	disk := fstest.MapFS{}
	for name, text := range files {
		disk[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return NewSource(disk)
}

func TestALargeTierIsBuiltInPartsOnlyWhereThatGivesTheSameObjects(t *testing.T) {
	const (
		generator = "configMapGenerator: [{name: c, namespace: shared, literals: [a=b]}]"
		reader    = "{apiVersion: v1, kind: Pod, metadata: {name: r, namespace: shared}, spec: {volumes: [{configMap: {name: c}}]}}"
	)
	r := rand.New(rand.NewPCG(5, 6))
	for name, c := range map[string]struct {
		src   *Source
		split bool
	}{
		"independent folders under a component": {largeTier(r, "components: [../drop]\nlabels: [{pairs: {a: b}}]"), true},
		"a generator that one folder reads":     {largeTier(r, "", generator), true},
		"a generator that another folder reads": {largeTier(r, "", generator, reader), false},
		"one object in two folders":             {largeTier(r, "", reader, reader), false},
		"a generator at the root":               {largeTier(r, generator), false},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlan(c.src, false)
			require.NoError(t, p.addRoot("tier", Overlay{}))
			parts, split := p.inParts("tier")
			require.Equal(t, c.split, split)
			if split {
				whole, err := p.objects("tier")
				require.NoError(t, err)
				require.Equal(t, whole, parts)
			}
		})
	}
}
