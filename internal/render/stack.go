package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"coldstart/components/fluxspec"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
	"coldstart/internal/yamltext"
)

// Stack builds a stack's tiers, or only some of them, on top of what the program installs before Flux.
func Stack(projectDir string, s *settings.Settings, only ...string) (*Tree, error) {
	set, err := ReadOverrides(projectDir, s)
	if err != nil {
		return nil, err
	}
	return StackWith(projectDir, s, set, only...)
}

// StackWith is Stack with the given overrides in place of the stack's own.
func StackWith(projectDir string, s *settings.Settings, set Overrides, only ...string) (*Tree, error) {
	t, err := open(projectDir, s.Stack)
	if err != nil {
		return nil, err
	}
	before := &t.Known.Before
	before.Complete = true
	before.Kinds = append(before.Kinds, "gateway.networking.k8s.io", "cilium.io", "k3s.cattle.io", "helm.cattle.io")
	before.Objects = append(before.Objects, inFlux("Secret", fluxspec.GitSecretName), inFlux("Secret", fluxspec.AgeSecretName))
	if before.Variables == nil {
		before.Variables = map[Ref]map[string]string{}
	}
	before.Variables[inFlux("ConfigMap", fluxspec.VarsName)] = tiers.Vars(s)

	for _, tier := range tiers.Graph(s) {
		if len(only) > 0 && !slices.Contains(only, tier.Name) {
			continue
		}
		declaredIn := "internal/tiers/graph.go"
		if tier.Own {
			declaredIn = settings.FileName(s.Stack)
		}
		tier.Patches = slices.Concat(tier.Patches, set.Patches[tier.Name])
		// The project is the root here, wherever it sits in its repository.
		data, _ := json.Marshal(tier.Spec("")) // It is plain data.
		spec, err := ParseFields(data)
		if err != nil {
			return nil, err
		}
		t.add(kustomization(tier.Name, declaredIn, spec), nil)
	}
	t.discover()
	for _, tier := range t.Tiers {
		if tier.HoldsSecrets() && !t.Repo.IsDir(tier.Dir()) {
			tier.Failure = nil // `coldstart secrets init` has yet to write its folder.
		}
	}
	return t, nil
}

// HoldsSecrets reports whether the tier applies what `coldstart secrets` writes.
func (t *Tier) HoldsSecrets() bool { return strings.HasPrefix(t.Dir(), "gitops/secrets/") }

// Overrides are the owner's Helm values, from gitops/site/values, as patches on the tiers.
//
// Flux lets a release's inline values win over any ConfigMap, and kustomize cannot read a file
// that may be missing. A patch in the tier's own spec needs no hook in any manifest.
type Overrides struct {
	// Patches go after a tier's own, by the tier's name.
	Patches map[string][]fluxspec.Patch
	// Problems are the mistakes and warnings in the values and in the owner's tiers.
	Problems settings.Problems
	cilium   Fields
}

// ReadOverrides reads a stack's overrides. If there are mistakes among their Problems, the error joins those.
func ReadOverrides(projectDir string, s *settings.Settings) (Overrides, error) {
	set := Overrides{Problems: tiers.Problems(s)}
	if files := valuesFiles(NewSource(os.DirFS(projectDir))); len(files) > 0 {
		t, err := StackWith(projectDir, s, Overrides{})
		if err != nil {
			return Overrides{}, err
		}
		set.resolve(t, files, tiers.Vars(s))
	}
	return set, set.Problems.Err()
}

// OverCilium returns the values file for Cilium's first install, given the platform's.
func (set *Overrides) OverCilium(file string) (string, error) {
	if set.cilium == nil {
		return file, nil
	}
	base, err := ParseFields([]byte(file))
	if err != nil {
		return "", err
	}
	merged, err := yaml.Marshal(Merge(base, set.cilium))
	return string(merged), err
}

// valuesFiles lists the values files.
func valuesFiles(repo *Source) (files []string) {
	repo.Unfiltered().Walk(settings.ValuesFolder, func(name string, isDir bool) bool {
		hidden := strings.HasPrefix(path.Base(name), ".")
		if !isDir && !hidden && IsYAML(name) {
			files = append(files, name)
		}
		return !hidden
	})
	return files
}

// resolve reads the values files, and finds their releases in a tree that was built without them.
func (set *Overrides) resolve(t *Tree, files []string, vars map[string]string) {
	set.Patches = map[string][]fluxspec.Patch{}
	seen := map[string]string{}
	for _, file := range files {
		report := yamltext.NewReport(file, &set.Problems)
		name := strings.TrimSuffix(path.Base(file), path.Ext(file))
		switch {
		case path.Dir(file) != settings.ValuesFolder:
			report.Errorf("", "values in a subfolder are not read; move the file to %s, and use a variable for what differs between stacks", settings.ValuesFolder)
			continue
		case seen[name] != "":
			report.Errorf("", "%s is for the same release; keep one of the two", seen[name])
			continue
		}
		seen[name] = file
		release := overridden(t, name, report)
		over, ok := readValues(t.Repo.Unfiltered(), report, vars, release != nil)
		if release == nil || !ok || len(over.plain) == 0 {
			continue
		}
		if release.Tier.Name() == "cilium" && name == "cilium" {
			refuseColdStartValues(release.Values, over.plain, report)
			set.cilium = over.plain
		}
		values := over.forFlux
		if release.Marked("substitute", "disabled") {
			values = over.plain
		}
		for _, tier := range t.Tiers {
			// An app changes its wave without a pulumi up.
			if tier == release.Tier || isWave(tier) && isWave(release.Tier) {
				set.Patches[tier.Name()] = append(set.Patches[tier.Name()], patches(name, release.Object.Spec(), values)...)
			}
		}
	}
	set.Problems = set.Problems.Sorted()
}

// overridden returns nil for a release that this stack does not have. All stacks share the
// files, so that is a mistake only if no manifest has it. The platform's release goes before one of the same name.
func overridden(t *Tree, name string, report yamltext.Report) *Release {
	named := slices.DeleteFunc(slices.Clone(t.Releases), func(r *Release) bool { return r.Name != name })
	if i := slices.IndexFunc(named, func(r *Release) bool {
		return !strings.HasPrefix(r.File, settings.SiteFolder+"/") && !isWave(r.Tier) && len(r.Tier.Parents) == 0
	}); i >= 0 {
		return named[i]
	}
	switch {
	case len(named) > 1:
		report.Errorf("", "both %s and %s have this name; write the values in the manifest of the one that you mean", named[0].Key(), named[1].Key())
	case len(named) == 1 && len(named[0].Tier.Parents) > 0:
		report.Errorf("", "this release is applied by your Kustomization %s, which overrides do not reach; write the values in %s", named[0].Tier.Name(), named[0].File)
	case len(named) == 1:
		return named[0]
	default:
		reportUnknown(t, name, report)
	}
	return nil
}

func reportUnknown(t *Tree, name string, report yamltext.Report) {
	known := map[string]bool{}
	for _, o := range Loose(t.Repo, "gitops", "HelmRelease") {
		if o.Type() == HelmReleaseType {
			known[o.Name] = true
		}
	}
	if known[name] {
		return
	}
	names := slices.Sorted(maps.Keys(known))
	remedy := "delete the file, or name it after one of " + strings.Join(names, ", ")
	if slices.Contains([]string{"grafana", "prometheus", "alertmanager"}, name) {
		remedy = fmt.Sprintf("put these values under the key %s in kube-prometheus-stack.yaml", name)
	} else if nearest := yamltext.Nearest(name, names); nearest != "" {
		remedy = "did you mean " + nearest + ".yaml?"
	}
	report.Errorf("", "no Helm release is called %s; %s", yamltext.Quote(name), remedy)
}

func isWave(t *Tier) bool { return strings.HasPrefix(t.Name(), "apps-wave-") }

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// patches lay values over a release's as Helm would. A merge patch alone would swallow a null, which must reach Helm
// to remove a default of the chart. So one makes the mappings, and a JSON patch then sets each value in them.
// They still apply when a commit adds to the release's values or takes from them.
func patches(release string, spec, values Fields) []fluxspec.Patch {
	var operations []operation
	var descend func(pointer string, base, over Fields) Fields
	descend = func(pointer string, base, over Fields) Fields {
		mappings := Fields{}
		for _, key := range slices.Sorted(maps.Keys(over)) {
			at := pointer + "/" + pointerEscapes.Replace(key)
			if _, taken := base[key]; over.Map(key) != nil && (!taken || base.Map(key) != nil) {
				mappings[key] = descend(at, base.Map(key), over.Map(key))
			} else {
				operations = append(operations, operation{"add", at, over[key]})
			}
		}
		return mappings
	}
	mappings := descend("/spec", spec, Fields{"values": map[string]any(values)})

	target := fluxspec.Selector{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease", Name: regexp.QuoteMeta(release)}
	// Both hold only what was read as JSON.
	merge, _ := json.Marshal(Fields{"apiVersion": "v1", "kind": "Any", "metadata": Fields{"name": "any"}, "spec": mappings})
	all := []fluxspec.Patch{{Patch: string(merge), Target: target}}
	if len(operations) > 0 {
		set, _ := json.Marshal(operations)
		all = append(all, fluxspec.Patch{Patch: string(set), Target: target})
	}
	return all
}
