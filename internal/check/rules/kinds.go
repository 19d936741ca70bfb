package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/order"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// useKinds records the CRD that each object and each chart needs.
func (p *proof) useKinds() {
	type key struct {
		at            order.Event
		kind, version string
	}
	var keys []key
	users := map[key][]tree.Placed{}
	p.each(func(o tree.Placed) {
		if k := (key{p.stage(o), o.Type(), o.Version}); o.Group != "" && !skipped(o.Object) {
			if users[k] == nil {
				keys = append(keys, k)
			}
			users[k] = append(users[k], o)
		}
	})
	unprovided := map[string][]use{}
	record := func(u use, kind, version string) {
		group, name, _ := strings.Cut(kind, "/")
		if p.absent.existingKinds.Has(group, name) || build.Unresolved(kind) {
			return
		}
		u.rule, u.kind, u.providers = finding.CRDOrder, kind, p.providersOf(group, name)
		switch {
		case len(u.providers) == 0:
			if !p.absent.intendedKinds.Has(group, name) && !p.lostMentions(group) && !p.assumeDefined(u, true) && !p.guessProvider(u) {
				unprovided[group] = append(unprovided[group], u)
			}
		case !slices.ContainsFunc(u.providers, func(v provider) bool { return v.release != nil && v.event == u.at }):
			p.checkServed(u, version)
			p.use(u)
		}
	}
	for _, k := range keys {
		record(use{at: k.at, users: users[k], what: "its CRD"}, k.kind, k.version)
	}
	for _, r := range p.releases {
		// The release that Flux adopts has a rule of its own, since no tier can precede its first install.
		if r.Spec.KubeConfig != nil || p.strict && r.Chart == "cilium" {
			continue
		}
		certain, probable := r.kindsNeeded()
		for _, kind := range slices.Concat(certain, probable) {
			record(use{
				at: r.installed, users: []tree.Placed{r.Placed}, what: "the CRD of " + kind, probable: slices.Contains(probable, kind),
			}, kind, "")
		}
	}
	for _, group := range slices.Sorted(maps.Keys(unprovided)) {
		p.reportUnprovided(unprovided[group])
	}
}

// skipped reports whether Flux leaves an object out of the apply.
func skipped(o *build.Object) bool {
	return o.Marked("ssa", "ignore") || o.Marked("reconcile", "disabled")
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
	if r.known != nil {
		for _, effect := range r.known.Needs {
			if effect.Applies(r.Values) {
				certain = append(certain, effect.Kinds...)
			}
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

// lostMentions reports whether a file that a failed build left out may define an API group.
func (p *proof) lostMentions(group string) bool {
	isAbout := p.about(group, "")
	return slices.ContainsFunc(p.absent.lost, func(tier *tree.Tier) bool { return isAbout(tier.Lost) })
}

// guessProvider takes an unread chart or remote base that is named after an API group for what brings it.
func (p *proof) guessProvider(u use) bool {
	group, kind, _ := strings.Cut(u.kind, "/")
	isAbout := p.about(group, kind)
	// A repository's URL names its owner, who may publish many charts.
	for _, r := range p.absent.unreadCharts {
		if r.known == nil && r.installed != u.at && (isAbout(r.Chart) || isAbout(strings.ToLower(r.URL())) && p.graph.Ordered(u.at, r.installed)) {
			u.providers = append(u.providers, provider{event: r.installed, tier: r.Tier, by: r.Object, release: r})
		}
	}
	noChart := len(u.providers) == 0
	for _, other := range p.absent.unseen {
		if isAbout(other.text) && (noChart || p.graph.Ordered(u.at, other.event)) {
			u.providers = append(u.providers, other.provider)
		}
	}
	if u.probable, u.guessed = true, true; len(u.providers) > 0 {
		p.use(u)
	}
	return len(u.providers) > 0
}

// checkServed reports an API version that none of a kind's CRDs serves, if all of them show their versions.
func (p *proof) checkServed(u use, version string) {
	var served []string
	for _, v := range u.providers {
		versions := p.served(v, u.kind)
		if len(versions) == 0 {
			return
		}
		served = append(served, versions...)
	}
	if version == "" || len(served) == 0 || slices.Contains(served, version) {
		return
	}
	for _, user := range u.users {
		p.report(finding.CRDOrder, finding.Error, user, "%s is written as %s, which %s does not serve; use %s",
			describe(user), version, u.providers[0], strings.Join(served, " or ")).Cause = u.kind + "/" + version
	}
}

// shippedByPlatforms are the API groups that a known chart brings, but so do distributions and clouds.
var shippedByPlatforms = knowledge.Kinds{
	"traefik.io", "traefik.containo.us", "gateway.networking.k8s.io", "snapshot.storage.k8s.io", "cilium.io", "crd.projectcalico.org",
	"operator.tigera.io", "autoscaling.k8s.io", "fluxcd.controlplane.io", "karpenter.sh", "elbv2.k8s.aws", "k8s.cni.cncf.io",
}

// reportUnprovided reports the uses of one API group whose CRDs nothing brings.
func (p *proof) reportUnprovided(uses []use) {
	group, kind, _ := strings.Cut(uses[0].kind, "/")
	supplier, off := p.Known.Supplier(group, kind), p.switchedOff(group, kind)
	remedy := cmp.Or(off, "add "+cmp.Or(supplier, "what brings it")+" to an earlier tier")
	unknownCharts := slices.ContainsFunc(p.releases, func(r *release) bool { return r.known == nil })
	complete := p.Known.Before.Complete
	if !complete {
		remedy += ", or if it precedes Flux " + declare("before.kinds")
	}
	for _, u := range uses {
		severity := finding.Error
		switch {
		case p.mayDefine(u) != "" || supplier == "" && (unknownCharts || !complete) || !complete && shippedByPlatforms.Has(group, kind):
			severity = finding.Unknown
		case u.probable || !complete && off == "":
			// The repository does not install it, but someone may have by hand.
			severity = finding.Warning
		}
		for _, user := range u.users {
			if severity != finding.Unknown {
				p.report(finding.CRDOrder, severity, user, "%s needs the CRD of %s, which nothing installs; %s", describe(user), u.kind, remedy).Cause = group
				continue
			}
			f := p.report(finding.CRDOrder, severity, user, "%s needs the CRD of %s, which nothing that was read installs; %s, or if it precedes Flux %s",
				describe(user), u.kind, readCharts, declare("before.kinds"))
			f.Cause, f.Label = "unprovided", group
		}
	}
}

// switchedOff names the setting that keeps a release from bringing a kind, or returns "".
func (p *proof) switchedOff(group, kind string) string {
	for _, r := range p.releases {
		known := p.Known.Chart(r.Chart, r.URL())
		if known == nil {
			continue
		}
		for _, effect := range known.Provides {
			if !effect.Kinds.Has(group, kind) {
				continue
			}
			if !effect.Applies(r.Values) {
				return fmt.Sprintf("set the value %s: true in %s", slices.Concat(effect.When, effect.UnlessFalse)[0], r.ID)
			}
			if r.Spec.Install.CRDs == "Skip" {
				return fmt.Sprintf("remove install.crds: Skip from %s", r.ID)
			}
		}
	}
	return ""
}
