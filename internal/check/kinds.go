package check

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"coldstart/internal/check/order"
	"coldstart/internal/finding"
	"coldstart/internal/render"
)

// useKinds records the CRD that each object and each chart needs.
func (p *proof) useKinds() {
	type key struct {
		at            order.Event
		kind, version string
	}
	var keys []key
	users := map[key][]*render.Object{}
	for _, o := range p.Objects {
		if k := (key{p.stage(o), o.Type(), o.Version}); o.Group != "" && !o.Skipped() {
			if users[k] = append(users[k], o); len(users[k]) == 1 {
				keys = append(keys, k)
			}
		}
	}
	for _, k := range keys {
		p.useKind(use{at: k.at, users: users[k], what: "its CRD", kind: k.kind}, k.version)
	}
	for _, r := range p.releases {
		// The release that Flux adopts has a rule of its own, since no tier can precede its first install.
		if r.Spec.KubeConfig != nil || p.strict() && r.Chart == "cilium" {
			continue
		}
		certain, probable := r.kindsNeeded()
		for i, kind := range slices.Concat(certain, probable) {
			p.useKind(use{at: r.installed, users: []*render.Object{r.Object}, what: "the CRD of " + kind, kind: kind, probable: i >= len(certain)}, "")
		}
	}
}

func (p *proof) useKind(u use, version string) {
	if p.existing.Kinds.Has(u.kind) || render.Unresolved(u.kind) {
		return
	}
	u.rule = finding.CRDOrder
	for _, pattern := range render.Patterns(u.kind) {
		for _, v := range p.kinds[pattern] {
			if v.release != nil && v.event == u.at {
				return // The chart brings it itself.
			}
			// An operator's own kind must exist before it can run.
			if v.operator == nil || v.operator.Kind != u.kind {
				u.providers = append(u.providers, v)
			}
		}
	}
	p.checkServed(u, version)
	if len(u.providers) == 0 && !p.excused(u) {
		u.providers = p.guessProviders(u)
		u.guessed = len(u.providers) > 0
		u.probable = u.probable || u.guessed
	}
	p.use(u)
}

// guessProviders takes the unread charts and remote bases that are named after an API group for what brings it.
func (p *proof) guessProviders(u use) (providers []provider) {
	words := p.wordsFor(u)
	for _, r := range p.releases {
		// A repository's URL names its owner, who may publish many charts.
		named := mentions(r.Chart, words) || mentions(strings.ToLower(r.URL), words) && p.graph.Ordered(u.at, r.installed)
		if named && !r.covered && r.installed != u.at {
			providers = append(providers, r.chart)
		}
	}
	noChart := len(providers) == 0
	for _, other := range p.unseen {
		if mentions(other.text, words) && (noChart || p.graph.Ordered(u.at, other.event)) {
			providers = append(providers, other.provider)
		}
	}
	return providers
}

// switches are values that make nearly any chart emit a kind.
var switches = map[string]string{
	"servicemonitor":  "monitoring.coreos.com/ServiceMonitor",
	"podmonitor":      "monitoring.coreos.com/PodMonitor",
	"prometheusrule":  "monitoring.coreos.com/PrometheusRule",
	"prometheusrules": "monitoring.coreos.com/PrometheusRule",
	"httproute":       "gateway.networking.k8s.io/HTTPRoute",
}

// kindsNeeded lists the kinds that the release's values switch on.
func (r *release) kindsNeeded() (certain, probable []string) {
	for _, effect := range r.known.Needs {
		if effect.Applies(r.Values) {
			certain = append(certain, effect.Kinds...)
		}
	}
	if certain = distinct(certain); r.rendered() {
		return certain, nil
	}
	r.Values.Walk(func(keys []string, value any) {
		if n := len(keys); value == true && n > 1 && (keys[n-1] == "enabled" || keys[n-1] == "create") {
			if kind := switches[strings.ToLower(keys[n-2])]; kind != "" && !slices.Contains(certain, kind) && !slices.Contains(probable, kind) {
				probable = append(probable, kind)
			}
		}
	})
	return certain, probable
}

// checkServed reports an API version that none of a kind's CRDs serves, if all of them show their versions.
func (p *proof) checkServed(u use, version string) {
	var served []string
	for _, v := range u.providers {
		if v.served[u.kind] == "" {
			return
		}
		served = append(served, strings.Fields(v.served[u.kind])...)
	}
	if version == "" || len(served) == 0 || slices.Contains(served, version) {
		return
	}
	for _, user := range u.users {
		p.report(finding.CRDOrder, finding.Error, user, "is written as %s, which %s does not serve; use %s", version, u.providers[0], strings.Join(served, " or ")).Cause = u.kind + "/" + version
	}
}

// shippedByPlatforms are the API groups that a known chart brings, but so do distributions and clouds.
var shippedByPlatforms = render.Kinds{
	"traefik.io", "traefik.containo.us", "gateway.networking.k8s.io", "snapshot.storage.k8s.io", "cilium.io", "crd.projectcalico.org",
	"operator.tigera.io", "autoscaling.k8s.io", "fluxcd.controlplane.io", "karpenter.sh", "elbv2.k8s.aws", "k8s.cni.cncf.io",
}

// reportUnprovided reports a use of a kind whose CRD nothing brings.
func (p *proof) reportUnprovided(u use) {
	group := path.Dir(u.kind)
	supplier, off, complete := p.Known.Supplier(u.kind), p.switchedOff(u.kind), p.Known.Before.Complete
	unknownCharts := slices.ContainsFunc(p.releases, func(r *release) bool { return !r.covered })
	doubt := p.mayBring(u) != "" || supplier == "" && (unknownCharts || !complete) || !complete && shippedByPlatforms.Has(u.kind)
	severity, remedy := finding.Error, cmp.Or(off, "add "+cmp.Or(supplier, "what brings it")+" to an earlier tier")
	if !complete {
		remedy += p.orDeclare(u)
	}
	// The repository does not install it, but someone may have by hand.
	if u.probable || !complete && off == "" {
		severity = finding.Warning
	}
	for _, user := range u.users {
		if !doubt {
			p.report(finding.CRDOrder, severity, user, "needs the CRD of %s, which nothing installs; %s", u.kind, remedy).Cause = group
			continue
		}
		f := p.report(finding.CRDOrder, finding.Unknown, user,
			"needs the CRD of %s, which nothing that was read installs; %s, or if it precedes Flux %s", u.kind, readCharts, declare("before.kinds"))
		f.Cause, f.Label = "unprovided", group
	}
}

// switchedOff names the setting that keeps a release from bringing a kind, or returns "".
func (p *proof) switchedOff(kind string) string {
	for _, r := range p.releases {
		known, _ := p.Known.Chart(r.Chart, r.URL)
		for _, effect := range known.Provides {
			switch {
			case !effect.Kinds.Has(kind):
			case !effect.Applies(r.Values):
				return fmt.Sprintf("set the value %s: true in %s", slices.Concat(effect.When, effect.UnlessFalse)[0], r.ID)
			case r.Spec.Install.CRDs == "Skip":
				return fmt.Sprintf("remove install.crds: Skip from %s", r.ID)
			}
		}
	}
	return ""
}
