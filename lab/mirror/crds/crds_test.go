package crds

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProseGoesAndAFieldNamedDescriptionStays(t *testing.T) {
	var schema any
	require.NoError(t, json.Unmarshal([]byte(`{"description": "x", "default": {"description": "kept"},
		"properties": {"description": {"description": "x", "type": "string"}}}`), &schema))
	dropDescriptions(schema)
	got, err := json.Marshal(schema)
	require.NoError(t, err)
	assert.JSONEq(t, `{"default": {"description": "kept"}, "properties": {"description": {"type": "string"}}}`, string(got))
}

// A rehearsal without the upstream folder is worth something only while the table agrees with it.
func TestTheTableAgreesWithTheRealCRDs(t *testing.T) {
	upstream := os.Getenv("COLDSTART_UPSTREAM")
	if upstream == "" {
		t.Skip("set COLDSTART_UPSTREAM to a folder with the real CRDs")
	}
	source, found := From(upstream), 0
	for line := range strings.Lines(kindsTable) {
		f := strings.Fields(line)
		for _, kind := range Kinds(f[0]) {
			if kind.Name != f[1] || f[0] == "#" {
				continue
			}
			text, err := source.Definition(kind)
			require.NoError(t, err)
			if stub, _ := schemaless(kind); string(stub) == string(text) {
				continue
			}
			found++
			var crd struct {
				Spec struct {
					Scope    string
					Names    struct{ Kind string }
					Versions []struct {
						Name   string
						Served bool
					}
				}
			}
			require.NoError(t, json.Unmarshal(text, &crd))
			var served []string
			for _, version := range crd.Spec.Versions {
				if version.Served {
					served = append(served, version.Name)
				}
			}
			assert.Equal(t, kind.Kind+" "+kind.Scope, crd.Spec.Names.Kind+" "+crd.Spec.Scope, kind.Name)
			assert.ElementsMatch(t, kind.Versions, served, kind.Name)
		}
	}
	files, err := filepath.Glob(filepath.Join(upstream, "crds", "*", "*.yaml"))
	require.NoError(t, err)
	assert.Equal(t, len(files)-1, found, "every file but the Gateway API's admission policy is a CRD that the table should list")
}

func TestABulkyKindKeepsItsSchemaIfTheProjectUsesIt(t *testing.T) {
	unused := UnusedIn(fstest.MapFS{"a/b.yaml": {Data: []byte("kind: Pooler\n---\n{\"kind\": \"ScrapeConfig\"}\n---\nkind: NetworkPolicy")}})
	assert.NotContains(t, unused, "Pooler")
	assert.NotContains(t, unused, "ScrapeConfig")
	assert.Contains(t, unused, "Policy")
	assert.Equal(t, bulky, UnusedIn(os.DirFS("../../../gitops")), "the platform uses a kind that is listed as unused")
}
