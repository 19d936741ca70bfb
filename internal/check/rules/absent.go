package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
	// unread are the tiers and remote bases that could hold anything.
	unread []provider
	// generators make objects in the cluster from templates.
	generators    []tree.Placed
	unknownCharts bool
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
		a.existingKinds = append(a.existingKinds, p.Known.KindsOfChart(name)...)
	}
	for _, tier := range p.Tiers {
		for _, o := range tier.Intended {
			p.intend(&a, o)
		}
		unread := provider{event: p.steps[tier].definitions, tier: tier, url: fmt.Sprintf("tier %q", tier.Name())}
		_, generated := p.Generator(tier.Source())
		// A tier whose source is missing, or whose cluster is another, brings nothing here.
		if tier.Unread != "" && tier.SourceURL == "" && tier.Spec.KubeConfig == nil &&
			(generated || build.Unresolved(tier.Spec.Path) || a.existingObjects[tier.Source()]) {
			a.unread = append(a.unread, unread)
		}
		for _, url := range remoteBases(tier) {
			if unread.url = url; p.Known.Remote(url) == nil {
				a.unread = append(a.unread, unread)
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
			a.unknownCharts = true
		} else if key := r.precedesFlux(); key != "" && !before.Complete && !slices.Contains(before.Charts, r.chart) {
			a.existingKinds = append(a.existingKinds, p.Known.KindsOfChart(r.chart)...)
			p.report(finding.CRDOrder, finding.Unknown, r.Placed, "the CRDs of %s were assumed to precede Flux, which cannot start without a chart that has %s on; to confirm that, %s",
				r.chart, key, declare("before.charts"))
		}
	}
	p.absent = a
}

func (p *proof) intend(a *absences, o *build.Object) {
	a.intendedObjects[tree.Ref{Kind: o.Kind, Name: o.Name}] = true
	if isCRD(o) {
		a.intendedKinds = append(a.intendedKinds, definedKind(o))
	}
	if o.Type() == tree.HelmReleaseType {
		a.intendedKinds = append(a.intendedKinds, p.Known.KindsOfChart(cmp.Or(o.Body.Text("spec", "chart", "spec", "chart"), o.Name))...)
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
	if len(a.unread) > 0 {
		return a.unread[0].url
	}
	return ""
}

// mayDefine names something unseen that plausibly brings the CRD of a use, or
// returns "": one that comes before the use, or is named after CRDs or the kind.
func (p *proof) mayDefine(u use) string {
	group, _, _ := strings.Cut(u.kind, "/")
	labels := strings.Split(group, ".")
	for _, unread := range p.absent.unread {
		name := strings.ToLower(unread.url + " " + unread.tier.Name())
		named := slices.ContainsFunc(append(labels[:len(labels)-1], "crd"), func(word string) bool { return strings.Contains(name, word) })
		if u.kind != "" && (named || p.graph.Ordered(u.at, unread.event)) {
			return unread.url
		}
	}
	return ""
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
