package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/order"
	"coldstart/internal/check/tree"
)

// unseen is a remote base or a tier whose manifests were not read. It excuses
// only what it could plausibly supply, which is judged from its URL.
type unseen struct {
	provider
	// text is the URL in lower case, with the tier's name if this is all of the tier.
	text string
	// open means that it looks like more of the owner's configuration, which may hold anything.
	open bool
	// crds means that it holds only CRDs, and bundle that those may be any project's.
	crds, bundle bool
}

var (
	configuration = regexp.MustCompile(`flux|gitops|fleet|tenant|homelab|home-ops|infra|cluster-config`)
	project       = regexp.MustCompile(`operator|controller|csi|/config/|/deploy|/releases/|/charts?/|/install|/kustomize|manifests|\.ya?ml(\?|$)`)
	crdBundle     = regexp.MustCompile(`^((k8s|kubernetes|all|cluster|common)-)?crds?(-catalog)?(\.ya?ml)?$`)
)

func (p *proof) collectUnseen() (all []unseen) {
	own := knowledge.Segments(p.OwnURL())
	for _, tier := range p.Tiers {
		v := provider{event: p.steps[tier].definitions, tier: tier, url: fmt.Sprintf("tier %q", tier.Name())}
		_, generated := p.Generator(tier.Source())
		// A tier whose source is missing, or whose cluster is another, brings nothing here.
		if tier.Unread != "" && tier.SourceURL == "" && tier.Spec.KubeConfig == nil && !tier.Spec.Suspend &&
			(generated || build.Unresolved(tier.Spec.Path) || p.precedes(tier.Source())) {
			text := strings.ToLower(tier.Name() + " " + tier.Spec.Path)
			all = append(all, unseen{provider: v, text: text, open: true, bundle: strings.Contains(text, "crd")})
		}
		for _, url := range remoteBases(tier) {
			u, whole := unseen{provider: v, text: strings.ToLower(url)}, url == tier.SourceURL
			u.url = url
			if contents, recorded := p.Inventory.Remotes[url]; recorded {
				// The tiers and releases in a remote base are not followed.
				if u.open = slices.ContainsFunc(contents.Objects, leadsOn); u.open {
					all = append(all, u)
				}
				continue
			}
			if p.Known.Remote(url) != nil {
				continue
			}
			if whole {
				u.text += " " + strings.ToLower(tier.Name())
			}
			segments := knowledge.Segments(url)
			sameOwner := len(own) > 1 && len(segments) > 1 && slices.Equal(segments[:2], own[:2])
			included := slices.ContainsFunc(tier.Remotes, func(r build.Remote) bool { return r.URL == url && r.Included })
			u.crds = strings.Contains(u.text, "crd")
			u.open = !u.crds && (sameOwner || included || configuration.MatchString(strings.ToLower(url)) || whole && !project.MatchString(u.text))
			u.bundle = u.crds && (sameOwner || included || slices.ContainsFunc(segments[:min(len(segments), 3)], crdBundle.MatchString) && !namesProject(segments))
			all = append(all, u)
		}
	}
	return all
}

func leadsOn(object string) bool {
	return strings.HasPrefix(object, "Kustomization/") || strings.HasPrefix(object, "HelmRelease/")
}

// namesProject reports whether a URL such as example.com/velero/crds.yaml has a project's name before its file.
func namesProject(segments []string) bool {
	return len(segments) == 3 && strings.Contains(segments[2], ".y")
}

// commonWords are parts of API groups, charts and namespaces that say nothing of whose they are.
var commonWords = []string{
	"api", "app", "apps", "aws", "azure", "gcp", "base", "cluster", "com", "config", "contrib", "controller", "core", "crd", "crds", "default", "dev", "example",
	"github", "helm", "infra", "install", "k8s", "kube", "kubernetes", "manager", "monitoring", "net", "networking", "operator", "org",
	"policy", "security", "sigs", "storage", "system", "x-k8s", "k8s-sigs", "flux-system", "kube-system",
}

// mentions reports whether text holds one of words that is not a common one.
func mentions(text string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		return len(word) > 2 && !slices.Contains(commonWords, word) && strings.Contains(text, word)
	})
}

// about returns a test of whether a URL or a chart is named after an API group, or after a chart that is known to bring it.
func (p *proof) about(group, kind string) func(name string) bool {
	labels := strings.Split(group, ".")
	words := labels[:len(labels)-1]
	for _, chart := range p.Known.Charts {
		if slices.ContainsFunc(chart.Provides, func(e knowledge.Effect) bool { return e.Kinds.Has(group, kind) }) {
			for _, name := range chart.Names {
				words = append(words, strings.TrimSuffix(strings.TrimSuffix(name, "-crds"), "-operator"))
			}
		}
	}
	return func(name string) bool { return mentions(name, words) }
}

// mayDefine names something unseen that plausibly brings the CRD of a use, or returns "".
func (p *proof) mayDefine(u use) string {
	group, kind, _ := strings.Cut(u.kind, "/")
	isAbout := p.about(group, kind)
	for _, other := range p.absent.unseen {
		// The owner would hardly keep a second copy of CRDs that this repository has, unless a tier waits for it.
		plausible := other.bundle || isAbout(other.text) || other.open && (len(u.providers) == 0 || p.graph.Ordered(u.at, p.steps[other.tier].ready))
		if plausible && !p.graph.Ordered(other.event, u.at) {
			return other.url
		}
	}
	return ""
}

// wrapper matches the charts whose purpose is to make whatever their values say.
var wrapper = regexp.MustCompile(`namespace|tenant|raw|resources|manifests|objects|flux|bootstrap`)

// mayHold names something unseen that plausibly brings an object by the time of an event, or returns "".
func (p *proof) mayHold(ref tree.Ref, at order.Event) string {
	if build.Unresolved(ref.String()) {
		return "a variable whose value is not in the repository"
	}
	for _, generator := range p.absent.generators {
		if generator.Body.Contains(ref.Kind) && (generator.Body.Contains(ref.Name) || generator.Body.Contains("<<")) {
			return generator.String()
		}
	}
	words := append(strings.Split(ref.Name, "-"), ref.Name, ref.Namespace)
	ofFlux := strings.HasSuffix(ref.Kind, "Repository") || leadsOn(ref.Kind+"/")
	for _, other := range p.absent.unseen {
		target := other.tier.Spec.TargetNamespace
		if other.crds || target != "" && ref.Namespace != "" && target != ref.Namespace || p.graph.Ordered(other.event, at) {
			continue
		}
		if other.open || !ofFlux && mentions(other.text, words) {
			return other.url
		}
	}
	for _, r := range p.absent.unreadCharts {
		own := r.Source.Kind == "GitRepository" && (p.Files(r.Source) != nil || r.Values.Contains(ref.Name)) || wrapper.MatchString(r.Chart)
		// Charts name what they make after the release.
		named := (ref.Kind == "Secret" || ref.Kind == "ConfigMap") && r.Target == ref.Namespace && strings.HasPrefix(ref.Name, r.Name)
		// A few make a second namespace, such as cilium-secrets. Those that precede Flux do so in time for anything.
		if ref.Kind == "Namespace" && strings.HasPrefix(ref.Name, r.Chart+"-") && !strings.HasSuffix(ref.Name, "-system") && ref.Name != r.Target && ref.Name != r.Namespace {
			if named = true; r.known != nil && r.precedesFlux() != "" {
				return "the chart of " + r.String()
			}
		}
		if !named && (!own || !r.Partial && !r.Values.Contains(ref.Name) && !mentions(r.Chart, words)) {
			continue
		}
		if r.installed != at && r.ready != at && !p.graph.Ordered(r.installed, at) {
			return "the chart of " + r.String()
		}
	}
	return ""
}

// mayCopy names an object whose controller plausibly makes or copies a Secret or a ConfigMap, or returns "".
func (p *proof) mayCopy(ref tree.Ref) string {
	for _, tier := range p.Tiers {
		for _, o := range tier.Objects {
			annotations := o.Body.Map("metadata", "annotations")
			mirrored := o.Name == ref.Name && (annotations.Contains("reflector") || annotations.Contains("replicat") || annotations.Contains("kubed"))
			maker := o.Group == "batch" || strings.Contains(o.Group, ".") && !strings.HasSuffix(o.Group, ".k8s.io") && !strings.HasSuffix(o.Group, ".toolkit.fluxcd.io")
			reaches := o.Namespace == ref.Namespace || o.Namespace == "" || strings.HasPrefix(o.Kind, "Cluster") || o.Body.Contains("reflector") || o.Body.Contains("replicat")
			if mirrored || maker && reaches && o.Body.Contains(ref.Name) {
				return o.String()
			}
		}
	}
	return ""
}
