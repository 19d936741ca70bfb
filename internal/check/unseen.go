package check

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"coldstart/internal/render"
)

// unapplied is all that may provide something, besides the manifests that were built.
//
// An error is a proof. So a kind or an object that is missing, or comes too late, is no error
// if anything in the repository could have installed it. No script or template is interpreted
// to tell that: one that names the thing could have.
type unapplied struct {
	// existing precedes Flux. intended is what a tier would bring if it built and were not suspended, and lost
	// is the text of its broken files. Such a tier is reported once, and not again for all that uses it.
	existing, intended render.Effect
	lost               string
	// installers returns the files that may be run before Flux starts.
	installers func() []installer
	unseen     []unseen
	// assumed holds what has been reported as an assumption.
	assumed map[string]bool
}

// unseen is something that Flux applies and that was not read: a remote base, a tier, or a ResourceSet's templates.
type unseen struct {
	provider
	// text is all that is known of it, as wordsOf returns it. If it is open, it may hold what that does not name.
	text string
	open bool
}

// ofDistributions are the API groups that only a Kubernetes distribution brings.
var ofDistributions = render.Kinds{"talos.dev", "*.k0sproject.io", "helm.cattle.io", "k3s.cattle.io", "*.openshift.io", "*.gke.io", "cloud.google.com"}

const resourceSetType = "fluxcd.controlplane.io/ResourceSet"

func (p *proof) collectUnapplied() {
	before := p.Known.Before
	p.existing = render.Effect{Kinds: slices.Clone(before.Kinds), Objects: slices.AppendSeq(slices.Clone(before.Objects), maps.Keys(before.Variables))}
	p.installers, p.assumed = sync.OnceValue(p.findInstallers), map[string]bool{}
	for _, name := range before.Charts {
		p.existing.Kinds = append(p.existing.Kinds, p.Known.KindsOfChart(name)...)
	}
	if !before.Complete {
		p.existing.Kinds = append(p.existing.Kinds, ofDistributions...)
		// Where no manifest installs Flux, it is the Flux Operator that starts it.
		if len(p.fluxInstances()) > 0 && !slices.ContainsFunc(p.OfType("apps/Deployment"), func(o *render.Object) bool { return o.Name == "kustomize-controller" }) {
			p.existing.Kinds = append(p.existing.Kinds, "fluxcd.controlplane.io")
		}
	}
	for _, tier := range p.Tiers {
		if len(tier.Parents) == 0 {
			p.existing.Objects = append(p.existing.Objects, namespace(tier.Object.Namespace))
		}
		p.lost += tier.Lost
		for _, o := range tier.Intended {
			p.intend(o)
		}
		p.collectUnseen(tier)
	}
	for _, o := range p.Objects {
		if p.lacksNamespace(o) {
			p.intend(o)
		}
		if o.Type() == resourceSetType {
			text, _ := json.Marshal(o.Spec()) // It came from JSON.
			v := provider{event: p.stage(o), tier: o.Tier, name: o.String(), by: o}
			p.unseen = append(p.unseen, unseen{v, wordsOf(string(text)), o.Body.Contains("<<")})
		}
	}
}

func (p *proof) exists(ref render.Ref) bool { return slices.Contains(p.existing.Objects, ref) }

func (p *proof) intend(o *render.Object) {
	e := p.effectOf(o)
	if o.Type() == render.HelmReleaseType {
		e.Kinds = p.Known.KindsOfChart(cmp.Or(o.Spec().Text("chart", "spec", "chart"), o.Name))
	}
	p.intended.Kinds = append(append(p.intended.Kinds, e.Kinds...), p.operatorOf(o).Kinds...)
	p.intended.Objects = append(p.intended.Objects, e.Objects...)
}

func (p *proof) isIntended(ref render.Ref) bool {
	return slices.ContainsFunc(p.intended.Objects, func(other render.Ref) bool { return other.Kind == ref.Kind && other.Name == ref.Name })
}

var (
	// oneProject matches the URL of a project's own manifests, which hold only what is named after it. anyProject goes before it.
	oneProject = regexp.MustCompile(`operator|controller|csi|crd|/config/|/deploy|/releases/|/charts?/|/install|/kustomize|manifests|\.ya?ml$`)
	anyProject = regexp.MustCompile(`flux|gitops|fleet|tenant|homelab|home-ops|infra|cluster-config|^([^/]+/){1,2}[^/ ]*crd`)
)

func (p *proof) collectUnseen(tier *render.Tier) {
	v := provider{event: p.steps[tier].definitions, tier: tier, name: fmt.Sprintf("tier %q", tier.Name())}
	if p.isUnreadable(tier) {
		p.unseen = append(p.unseen, unseen{v, wordsOf(tier.Name() + " " + tier.Spec.Path), true})
	}
	for _, v.name = range tier.RemoteBases() {
		text := strings.Join(render.Segments(v.name), "/")
		if v.name == tier.SourceURL {
			text += "/ " + tier.Name()
		}
		_, recorded := p.Inventory.Remotes[v.name]
		included := slices.ContainsFunc(tier.Remotes, func(r render.Remote) bool { return r.URL == v.name && r.Included })
		sameOwner := slices.ContainsFunc(p.OwnURLs(), func(url string) bool {
			own := render.Segments(url)
			return len(own) > 1 && strings.HasPrefix(text, own[0]+"/"+own[1]+"/")
		})
		if !p.knowsRemote(v.name) {
			open := recorded || included || sameOwner || anyProject.MatchString(text) || !oneProject.MatchString(text)
			p.unseen = append(p.unseen, unseen{v, wordsOf(text), open})
		}
	}
}

// isUnreadable reports whether Flux applies a tier here from a source or a path that cannot be worked out.
func (p *proof) isUnreadable(tier *render.Tier) bool {
	if tier.Unread == "" || tier.SourceURL != "" || tier.Spec.KubeConfig != nil || tier.Spec.Suspend {
		return false
	}
	source := tier.Source()
	return p.Find(source) != nil || render.Unresolved(tier.Spec.Path) || p.exists(source) || p.installerOf(use{object: source}) != ""
}

// knowsRemote reports whether all that matters of a remote base is known. The tiers and releases in one are not followed.
func (p *proof) knowsRemote(url string) bool {
	if contents, recorded := p.Inventory.Remotes[url]; recorded {
		return !slices.ContainsFunc(contents.Objects, leadsOn)
	}
	return p.Known.Remote(url) != nil
}

func leadsOn(ref render.Ref) bool { return ref.Kind == "Kustomization" || ref.Kind == "HelmRelease" }

// mayBring names something unseen that could bring what a use needs, and does not itself wait for it. Otherwise it returns "".
func (p *proof) mayBring(u use) string {
	if render.Unresolved(u.object.String()) {
		return "a variable whose value is not in the repository"
	}
	words := p.wordsFor(u)
	for _, other := range p.unseen {
		// The owner would hardly keep a second copy of what this repository has, except among CRDs, or in a tier that is waited for.
		likely := len(u.providers) == 0 || strings.Contains(other.text, "crd") || p.graph.Ordered(u.at, p.steps[other.tier].ready)
		reaches := u.object.Namespace == "" || cmp.Or(other.tier.Spec.TargetNamespace, u.object.Namespace) == u.object.Namespace
		// A ResourceSet makes objects in any namespace, and may be part of the bootstrap.
		possible := reaches && !p.graph.Ordered(other.event, u.at) || other.by != nil && u.kind == ""
		if possible && (mentions(other.text, words) || other.open && likely) {
			return other.name
		}
	}
	for _, r := range p.releases {
		inTime := r.installed != u.at && r.ready != u.at && !p.graph.Ordered(r.installed, u.at)
		if u.kind == "" && !r.rendered() && (inTime || r.precedesFlux() != "") && p.chartMayMake(r, u.object, words) {
			return r.chart.String()
		}
	}
	return ""
}

// wrapper matches the charts whose purpose is to make whatever their values say.
var wrapper = regexp.MustCompile(`namespace|tenant|raw|resources|manifests|objects|flux|bootstrap`)

// chartMayMake reports whether a chart that was not read could make an object. Charts name what they make after the release.
func (p *proof) chartMayMake(r *release, ref render.Ref, words []string) bool {
	named := r.Values.Contains(ref.Name)
	custom := wrapper.MatchString(r.Chart) || r.Source.Kind == "GitRepository" && (named || p.Files(r.Source) != nil)
	if custom && (named || r.Partial || mentions(r.Chart, words)) {
		return true
	}
	if ref.Kind == "Namespace" { // A few make a second one, such as cilium-secrets.
		return strings.HasPrefix(ref.Name, r.Chart+"-") && !strings.HasSuffix(ref.Name, "-system") && ref.Name != r.Target && ref.Name != r.Namespace
	}
	return isData(ref) && r.Target == ref.Namespace && strings.HasPrefix(ref.Name, r.Name)
}

func isData(ref render.Ref) bool { return ref.Kind == "ConfigMap" || ref.Kind == "Secret" }

// mayCopy names an object whose controller could make or copy a Secret or a ConfigMap, or returns "".
func (p *proof) mayCopy(ref render.Ref) string {
	for _, o := range p.Objects {
		mirrors := func() bool { return slices.ContainsFunc([]string{"reflector", "replicat", "kubed"}, o.Body.Contains) }
		maker := o.Group == "batch" || isCustom(o.Group)
		reaches := o.Namespace == ref.Namespace || o.Namespace == "" || strings.HasPrefix(o.Kind, "Cluster")
		if isData(ref) && (maker || o.Name == ref.Name) && o.Body.Contains(ref.Name) && (maker && reaches || mirrors()) {
			return o.String()
		}
	}
	return ""
}

// isCustom reports whether an API group is neither Kubernetes's nor Flux's, so that its controller may make anything.
func isCustom(group string) bool {
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io") && !strings.HasSuffix(group, ".toolkit.fluxcd.io")
}
