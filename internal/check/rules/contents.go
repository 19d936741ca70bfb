package rules

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/inventory"
	"coldstart/internal/check/schema"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// readCharts is the remedy for what has not been read.
const readCharts = "run `coldstart charts`"

// checkCharts reports the values that a chart refuses, and the records that are out of date.
func (p *proof) checkCharts() {
	for _, r := range p.releases {
		if _, recorded := p.Inventory.Releases[r.Key()]; recorded && r.read == nil {
			p.report(finding.UnreadSource, finding.Unknown, r.Placed,
				"%s has changed since its chart was read, so its values were not checked; %s", describe(r.Placed), readCharts).Cause = "changed"
		} else if r.read != nil && r.read.Refused != "" {
			p.report(finding.ChartValues, finding.Error, r.Placed, "%s has values that %s %s refuses (%s); correct them, and %s",
				describe(r.Placed), r.read.Chart, r.read.Version, r.read.Refused, readCharts)
		}
	}
}

// checkSchemas holds each custom resource to its CRD, where that is in a manifest or was recorded.
func (p *proof) checkSchemas() {
	schemas := map[string]*schema.Schema{}
	p.each(func(o tree.Placed) {
		key := o.Type() + "/" + o.Version
		s, loaded := schemas[key]
		if !loaded {
			s = p.schemaOf(o.Object)
			schemas[key] = s
		}
		if s == nil || skipped(o.Object) || o.Tier.Failure != nil || slices.ContainsFunc(o.Tier.Remotes, func(r build.Remote) bool { return !r.Base }) {
			return
		}
		severity := finding.Warning
		var texts []string
		for _, problem := range s.Check(o.Object) {
			if texts = append(texts, problem.Text); !problem.Absent || p.strict {
				severity = finding.Error
			}
		}
		if len(texts) > 0 {
			p.report(finding.Schema, severity, o, "%s does not fit its CRD: %s; correct that, or nothing in the tier is applied",
				describe(o), finding.Some(texts)).Cause = key + " " + texts[0]
		}
	})
}

func (p *proof) schemaOf(o *build.Object) *schema.Schema {
	for _, v := range p.kinds[o.Type()] {
		if v.by != nil && v.by.IsCRD() {
			return schema.Of(v.by, o.Version)
		}
	}
	// The schema of another version of the chart would refuse the fields that an upgrade brings.
	current := slices.ContainsFunc(p.kinds[o.Type()], func(v provider) bool { return len(p.served(v, o.Type())) > 0 })
	var s schema.Schema
	if !current || json.Unmarshal([]byte(p.Inventory.Schemas[o.Type()+"/"+o.Version]), &s) != nil {
		return nil
	}
	return &s
}

// services are those of one namespace. They are complete when nothing there can make another unseen.
type services struct {
	all        []inventory.Service
	incomplete bool
}

// makesNoService lists the custom API groups whose controllers make no Service.
var makesNoService = []string{"cert-manager.io", "cilium.io", "external-secrets.io", "bitnami.com", "externaldns.k8s.io", "velero.io"}

// mayMakeService reports whether a controller may make a Service for an object of a kind, given as build.ID.Type spells it.
func mayMakeService(kind string) bool {
	group, name, _ := strings.Cut(kind, "/")
	passive := !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io") || strings.HasSuffix(group, ".toolkit.fluxcd.io") ||
		slices.Contains(makesNoService, group) || strings.HasSuffix(name, "Monitor") || name == "PrometheusRule"
	return !passive || name == "Gateway"
}

func (p *proof) collectServices() map[string]*services {
	found := map[string]*services{}
	in := func(namespace string) *services {
		if found[namespace] == nil {
			found[namespace] = &services{}
		}
		return found[namespace]
	}
	p.each(func(o tree.Placed) {
		here := in(o.Namespace)
		if o.Type() == "Service" {
			here.all = append(here.all, inventory.ServiceOf(o.Object))
		}
		here.incomplete = here.incomplete || mayMakeService(o.Type()) || o.Tier.Failure != nil || len(remoteBases(o.Tier)) > 0
	})
	for _, r := range p.releases {
		if !r.rendered() || slices.ContainsFunc(r.read.Needs, mayMakeService) {
			in(r.Target).incomplete = true
		}
		if !r.rendered() {
			continue
		}
		for _, s := range r.read.Services {
			in(s.Namespace).all = append(in(s.Namespace).all, s)
		}
	}
	for ref := range p.absent.existingObjects {
		if ref.Kind == "Namespace" {
			in(ref.Name).incomplete = true
		}
	}
	return found
}

// checkBackends reports routes and monitors that name a Service or a port that nothing makes. Flux applies them all the same.
func (p *proof) checkBackends() {
	namespaces := p.collectServices()
	p.each(func(o tree.Placed) {
		switch {
		case o.Group == "gateway.networking.k8s.io":
			for _, rule := range o.Body.Items("spec", "rules") {
				for _, backend := range rule.Items("backendRefs") {
					if kind := backend.Text("kind"); kind == "" || kind == "Service" {
						p.checkBackend(o, backend, namespaces)
					}
				}
			}
		case o.Type() == "monitoring.coreos.com/ServiceMonitor":
			p.checkMonitor(o, namespaces)
		}
	})
}

func (p *proof) checkBackend(route tree.Placed, backend build.Fields, namespaces map[string]*services) {
	ref := tree.Reference{Kind: "Service", Namespace: backend.Text("namespace"), Name: backend.Text("name")}.In(route.Namespace)
	here, port := namespaces[ref.Namespace], fmt.Sprint(backend.Get("port"))
	if here == nil || build.Unresolved(ref.String()+port) {
		return
	}
	switch i := slices.IndexFunc(here.all, func(s inventory.Service) bool { return s.Name == ref.Name }); {
	case i >= 0 && backend.Get("port") != nil && !slices.Contains(here.all[i].Ports, port) && !slices.ContainsFunc(here.all[i].Ports, build.Unresolved) && len(here.all[i].Ports) > 0:
		p.report(finding.DanglingBackend, finding.Warning, route, "%s sends to port %s of %s, which has no such port; use one of %s",
			describe(route), port, ref, finding.Some(here.all[i].Ports))
	case i < 0 && !here.incomplete && p.mayHold(ref, p.steps[route.Tier].running) == "" && !p.excused(route, ref):
		remedy := "add it"
		var names []string
		for _, s := range here.all {
			names = append(names, s.Name)
		}
		if names = distinct(names); len(names) == 1 {
			remedy = "did you mean " + names[0] + "?"
		} else if len(names) > 1 {
			remedy += ", or use one of " + finding.Some(names)
		}
		p.report(finding.DanglingBackend, finding.Warning, route, "%s sends to %s, which nothing makes; %s", describe(route), ref, remedy).Cause = ref.String()
	}
}

func (p *proof) checkMonitor(monitor tree.Placed, namespaces map[string]*services) {
	spec := monitor.Body.Map("spec")
	names := spec.Strings("namespaceSelector", "matchNames")
	if len(names) == 0 {
		names = []string{monitor.Namespace}
	}
	var selected int
	var ports []string
	for _, name := range names {
		if here := namespaces[name]; here == nil || here.incomplete || spec.On("namespaceSelector", "any") || spec.Contains("${") {
			return
		}
		for _, s := range namespaces[name].all {
			if selects(spec.Map("selector"), s.Labels) {
				selected, ports = selected+1, append(ports, s.Ports...)
			}
		}
	}
	if selected == 0 {
		p.report(finding.DanglingBackend, finding.Warning, monitor, "%s selects no Service in %s, so it scrapes nothing; correct its selector", describe(monitor), finding.Some(names))
		return
	}
	for _, endpoint := range spec.Items("endpoints") {
		if port := endpoint.Text("port"); port != "" && !slices.Contains(ports, port) {
			p.report(finding.DanglingBackend, finding.Warning, monitor, "%s scrapes port %q, which none of its Services has; use a port's name, from %s",
				describe(monitor), port, finding.Some(distinct(slices.Clone(ports))))
		}
	}
}

// selects evaluates a label selector. An absent one selects everything.
func selects(selector build.Fields, labels map[string]string) bool {
	for key, want := range selector.Map("matchLabels") {
		if value, has := labels[key]; !has || value != fmt.Sprint(want) {
			return false
		}
	}
	return !slices.ContainsFunc(selector.Items("matchExpressions"), func(e build.Fields) bool {
		value, has := labels[e.Text("key")]
		listed := has && slices.Contains(e.Strings("values"), value)
		return !map[string]bool{"In": listed, "NotIn": !listed, "Exists": has, "DoesNotExist": !has}[e.Text("operator")]
	})
}
