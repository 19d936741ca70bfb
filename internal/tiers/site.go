package tiers

import (
	"fmt"
	"slices"
	"strings"

	"coldstart/components/fluxspec"
	"coldstart/internal/settings"
	"coldstart/internal/yamltext"
)

// Graph returns a stack's tiers, each after those it depends on: the platform's, then the owner's.
// It leaves out the tiers and edges that Problems reports.
func Graph(s *settings.Settings) []*Tier {
	graph, _ := resolve(s)
	return graph
}

// Problems reports the owner's tiers whose names or edges do not fit the graph.
func Problems(s *settings.Settings) settings.Problems {
	_, problems := resolve(s)
	return problems
}

// Reserved reports whether a name is the platform's, whichever of its options are on.
func Reserved(s *settings.Settings, name string) bool {
	return strings.HasPrefix(name, "apps-") || slices.ContainsFunc(builtIn(s), func(t *Tier) bool { return t.Name == name })
}

// resolver adds the owner's tiers to the platform's.
type resolver struct {
	declared []settings.Tier
	// named also holds the platform's tiers that are switched off.
	named    map[string]*Tier
	graph    []*Tier
	problems settings.Problems
}

func resolve(s *settings.Settings) ([]*Tier, settings.Problems) {
	r := resolver{declared: s.Tiers, named: map[string]*Tier{}}
	for _, t := range builtIn(s) {
		if r.named[t.Name] = t; !t.off {
			r.graph = append(r.graph, t)
		}
	}
	for i, t := range s.Tiers {
		if Reserved(s, t.Name) {
			r.errorf(i, "name", "%q belongs to the platform, as do all names that start with apps-; choose another", t.Name)
		}
	}
	for i := range s.Tiers {
		r.add(i, nil)
	}
	return r.graph, r.problems
}

func (r *resolver) errorf(i int, key, format string, args ...any) {
	r.problems = append(r.problems, settings.Problem{Key: yamltext.Item("tiers", i) + "." + key, Message: fmt.Sprintf(format, args...)})
}

// add appends a declared tier after those that it depends on. waiting are the tiers that led to it.
func (r *resolver) add(i int, waiting []string) {
	d := r.declared[i]
	if r.named[d.Name] != nil {
		return
	}
	t := &Tier{Name: d.Name, Path: d.Path, Wait: d.Wait, Timeout: d.Timeout, Patches: keepData(), Own: true}
	waiting = append(waiting, d.Name)
	for j, name := range d.DependsOn {
		key := yamltext.Item("dependsOn", j)
		if start := slices.Index(waiting, name); start >= 0 {
			r.errorf(i, key, "%q closes the cycle %s → %[1]s, so none of these would start; take one edge out", name, strings.Join(waiting[start:], " → "))
			continue
		}
		if other := slices.IndexFunc(r.declared, func(o settings.Tier) bool { return o.Name == name }); other >= 0 {
			r.add(other, waiting)
		}
		switch dependency := r.named[name]; {
		case dependency == nil:
			r.errorf(i, key, "%s is no tier; %s", yamltext.Quote(name), r.choices(name, d.Name))
		case dependency.off:
			r.errorf(i, key, "tier %s is switched off in this stack; switch its option on (see docs/platform.md), or depend on another tier", name)
		case !slices.Contains(t.DependsOn, dependency):
			t.DependsOn = append(t.DependsOn, dependency)
		}
	}
	r.named[t.Name], r.graph = t, append(r.graph, t)
}

func (r *resolver) choices(mistyped, self string) string {
	var names []string
	for _, t := range r.graph {
		if !t.Own {
			names = append(names, t.Name)
		}
	}
	for _, t := range r.declared {
		if t.Name != self {
			names = append(names, t.Name)
		}
	}
	if nearest := yamltext.Nearest(mistyped, names); nearest != "" {
		return "did you mean " + nearest + "?"
	}
	return "list it under tiers, or use one of " + strings.Join(names, ", ")
}

// keepData marks what holds data as the platform's manifests do by hand, unless the owner has set the mark either way.
func keepData() (patches []fluxspec.Patch) {
	const mark = "kustomize.toolkit.fluxcd.io/prune"
	for _, target := range []fluxspec.Selector{
		{Kind: "(Namespace|PersistentVolume|PersistentVolumeClaim|CustomResourceDefinition|DataVolume|VirtualMachine)"},
		{Group: "postgresql.cnpg.io", Kind: "Cluster"},
	} {
		target.AnnotationSelector = "!" + mark
		patches = append(patches, fluxspec.Patch{
			Patch: "{apiVersion: v1, kind: Any, metadata: {name: any, annotations: {" + mark + ": disabled}}}", Target: target,
		})
	}
	return patches
}
