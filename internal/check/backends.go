package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"coldstart/internal/finding"
	"coldstart/internal/render"
)

// services are those of one namespace. They are complete when nothing there can make another unseen.
type services struct {
	all        []render.Service
	incomplete bool
}

// makesNoService lists the custom API groups whose controllers make no Service.
var makesNoService = []string{"cert-manager.io", "cilium.io", "external-secrets.io", "bitnami.com", "externaldns.k8s.io", "velero.io"}

// mayMakeService reports whether a controller may make a Service for an object of a kind, given as render.ID.Type spells it.
func mayMakeService(kind string) bool {
	group, name, _ := strings.Cut(kind, "/")
	passive := !isCustom(group) || slices.Contains(makesNoService, group) || strings.HasSuffix(name, "Monitor") || name == "PrometheusRule"
	return !passive || name == "Gateway"
}

func (p *proof) collectServices() map[string]*services {
	found := map[string]*services{}
	in := func(name string) *services {
		if found[name] == nil {
			found[name] = &services{incomplete: p.exists(namespace(name))}
		}
		return found[name]
	}
	for _, o := range p.Objects {
		here := in(o.Namespace)
		if o.Type() == "Service" {
			here.all = append(here.all, render.ServiceOf(o))
		}
		here.incomplete = here.incomplete || mayMakeService(o.Type()) || o.Tier.Failure != nil || len(o.Tier.RemoteBases()) > 0
	}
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
	return found
}

// checkBackends reports routes and monitors that name a Service or a port that nothing makes. Flux applies them all the same.
func (p *proof) checkBackends() {
	namespaces := p.collectServices()
	for _, o := range p.Objects {
		for _, rule := range o.Spec().Items("rules") {
			for _, backend := range rule.Items("backendRefs") {
				if o.Group == "gateway.networking.k8s.io" && cmp.Or(backend.Text("kind"), "Service") == "Service" {
					p.checkBackend(o, backend, namespaces)
				}
			}
		}
		if o.Type() == "monitoring.coreos.com/ServiceMonitor" {
			p.checkMonitor(o, namespaces)
		}
	}
}

func (p *proof) checkBackend(route *render.Object, backend render.Fields, namespaces map[string]*services) {
	ref := render.Reference{Kind: "Service", Namespace: backend.Text("namespace"), Name: backend.Text("name")}.In(route.Namespace)
	here, port := namespaces[ref.Namespace], fmt.Sprint(backend.Get("port"))
	if here == nil || render.Unresolved(ref.String()+port) {
		return
	}
	u := use{at: p.steps[route.Tier].running, users: []*render.Object{route}, object: ref}
	switch i := slices.IndexFunc(here.all, func(s render.Service) bool { return s.Name == ref.Name }); {
	case i >= 0 && backend.Get("port") != nil && !slices.Contains(here.all[i].Ports, port) && !slices.ContainsFunc(here.all[i].Ports, render.Unresolved) && len(here.all[i].Ports) > 0:
		p.report(finding.DanglingBackend, finding.Warning, route, "sends to port %s of %s, which has no such port; use one of %s", port, ref, finding.Some(here.all[i].Ports))
	case i < 0 && !here.incomplete && p.mayBring(u) == "" && !p.excused(u):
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
		p.report(finding.DanglingBackend, finding.Warning, route, "sends to %s, which nothing makes; %s", ref, remedy).Cause = ref.String()
	}
}

func (p *proof) checkMonitor(monitor *render.Object, namespaces map[string]*services) {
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
		p.report(finding.DanglingBackend, finding.Warning, monitor, "selects no Service in %s, so it scrapes nothing; correct its selector", finding.Some(names))
		return
	}
	for _, endpoint := range spec.Items("endpoints") {
		if port := endpoint.Text("port"); port != "" && !slices.Contains(ports, port) {
			p.report(finding.DanglingBackend, finding.Warning, monitor, "scrapes port %q, which none of its Services has; use a port's name, from %s", port, finding.Some(distinct(slices.Clone(ports))))
		}
	}
}

// selects evaluates a label selector. An absent one selects everything.
func selects(selector render.Fields, labels map[string]string) bool {
	for key, want := range selector.Map("matchLabels") {
		if value, has := labels[key]; !has || value != fmt.Sprint(want) {
			return false
		}
	}
	return !slices.ContainsFunc(selector.Items("matchExpressions"), func(e render.Fields) bool {
		value, has := labels[e.Text("key")]
		listed := has && slices.Contains(e.Strings("values"), value)
		return !map[string]bool{"In": listed, "NotIn": !listed, "Exists": has, "DoesNotExist": !has}[e.Text("operator")]
	})
}
