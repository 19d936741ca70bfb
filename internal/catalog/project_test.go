package catalog

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/envsubst"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

const (
	repository = "../.."
	preamble   = "apiVersion: coldstart.dev/v1\nkind: ServiceDefinition\n"
)

// project is an empty catalog in a temporary folder, with two stacks whose pools differ.
type project struct {
	testing.TB
	dir       string
	dev, prod *settings.Settings
}

func newProject(t testing.TB) *project {
	return &project{TB: t, dir: t.TempDir(), dev: testStack(t, "dev", "1"), prod: testStack(t, "prod", "2")}
}

func testStack(t testing.TB, name, subnet string) *settings.Settings {
	s, problems := settings.Parse(name, []byte(strings.NewReplacer("NET", "192.168."+subnet, "NAME", name).Replace(`config:
  coldstart:proxmox: {endpoint: "https://pve.example.com:8006"}
  coldstart:network: {cidr: NET.0/24, gateway: NET.1, vip: NET.9, loadBalancerPool: NET.20-NET.25}
  coldstart:servers: [{name: one, address: NET.10, vmId: 210}]
  coldstart:git: {url: "https://git.example.com/lab.git"}
  coldstart:platform: {domain: NAME.example.com}
`)))
	require.NoError(t, problems.Err())
	return s
}

func (p *project) file(name string) string { return filepath.Join(p.dir, Root, name) }

func (p *project) write(name, text string) {
	require.NoError(p, os.MkdirAll(filepath.Dir(p.file(name)), 0o755))
	require.NoError(p, os.WriteFile(p.file(name), []byte(text), 0o644))
}

func (p *project) read(name string) string {
	data, err := os.ReadFile(p.file(name))
	require.NoError(p, err)
	return string(data)
}

// define writes a definition whose body starts on line 4.
func (p *project) define(name, body string) {
	p.write("services/"+name+".yaml", preamble+"name: "+name+"\n"+body+"\n")
}

func (p *project) tryRender() (*Plan, error) {
	plan, err := Prepare(p.dir, p.dev, p.prod)
	if err != nil {
		return nil, err
	}
	return plan, plan.Batch().Commit(p.dir)
}

func (p *project) render() *Plan {
	p.Helper()
	plan, err := p.tryRender()
	require.NoError(p, err)
	return plan
}

// check returns the mistakes and the stale files together.
func check(dir string, s *settings.Settings) Problems {
	mistakes, stale := Check(dir, s)
	return append(mistakes, stale...)
}

func (p *project) snapshot() files {
	t, err := readTree(p.dir)
	require.NoError(p, err)
	return t.rendered
}

// applied is what a stack's app tiers send to the API server, by tier/Kind/namespace/name.
type applied map[string]any

// build does what kustomize-controller does, with the same two libraries.
func build(t testing.TB, dir string, s *settings.Settings) applied {
	t.Helper()
	return buildWith(t, dir, s, tiers.Vars(s))
}

func buildWith(t testing.TB, dir string, s *settings.Settings, vars map[string]string) applied {
	t.Helper()
	source, err := readTree(dir)
	require.NoError(t, err)
	all := applied{}
	for _, tier := range tiers.Graph(s) {
		folder, ok := strings.CutPrefix(tier.Path, Root+"/")
		if !ok {
			continue
		}
		disk := filesys.MakeFsInMemory()
		for name, data := range source.rendered {
			require.NoError(t, disk.WriteFile("/"+name, data))
		}
		root := map[string]any{"resources": []string{"../" + folder}, "components": tier.Components, "patches": tier.Patches}
		require.NoError(t, disk.WriteFile("/tier/"+kustomizationFile, []byte(toJSON(t, root))))
		built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, "/tier")
		require.NoError(t, err, tier.Name)
		for _, r := range built.Resources() {
			data, err := r.AsYAML()
			require.NoError(t, err)
			text := string(data)
			if r.GetAnnotations()["kustomize.toolkit.fluxcd.io/substitute"] != "disabled" {
				text, err = envsubst.Eval(text, func(name string) (string, bool) { value, ok := vars[name]; return value, ok })
				require.NoError(t, err, string(data))
			}
			var o any
			require.NoError(t, yaml.Unmarshal([]byte(text), &o), text)
			all[path.Join(tier.Name, r.GetKind(), r.GetNamespace(), r.GetName())] = o
		}
	}
	return all
}

func (p *project) build(s *settings.Settings) applied { return build(p, p.dir, s) }

// at follows keys and list indexes from an object, and returns nil where one is missing.
func (a applied) at(id string, steps ...any) any {
	value := a[id]
	for _, step := range steps {
		switch step := step.(type) {
		case string:
			m, _ := value.(map[string]any)
			value = m[step]
		case int:
			list, _ := value.([]any)
			if step >= len(list) {
				return nil
			}
			value = list[step]
		}
	}
	return value
}

func (a applied) container(id string, steps ...any) any {
	return a.at(id, append([]any{"spec", "template", "spec", "containers", 0}, steps...)...)
}

// requireYAML compares a built value with one written out.
func requireYAML(t testing.TB, want string, got any) {
	t.Helper()
	wantJSON, err := yaml.YAMLToJSON([]byte(want))
	require.NoError(t, err)
	require.JSONEq(t, string(wantJSON), toJSON(t, got))
}

func toJSON(t testing.TB, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}
