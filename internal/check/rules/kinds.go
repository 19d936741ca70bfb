package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/finding"
	"coldstart/internal/check/order"
	"coldstart/internal/check/tree"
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
			if !p.absent.intendedKinds.Has(group, name) {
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
			if effect.Applies(r.values) {
				certain = append(certain, effect.Kinds...)
			}
		}
	}
	r.values.Walk(func(keys []string, value any) {
		if n := len(keys); value == true && n > 1 && (keys[n-1] == "enabled" || keys[n-1] == "create") {
			if kind := switches[strings.ToLower(keys[n-2])]; kind != "" && !slices.Contains(certain, kind) && !slices.Contains(probable, kind) {
				probable = append(probable, kind)
			}
		}
	})
	return certain, probable
}

// checkServed reports an API version that none of a kind's CRDs serves. Only CRDs in manifests show their versions.
func (p *proof) checkServed(u use, version string) {
	var served []string
	for _, v := range u.providers {
		if v.by == nil || !isCRD(v.by) {
			return
		}
		for _, entry := range v.by.Body.Items("spec", "versions") {
			if entry.Get("served") != false {
				served = append(served, entry.Text("name"))
			}
		}
	}
	if version == "" || len(served) == 0 || slices.Contains(served, version) {
		return
	}
	for _, user := range u.users {
		p.report(finding.CRDOrder, finding.Error, user, "%s is written as %s, which %s does not serve; use %s",
			describe(user), version, u.providers[0], strings.Join(served, " or "))
	}
}

// reportUnprovided reports the uses of one API group whose CRDs nothing brings.
func (p *proof) reportUnprovided(uses []use) {
	group, kind, _ := strings.Cut(uses[0].kind, "/")
	supplier := p.Known.Supplier(group, kind)
	remedy := "add what brings it to an earlier tier"
	if supplier != "" {
		remedy = "add " + supplier + " to an earlier tier"
	}
	if off := p.switchedOff(group, kind); off != "" {
		remedy = off
	}
	if p.Known.Before.Complete && len(p.absent.unread) == 0 && (supplier != "" || !p.absent.unknownCharts) {
		for _, u := range uses {
			severity := finding.Error
			if u.probable {
				severity = finding.Warning
			}
			for _, user := range u.users {
				p.report(finding.CRDOrder, severity, user, "%s needs the CRD of %s, which nothing installs; %s", describe(user), u.kind, remedy)
			}
		}
		return
	}
	var tiers []string
	for _, u := range uses {
		tiers = append(tiers, u.users[0].Tier.Name())
	}
	slices.Sort(tiers)
	others := ""
	if n := len(slices.Compact(tiers)) - 1; n > 0 {
		others = fmt.Sprintf(" (%s is used in %s too)", group, finding.Count(n, "other tier"))
	}
	if supplier == "" {
		remedy = "describe the chart, base or operator that brings it"
	}
	p.report(finding.CRDOrder, finding.Unknown, uses[0].users[0],
		"%s needs the CRD of %s, which nothing known installs%s; %s, or if it precedes Flux %s",
		describe(uses[0].users[0]), uses[0].kind, others, remedy, declare("before.kinds"))
}

// switchedOff names the setting that keeps a release from bringing a kind, or returns "".
func (p *proof) switchedOff(group, kind string) string {
	for _, r := range p.releases {
		if r.known == nil {
			continue
		}
		for _, effect := range r.known.Provides {
			if !effect.Kinds.Has(group, kind) {
				continue
			}
			if effect.Applies(r.values) {
				return fmt.Sprintf("remove install.crds: Skip from %s", r.ID)
			}
			return fmt.Sprintf("set the value %s: true in %s", slices.Concat(effect.When, effect.UnlessFalse)[0], r.ID)
		}
	}
	return ""
}
