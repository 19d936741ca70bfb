package tiers_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fluxcd/pkg/envsubst"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

const projectDir = "../.."

// stack returns the settings of a three-server stack with the given platform block.
func stack(t *testing.T, platform string) *settings.Settings {
	t.Helper()
	s, problems := settings.Parse("dev", []byte(`config:
  coldstart:proxmox: {endpoint: "https://pve.test:8006"}
  coldstart:network: {cidr: 192.0.2.0/24, gateway: 192.0.2.1, vip: 192.0.2.9, loadBalancerPool: 192.0.2.20-192.0.2.30}
  coldstart:servers:
    - {name: a, address: 192.0.2.10, vmId: 110}
    - {name: b, address: 192.0.2.11, vmId: 111}
    - {name: "no", address: 192.0.2.12, vmId: 112}
  coldstart:git: {url: "https://git.test/lab.git"}
  coldstart:platform: `+platform))
	require.NoError(t, problems.Err())
	return s
}

// Each bit of a combination switches one option on.
const (
	combinations = 1 << 10
	allOff       = 0
	allOn        = combinations - 1
)

func combination(t *testing.T, bits int) *settings.Settings {
	t.Helper()
	on := func(bit int) bool { return bits&(1<<bit) != 0 }
	issuer, vpn := settings.IssuerPrivate, "{}"
	if on(8) {
		issuer = settings.IssuerStaging
	}
	if on(9) {
		vpn = "{node: a, address: 192.0.2.99}"
	}
	return stack(t, fmt.Sprintf(`{domain: lab.test, vms: {enabled: %t}, login: {enabled: %t}, monitoring: {enabled: %t, webhook: %t},
    backups: {enabled: %t, bucket: backups}, public: {enabled: %t}, publicDns: {enabled: %t}, imageAutomation: {enabled: %t}, issuer: %s, vpn: %s}`,
		on(0), on(1), on(2), on(2) && on(3), on(4), on(5), on(6), on(7), issuer, vpn))
}

// object is one manifest as Flux would apply it.
type object struct {
	tier     *tiers.Tier
	text     string
	Kind     string
	Metadata struct {
		Name, Namespace string
		Annotations     map[string]string
	}
	fields map[string]any
}

func (o object) String() string { return o.Kind + "/" + o.Metadata.Namespace + "/" + o.Metadata.Name }

// at follows a dotted path of keys and list indexes, and returns nil if it leads nowhere.
func (o object) at(dotted string) any {
	var value any = o.fields
	for _, key := range strings.Split(dotted, ".") {
		switch v := value.(type) {
		case map[string]any:
			value = v[key]
		case []any:
			value = v[key[0]-'0']
		default:
			return nil
		}
	}
	return value
}

// The remote bases cannot be fetched in a test, and vendored copies are not ours to judge.
var foreignResource = regexp.MustCompile(`(?m)^  - (https://|upstream/).*\n`)

var tree = sync.OnceValues(func() (filesys.FileSystem, error) {
	memory, project := filesys.MakeFsInMemory(), os.DirFS(projectDir)
	return memory, fs.WalkDir(project, "gitops", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(project, name)
		if err != nil {
			return err
		}
		if entry.Name() == "kustomization.yaml" {
			text = foreignResource.ReplaceAll(text, nil)
		}
		return memory.WriteFile("/"+name, text)
	})
})

// Most objects are the same in every stack that the tests render, so each is built, printed and parsed once.
var (
	builds = map[string]resmap.ResMap{}
	texts  = map[*resource.Resource]string{}
	parsed = map[string][]byte{}
)

func kustomize(t *testing.T, tier *tiers.Tier) resmap.ResMap {
	t.Helper()
	key := tier.Path + " " + strings.Join(tier.Components, " ")
	if built, ok := builds[key]; ok {
		return built
	}
	files, err := tree()
	require.NoError(t, err)
	entry := "resources: [../" + tier.Path + "]\ncomponents:\n"
	for _, component := range tier.Components {
		entry += "  - ../" + path.Join(tier.Path, component) + "\n"
	}
	require.NoError(t, files.WriteFile("/entry/kustomization.yaml", []byte(entry)))
	builds[key], err = krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, "/entry")
	require.NoError(t, err, key)
	return builds[key]
}

// render builds the platform's tiers and substitutes strictly, after kustomize
// has rewritten the YAML, which is the order that loses quotes in Flux.
func render(t *testing.T, s *settings.Settings) []object {
	t.Helper()
	vars := tiers.Vars(s)
	var objects []object
	for _, tier := range tiers.Graph(s) {
		if strings.HasPrefix(tier.Name, "apps-") || tier.Name == "secrets" {
			continue
		}
		for _, resource := range kustomize(t, tier).Resources() {
			if texts[resource] == "" {
				texts[resource] = resource.MustYaml()
			}
			var err error
			o := object{text: texts[resource]}
			if resource.GetAnnotations()["kustomize.toolkit.fluxcd.io/substitute"] != "disabled" {
				o.text, err = envsubst.Eval(o.text, func(name string) (string, bool) { value, ok := vars[name]; return value, ok })
				require.NoError(t, err, resource.CurId())
			}
			if parsed[o.text] == nil {
				parsed[o.text], err = yaml.YAMLToJSON([]byte(o.text))
				require.NoError(t, err, o.text)
			}
			require.NoError(t, json.Unmarshal(parsed[o.text], &o.fields))
			require.NoError(t, json.Unmarshal(parsed[o.text], &o))
			o.tier = tier
			objects = append(objects, o)
		}
	}
	return objects
}

func ofKind(objects []object, kinds ...string) []object {
	return slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return !slices.Contains(kinds, o.Kind) })
}

// find returns the object named Kind/namespace/name.
func find(t *testing.T, objects []object, id string) object {
	t.Helper()
	i := slices.IndexFunc(objects, func(o object) bool { return o.String() == id })
	require.GreaterOrEqual(t, i, 0, "no %s", id)
	return objects[i]
}

// reaches reports whether a tier is the named one, or comes after it.
func reaches(tier *tiers.Tier, name string) bool {
	return tier.Name == name || slices.ContainsFunc(tier.DependsOn, func(d *tiers.Tier) bool { return reaches(d, name) })
}

// valuesOf returns each set of values that a HelmRelease hands its chart.
func valuesOf(t *testing.T, objects []object, release object) []map[string]any {
	t.Helper()
	var sets []map[string]any
	if name, ok := release.at("spec.valuesFrom.0.name").(string); ok {
		var values map[string]any
		data := find(t, objects, "ConfigMap/"+release.Metadata.Namespace+"/"+name).at("data").(map[string]any)
		require.NoError(t, yaml.Unmarshal([]byte(data["values.yaml"].(string)), &values))
		sets = append(sets, values)
	}
	if values, ok := release.at("spec.values").(map[string]any); ok {
		sets = append(sets, values)
	}
	return sets
}
