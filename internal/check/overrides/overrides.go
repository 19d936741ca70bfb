// Package overrides turns the owner's Helm values, in gitops/site/values, into patches on the tiers.
//
// Flux lets a release's inline values win over any ConfigMap, and kustomize cannot read a file
// that may be missing. A patch in the tier's own spec needs no hook in any manifest.
package overrides

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"coldstart/components/fluxspec"
	"coldstart/internal/check/build"
	"coldstart/internal/check/source"
	"coldstart/internal/check/tree"
	"coldstart/internal/settings"
	"coldstart/internal/yamltext"
)

// Set is a stack's overrides.
type Set struct {
	// Patches go after a tier's own, by the tier's name.
	Patches map[string][]fluxspec.Patch
	cilium  build.Fields
}

// OverCilium returns the values file for Cilium's first install, given the platform's.
func (s Set) OverCilium(file string) (string, error) {
	if s.cilium == nil {
		return file, nil
	}
	base, err := build.ParseFields([]byte(file))
	if err != nil {
		return "", err
	}
	merged, err := yaml.Marshal(build.Merge(base, s.cilium))
	return string(merged), err
}

// Files lists the values files.
func Files(repo *source.Source) (files []string) {
	repo.Unfiltered().Walk(settings.ValuesFolder, func(name string, isDir bool) bool {
		hidden := strings.HasPrefix(path.Base(name), ".")
		if !isDir && !hidden && source.IsYAML(name) {
			files = append(files, name)
		}
		return !hidden
	})
	return files
}

// Resolve reads the values files, and finds their releases in a tree that was built without them.
func Resolve(t *tree.Tree, vars map[string]string) (Set, yamltext.Problems) {
	set, seen := Set{Patches: map[string][]fluxspec.Patch{}}, map[string]string{}
	var problems yamltext.Problems
	releases := t.Releases()
	for _, file := range Files(t.Repo) {
		report := yamltext.NewReport(file, &problems)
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
		release := find(t, releases, name, report)
		over, ok := read(t.Repo.Unfiltered(), report, vars, release != nil)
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
		for _, tier := range holders(t, release) {
			set.Patches[tier] = append(set.Patches[tier], patches(name, release.Body.Map("spec"), values)...)
		}
	}
	return set, problems.Sorted()
}

// find returns nil for a release that this stack does not have. All stacks share the
// files, so that is a mistake only if no manifest has it. The platform's release goes before one of the same name.
func find(t *tree.Tree, releases []*tree.Release, name string, report yamltext.Report) *tree.Release {
	named := slices.DeleteFunc(slices.Clone(releases), func(r *tree.Release) bool { return r.Name != name })
	if i := slices.IndexFunc(named, func(r *tree.Release) bool {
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

func reportUnknown(t *tree.Tree, name string, report yamltext.Report) {
	known := map[string]bool{}
	for _, o := range build.Loose(t.Repo, "gitops", "HelmRelease") {
		if o.Type() == tree.HelmReleaseType {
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

func isWave(t *tree.Tier) bool { return strings.HasPrefix(t.Name(), "apps-wave-") }

// holders are the tiers that may apply a release. An app changes its wave without a pulumi up.
func holders(t *tree.Tree, r *tree.Release) (names []string) {
	for _, tier := range t.Tiers {
		if tier == r.Tier || isWave(tier) && isWave(r.Tier) {
			names = append(names, tier.Name())
		}
	}
	return names
}
