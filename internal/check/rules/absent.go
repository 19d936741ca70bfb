package rules

import (
	"cmp"
	"fmt"
	"slices"

	"coldstart/internal/check/build"
	"coldstart/internal/check/finding"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/tree"
)

// absences is what is known about things that no built tier provides.
type absences struct {
	// existing kinds and objects precede Flux.
	existingKinds   knowledge.Kinds
	existingObjects map[tree.Ref]bool
	// intended kinds and objects, the latter without namespace, are in tiers that
	// do not build. That is reported once, and not again for all that uses them.
	intendedKinds   knowledge.Kinds
	intendedObjects map[tree.Ref]bool
	// unread describes the first tier or remote base that could hold anything.
	unread string
	// generators make objects in the cluster from templates.
	generators    []tree.Placed
	unknownCharts []string
}

func (p *proof) surveyAbsences() {
	before := p.Known.Before
	a := absences{existingKinds: slices.Clone(before.Kinds), existingObjects: map[tree.Ref]bool{}, intendedObjects: map[tree.Ref]bool{}}
	for _, ref := range before.Objects {
		a.existingObjects[ref] = true
	}
	for ref := range before.Variables {
		a.existingObjects[ref] = true
	}
	for _, name := range before.Charts {
		a.existingKinds = append(a.existingKinds, p.kindsOfChart(name)...)
	}
	for _, tier := range p.Tiers {
		for _, o := range tier.Intended {
			p.intend(&a, o)
		}
		if tier.Unread != "" && tier.SourceURL == "" && (tier.Spec.Suspend || len(p.Find(tier.Source())) > 0 || p.Bootstrapped(tier.Source())) && tier.Spec.KubeConfig == nil {
			a.unread = cmp.Or(a.unread, fmt.Sprintf("tier %q", tier.Name()))
		}
		for _, url := range remoteBases(tier) {
			if p.Known.Remote(url) == nil {
				a.unread = cmp.Or(a.unread, url)
			}
		}
	}
	p.each(func(o tree.Placed) {
		if o.Type() == "fluxcd.controlplane.io/ResourceSet" {
			a.generators = append(a.generators, o)
		}
	})
	for _, r := range p.releases {
		if r.known == nil {
			a.unknownCharts = append(a.unknownCharts, r.chart)
		}
	}
	slices.Sort(a.unknownCharts)
	a.unknownCharts = slices.Compact(a.unknownCharts)
	p.absent = a
}

func (p *proof) kindsOfChart(name string) (kinds knowledge.Kinds) {
	for _, chart := range p.Known.Charts {
		if slices.Contains(chart.Names, name) {
			for _, effect := range chart.Provides {
				kinds = append(kinds, effect.Kinds...)
			}
		}
	}
	return kinds
}

func (p *proof) intend(a *absences, o *build.Object) {
	a.intendedObjects[tree.Ref{Kind: o.Kind, Name: o.Name}] = true
	if isCRD(o) {
		a.intendedKinds = append(a.intendedKinds, definedKind(o))
	}
	if o.Type() == tree.HelmReleaseType {
		a.intendedKinds = append(a.intendedKinds, p.kindsOfChart(cmp.Or(o.Body.Text("spec", "chart", "spec", "chart"), o.Name))...)
	}
	for _, operator := range p.Known.Operators {
		if operator.Kind == o.Type() {
			a.intendedKinds = append(a.intendedKinds, operator.Kinds...)
			for _, secret := range secretsOf(operator, o) {
				a.intendedObjects[tree.Ref{Kind: secret.Kind, Name: secret.Name}] = true
			}
		}
	}
}

// excused reports whether an object that no tier provides needs no finding.
func (a absences) excused(ref tree.Ref) bool {
	return a.existingObjects[ref] || a.intendedObjects[tree.Ref{Kind: ref.Kind, Name: ref.Name}]
}

// mayHold names something unseen that may bring an object, or returns "".
func (a absences) mayHold(ref tree.Ref) string {
	if build.Unresolved(ref.String()) {
		return "a variable whose value is not in the repository"
	}
	for _, generator := range a.generators {
		if generator.Body.Contains(ref.Kind) {
			return generator.String()
		}
	}
	return a.unread
}

// dangling reports a reference to a Flux object that nothing applies.
func (p *proof) dangling(at tree.Placed, verb string, ref tree.Ref) {
	if p.absent.excused(ref) {
		return
	}
	remedy, holder := "add it or correct the name", p.absent.mayHold(ref)
	if other, ok := p.namesake(ref); ok {
		remedy = "did you mean " + other.String() + "?"
	}
	if holder != "" {
		p.report(finding.DanglingDependency, finding.Unknown, at,
			"%s %s %s, which is in no manifest that can be read; if it comes from %s, %s", describe(at), verb, ref, holder, declare("before.objects"))
		return
	}
	p.report(finding.DanglingDependency, finding.Error, at, "%s %s %s, which does not exist; %s", describe(at), verb, ref, remedy)
}

// namesake finds an object of the same kind and name in another namespace, the usual cause of a dangling reference.
func (p *proof) namesake(ref tree.Ref) (best tree.Ref, found bool) {
	for other := range p.objects {
		if other.Kind == ref.Kind && other.Name == ref.Name && (!found || other.Namespace < best.Namespace) {
			best, found = other, true
		}
	}
	return best, found
}
