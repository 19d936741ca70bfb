package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"coldstart/internal/finding"
	"coldstart/internal/render"
)

func (p *proof) checkReleases() {
	for _, r := range p.releases {
		if !r.Spec.Install.Retries() {
			p.report(finding.HelmRetry, finding.Error, r.Object,
				"has no retry policy, so one slow install stalls it for good; set install.strategy.name: RetryOnFailure")
		} else if !r.Spec.Upgrade.Retries() {
			p.report(finding.HelmRetry, finding.Warning, r.Object,
				"does not retry upgrades, so one slow upgrade stalls it; set upgrade.strategy.name: RetryOnFailure")
		}
		// A chart from git or a bucket has the version of its source.
		versioned := slices.Contains([]string{"HelmRepository", "OCIRepository", "HelmChart"}, r.Source.Kind)
		unreadable := render.Unresolved(r.ChartVersion) || r.Spec.ChartRef != nil && p.Find(r.Source) == nil
		if versioned && !unreadable && !r.Pinned() {
			p.report(finding.FloatingVersion, finding.Error, r.Object,
				"follows version %q of its chart, so a rebuild may install another; pin one version, such as 1.2.3", cmp.Or(r.ChartVersion, "*"))
		}
	}
}

// checkHealth reports the databases and the like that a waiting tier passes before they are up.
// Flux takes a custom resource that has no status yet for a healthy one.
func (p *proof) checkHealth() {
	for _, o := range p.Objects {
		// An operator that brings CRDs is judged by the uses of those.
		operator := p.operatorOf(o)
		if operator.Healthy != "" && len(operator.Kinds) == 0 && o.Tier.Spec.Wait && !hasHealthExpression(o.Tier, o) && p.awaitedBy(o.Tier) != nil {
			p.report(finding.HealthCheck, p.tolerated(), o,
				"counts as ready as soon as it exists, so tier %q starts too early; give tier %q a healthCheckExprs entry for %s with current: %s",
				p.awaitedBy(o.Tier).Name(), o.Tier.Name(), o.Kind, operator.Healthy).Cause = o.Type()
		}
	}
}

// checkTimeouts reports releases that may still be installing when their tier gives up.
func (p *proof) checkTimeouts() {
	for _, r := range p.releases {
		tierTimeout, err := time.ParseDuration(r.Tier.Spec.Timeout)
		if err != nil || !r.Tier.Spec.Wait {
			continue
		}
		var longest time.Duration
		for _, text := range []string{r.Spec.Install.Timeout, r.Spec.Upgrade.Timeout} {
			timeout, _ := time.ParseDuration(cmp.Or(text, r.Spec.Timeout, "5m")) // The API server refuses what is no duration.
			longest = max(longest, timeout)
		}
		if longest > tierTimeout {
			p.report(finding.TierTimeout, finding.Warning, r.Object,
				"has a timeout of %s, but its tier gives up after %s, and reports a failure while the install goes on; lower the release's timeout to that", longest, tierTimeout)
		}
	}
}

// checkDrains reports disruption budgets that never let a node drain, and volumes that never become healthy.
func (p *proof) checkDrains() {
	workloads, nodes := p.OfType("apps/Deployment", "apps/StatefulSet"), len(p.stack.Nodes())
	for _, o := range p.OfType("policy/PodDisruptionBudget") {
		spec, pods := o.Spec(), 0
		for _, w := range workloads {
			if w.Namespace == o.Namespace && selects(spec.Map("selector"), render.NewObject(w.Spec().Map("template"), "").Labels()) {
				pods += count(w.Spec(), "replicas")
			}
		}
		least, _ := spec.Int("minAvailable")
		if strings.TrimSuffix(fmt.Sprint(spec.Get("maxUnavailable")), "%") == "0" || spec.Text("minAvailable") == "100%" || pods > 0 && least >= pods {
			p.report(finding.DrainBlocked, finding.Warning, o, "lets none of its pods be evicted, so their node never drains; allow one disruption, or add a replica")
		}
	}
	for _, o := range p.OfType("postgresql.cnpg.io/Cluster") {
		if count(o.Spec(), "instances") == 1 && o.Spec().Get("enablePDB") != false {
			p.report(finding.DrainBlocked, finding.Warning, o, "has one instance under a disruption budget, so its node never drains; set enablePDB: false, or add an instance")
		}
	}
	for _, o := range p.OfType(storageClassType) {
		if replicas, _ := o.Body.Int("parameters", "numberOfReplicas"); replicas > nodes && o.Body.Text("provisioner") == "driver.longhorn.io" {
			p.report(finding.DrainBlocked, finding.Warning, o,
				"asks for %d replicas on %s, so its volumes never become healthy and a rollout waits for them; lower numberOfReplicas", replicas, finding.Count(nodes, "node"))
		}
	}
}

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
			p.report(finding.DanglingBackend, finding.Warning, monitor,
				"scrapes port %q, which none of its Services has; use a port's name, from %s", port, finding.Some(distinct(slices.Clone(ports))))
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
