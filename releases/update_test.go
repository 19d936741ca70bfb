package releases_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
	"coldstart/stacks"
)

// resources are those of the export that a plugin or the engine manages.
func (s sample) resources(t *testing.T) []apitype.ResourceV3 {
	var export struct{ Deployment apitype.DeploymentV3 }
	require.NoError(t, json.Unmarshal(s.export, &export))
	return slices.DeleteFunc(export.Deployment.Resources, func(r apitype.ResourceV3) bool {
		return !r.Custom || strings.HasPrefix(r.URN.Name(), "default") // the engine makes the default providers
	})
}

// properties opens the envelopes in which an export holds secrets.
func properties(t *testing.T, values map[string]any) resource.PropertyMap {
	var secret func(any) (resource.PropertyValue, bool)
	secret = func(value any) (resource.PropertyValue, bool) {
		envelope, _ := value.(map[string]any)
		if envelope[resource.SigKey] != resource.SecretSig {
			return resource.PropertyValue{}, false
		}
		require.NoError(t, json.Unmarshal([]byte(envelope["plaintext"].(string)), &value))
		return resource.MakeSecret(resource.NewPropertyValueRepl(value, nil, secret)), true
	}
	return resource.NewPropertyMapFromMapRepl(values, nil, secret)
}

// update runs today's program on the sample's state and stack file.
func (s sample) update(t *testing.T) (before, after *mocks.Record) {
	var stored []*mocks.Resource
	for _, r := range s.resources(t) {
		stored = append(stored, &mocks.Resource{
			Type: string(r.Type), Name: r.URN.Name(), Inputs: properties(t, r.Inputs), Outputs: properties(t, r.Outputs),
			Protect: r.Protect, ReplacementTrigger: r.ReplacementTrigger,
		})
	}
	before = new(mocks.Record).With(stored...)
	s.renderApps(t)
	return before, must(mocks.Run(mocks.Options{Stack: stack, After: before}, func(ctx *pulumi.Context) error {
		_, err := stacks.Program{Name: stacks.ClusterName, Settings: s.settings, Dir: s.dir}.Deploy(ctx)
		return err
	}))(t)
}

// urn is the name that the engine would give a registration.
func urn(got *mocks.Record, r *mocks.Resource) resource.URN {
	types := r.Type
	for parent := r.ParentType; ; {
		i := slices.IndexFunc(got.Components, func(c *mocks.Resource) bool { return c.Type == parent && c.Type != string(resource.RootStackType) })
		if i < 0 {
			return resource.URN("urn:pulumi:" + stack + "::coldstart::" + types + "::" + r.Name)
		}
		types, parent = parent+"$"+types, got.Components[i].ParentType
	}
}

func TestTodaysProgramTakesOverTheState(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		before, after := s.update(t)
		var deleted []string
		for _, old := range s.resources(t) {
			if name := old.URN.Name(); !after.Has(name) || urn(after, after.Get(name)) != old.URN {
				deleted = append(deleted, name)
			}
		}
		assert.ElementsMatch(t, s.dropped, deleted, "Pulumi deletes a resource whose URN is not registered again")
		for _, name := range []string{"cluster/server-token", "cluster/agent-token", "cluster/id", "cluster/backups", "cluster/founding"} {
			assert.False(t, after.Get(name).Changed, name)
			assert.Equal(t, before.Get(name).Outputs, after.Get(name).Outputs, name)
		}
		for _, n := range nodes {
			at := "cluster/" + n.name + "/"
			assert.False(t, after.Get(at+"vm").Replaced, "the VM of %s is replaced", n.name)
			assert.False(t, after.Get(at+"first-boot").Changed, "the host key of %s is asked for again", n.name)
			assert.False(t, after.Get(at+"restart").Changed, "the VM of %s is rebooted", n.name)
			for _, step := range []string{"drain", "k3s"} {
				assert.Equal(t, s.restarts, after.Get(at+step).Changed, "whether %s runs", at+step)
			}
		}
		assert.Equal(t, !s.restarts, strings.Contains(after.Log, "no node is added, restarted or removed"), after.Log)
	})
}

// The files are outside this module, as a user's are, so they reach nothing under internal/.
func TestTheReleasedExamplePassesItsTestsWithTodaysComponents(t *testing.T) {
	tried := map[string]bool{}
	for _, r := range releases {
		files, source := must(filepath.Glob(filepath.Join(r.unpack(t), "examples/own-machines/*.go")))(t), ""
		for _, file := range files {
			source += read(t, file)
		}
		if tried[source] { // An earlier release has the same example.
			continue
		}
		tried[source] = true
		output, err := exec.CommandContext(t.Context(), "go", append([]string{"test", "-v", "-vet=off"}, files...)...).CombinedOutput()
		require.NoError(t, err, "%s: %s", r.commit, output)
		assert.Contains(t, string(output), "--- PASS: ", r.commit)
	}
}
