package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agext/levenshtein"

	"coldstart/internal/check/bootstrap"
	"coldstart/internal/check/build"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/order"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// absences is what is known about things that no built tier provides.
type absences struct {
	// existing kinds and objects precede Flux.
	existingKinds   knowledge.Kinds
	existingObjects map[tree.Ref]bool
	// installers are the files that install things outside Flux, unless the user has said what does.
	installers bootstrap.Files
	// intended kinds and objects, the latter without namespace, are in tiers that are suspended or
	// do not build. That is reported once, and not again for all that uses them. So is lost text.
	intendedKinds   knowledge.Kinds
	intendedObjects map[tree.Ref]bool
	lost            []*tree.Tier
	unseen          []unseen
	unreadCharts    []*release
	// generators make objects in the cluster from templates.
	generators []tree.Placed
	// named holds the objects of each kind and name, in any namespace. Names are without a generator's hash.
	named map[tree.Ref][]tree.Ref
}

// ofDistributions are the API groups that only a Kubernetes distribution brings.
var ofDistributions = knowledge.Kinds{"talos.dev", "*.k0sproject.io", "helm.cattle.io", "k3s.cattle.io", "*.openshift.io", "*.gke.io", "cloud.google.com"}

var hashSuffix = regexp.MustCompile(`-[bcdfghkmt2456789]{10}$`)

func (p *proof) collectAbsences() {
	before, a := p.Known.Before, &p.absent
	a.existingKinds, a.existingObjects = slices.Clone(before.Kinds), map[tree.Ref]bool{}
	a.intendedObjects, a.named = map[tree.Ref]bool{}, map[tree.Ref][]tree.Ref{}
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
		if len(tier.Parents) == 0 {
			a.existingObjects[tree.Ref{Kind: "Namespace", Name: tier.Object.Namespace}] = true
		}
		for _, o := range tier.Intended {
			p.intend(o)
		}
		if tier.Failure != nil {
			a.lost = append(a.lost, tier)
		}
	}
	applied := map[string]bool{}
	p.each(func(o tree.Placed) {
		applied[o.File] = true
		name := tree.Ref{Kind: o.Kind, Name: hashSuffix.ReplaceAllString(o.Name, "")}
		a.named[name] = append(a.named[name], refOf(o.Object))
		if p.lacksNamespace(o) {
			p.intend(o.Object)
		}
		if o.Type() == "fluxcd.controlplane.io/ResourceSet" {
			a.generators = append(a.generators, o)
		}
	})
	if !before.Complete {
		a.existingKinds = append(a.existingKinds, ofDistributions...)
		if p.startedByOperator() {
			a.existingKinds = append(a.existingKinds, "fluxcd.controlplane.io")
		}
		a.installers = bootstrap.Find(p.Repo.Unfiltered(), p.Known, func(name string) bool { return applied[name] })
	}
	a.unreadCharts = slices.DeleteFunc(slices.Clone(p.releases), (*release).rendered)
	a.unseen = p.collectUnseen()
}

func (p *proof) intend(o *build.Object) {
	a := &p.absent
	a.intendedObjects[tree.Ref{Kind: o.Kind, Name: o.Name}] = true
	if o.IsCRD() {
		a.intendedKinds = append(a.intendedKinds, o.Defines())
	}
	if o.Type() == tree.HelmReleaseType {
		a.intendedKinds = append(a.intendedKinds, p.Known.KindsOfChart(cmp.Or(o.Body.Text("spec", "chart", "spec", "chart"), o.Name))...)
	}
	for _, operator := range p.Known.Operators {
		if operator.Kind == o.Type() {
			a.intendedKinds = append(a.intendedKinds, operator.Kinds...)
			for _, made := range madeFor(operator, o) {
				a.intendedObjects[tree.Ref{Kind: made.Kind, Name: made.Name}] = true
			}
		}
	}
}

// precedes reports whether an object exists before Flux starts, by the user's word or by a file that creates it.
func (p *proof) precedes(ref tree.Ref) bool {
	return p.absent.existingObjects[ref] || p.installerOf(ref) != nil
}

// installerOf returns a file that creates an object outside Flux, or applies its manifest, or nil.
func (p *proof) installerOf(ref tree.Ref) *bootstrap.File {
	file := p.absent.installers.Making(ref)
	if found := p.Find(ref); file == nil && len(found) > 0 {
		return p.absent.installers.Applying(found[0].File)
	}
	return file
}

// excused reports whether an object that user needs, and that no tier provides, calls for no
// finding of its own. It reports the assumption if that rests on a file that may never be run.
func (p *proof) excused(user tree.Placed, ref tree.Ref) bool {
	if p.absent.existingObjects[ref] || p.absent.intendedObjects[tree.Ref{Kind: ref.Kind, Name: ref.Name}] || p.lacksNamespace(user) {
		return true
	}
	for _, tier := range p.absent.lost {
		if strings.Contains(tier.Lost, ref.Name) || tier == user.Tier && tier.Lost != "" {
			return true
		}
	}
	return p.assumeMade(user, ref)
}

func (p *proof) assumeMade(user tree.Placed, ref tree.Ref) bool {
	file := p.installerOf(ref)
	if file != nil && !file.Certain() {
		p.assume(user, finding.DanglingDependency, ref.String(), file.Name+" creates it", "before.objects")
	}
	return file != nil
}

// assumeDefined is assumeMade for the CRD of a use. The assumption is reported only if Flux is stuck without it.
func (p *proof) assumeDefined(u use, stuck bool) bool {
	if before := p.Known.Before; before.Complete || len(before.Charts) > 0 {
		return false
	}
	group, kind, _ := strings.Cut(u.kind, "/")
	if file := p.absent.installers.Defining(group, kind, p.about(group, kind)); file != nil {
		if stuck && !file.Certain() {
			p.assume(u.users[0], finding.CRDOrder, "the API group "+group, file.Name+" installs it", "before.kinds")
		}
		return true
	}
	for _, r := range p.releases {
		if r.known == nil || r.precedesFlux() == "" || !p.Known.KindsOfChart(r.Chart).Has(group, kind) {
			continue
		}
		if stuck {
			p.assume(r.Placed, finding.CRDOrder, "the API group "+group, fmt.Sprintf("Flux cannot start without a %s that has %s on", r.Chart, r.precedesFlux()), "before.kinds")
		}
		return true
	}
	return false
}

func (p *proof) assume(at tree.Placed, rule finding.Rule, what, because, key string) {
	if !p.assumed[what] {
		p.assumed[what] = true
		f := p.report(rule, finding.Unknown, at, "%s was assumed to precede Flux, because %s; to confirm that, %s", what, because, declare(key))
		f.Cause, f.Label = "assumed", what
	}
}

// reference is one from a Flux object to another, which nothing applies.
type reference struct {
	from tree.Placed
	at   order.Event
	verb string
	to   tree.Ref
}

// dangling records such a reference. It is judged once the order is known.
func (p *proof) dangling(from tree.Placed, at order.Event, verb string, to tree.Ref) {
	p.references = append(p.references, reference{from, at, verb, to})
}

func (p *proof) checkReferences() {
	for _, r := range p.references {
		if p.excused(r.from, r.to) {
			continue
		}
		isData := r.to.Kind == "ConfigMap" || r.to.Kind == "Secret"
		holder, hint := p.mayHold(r.to, r.at), p.nearMiss(r.to)
		if holder == "" && isData {
			holder = p.mayCopy(r.to)
		}
		// Secrets are often made by hand, and kept out of git.
		if holder == "" && hint == "" && r.to.Kind == "Secret" && !p.Known.Before.Complete {
			holder = "outside Flux"
		}
		if holder != "" {
			f := p.report(finding.DanglingDependency, finding.Unknown, r.from,
				"%s %s %s, which is in no manifest that can be read; if it comes from %s, %s", describe(r.from), r.verb, r.to, holder, declare("before.objects"))
			f.Cause, f.Label = holder, r.to.String()
			continue
		}
		p.report(finding.DanglingDependency, finding.Error, r.from, "%s %s %s, which does not exist; %s",
			describe(r.from), r.verb, r.to, cmp.Or(hint, "add it or correct the name")).Cause = r.to.String()
	}
}

// nearMiss gives the repair for the usual causes of a dangling reference, or returns "".
func (p *proof) nearMiss(ref tree.Ref) string {
	namesakes := p.absent.named[tree.Ref{Kind: ref.Kind, Name: ref.Name}]
	for _, other := range namesakes {
		if other.Namespace == ref.Namespace && other.Name != ref.Name {
			return fmt.Sprintf("its generator names it %s, so set disableNameSuffixHash: true there", other.Name)
		}
	}
	if len(namesakes) > 0 {
		return "did you mean " + namesakes[0].String() + "?"
	}
	// A Secret with a similar name is as likely another Secret.
	best, least := "", min(3, 1+len(ref.Name)/4)
	for name, others := range p.absent.named {
		if name.Kind != ref.Kind || ref.Kind == "Secret" || !slices.Contains(others, tree.Ref{Kind: ref.Kind, Namespace: ref.Namespace, Name: name.Name}) {
			continue
		}
		if distance := levenshtein.Distance(name.Name, ref.Name, nil); distance < least || distance == least && name.Name < best {
			best, least = name.Name, distance
		}
	}
	if best == "" {
		return ""
	}
	return "did you mean " + tree.Ref{Kind: ref.Kind, Namespace: ref.Namespace, Name: best}.String() + "?"
}
