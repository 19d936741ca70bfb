package check

import (
	"slices"
	"strings"

	"coldstart/internal/check/order"
	"coldstart/internal/finding"
	"coldstart/internal/render"
)

// steps are the events of one tier, in order. Flux applies in three stages, and
// dry-runs all of a stage before it applies any of it.
type steps struct {
	start, definitions, classes, applied order.Event
	// running is when its workloads are up. Ready waits for it only if the tier does.
	running, ready order.Event
}

func (p *proof) event(of *render.Object, gates ...order.Event) order.Event {
	p.subjects = append(p.subjects, of)
	return p.graph.Event(gates...)
}

func (p *proof) layOut() {
	for _, tier := range p.Tiers {
		var s steps
		s.start = p.event(tier.Object)
		s.definitions = p.event(tier.Object, s.start)
		s.classes = p.event(tier.Object, s.definitions)
		s.applied = p.event(tier.Object, s.classes)
		s.running = p.event(tier.Object, s.applied)
		s.ready = p.event(tier.Object, s.applied)
		p.steps[tier] = s
	}
	for _, resolved := range p.Releases {
		r := p.newRelease(resolved)
		p.releases, p.released[r.Ref()] = append(p.releases, r), r
	}
}

// stage is the event in which an object is applied.
func (p *proof) stage(o *render.Object) order.Event {
	switch s := p.steps[o.Tier]; {
	case o.IsCRD() || o.Type() == "Namespace" || o.Type() == "rbac.authorization.k8s.io/ClusterRole":
		return s.definitions
	case strings.HasSuffix(o.Kind, "Class"):
		return s.classes
	default:
		return s.applied
	}
}

// wire adds every wait that the manifests spell out.
func (p *proof) wire() {
	for _, tier := range p.Tiers {
		s := p.steps[tier]
		if len(tier.Parents) == 1 {
			p.graph.Gate(s.start, p.steps[tier.Parents[0]].applied)
		} else if len(tier.Parents) > 1 {
			p.refer(s.start, tier.Object, "is", tier.Ref())
		}
		p.dependOn(s.start, tier.Object, tier.Spec.DependsOn)
		if tier.Spec.Wait {
			p.graph.Gate(s.ready, s.running)
			for _, o := range tier.Objects {
				p.await(tier, o.Ref())
			}
		} else if tier.Spec.KubeConfig == nil {
			p.wireHealthChecks(tier)
		}
	}
	for _, r := range p.releases {
		p.dependOn(r.installed, r.Object, r.Spec.DependsOn)
	}
}

// dependOn makes a tier or a release wait for others of its kind.
func (p *proof) dependOn(at order.Event, user *render.Object, dependencies []render.Reference) {
	for _, d := range dependencies {
		d.Kind = user.Kind
		ref := d.In(user.Namespace)
		switch ready, exists := p.readyOf(ref); {
		case !exists:
			p.refer(at, user, "depends on", ref)
		case isTier(user) && p.Tier(ref).Spec.Suspend && !user.Tier.Spec.Suspend:
			name := p.Tier(ref).Name()
			p.report(finding.DanglingDependency, p.tolerated(), user,
				"depends on %q, which is suspended and so never Ready on a new cluster; resume it or drop the dependency", name).Cause = name
		// An expression replaces the wait for Ready.
		case d.ReadyExpr == "" || strings.Contains(d.ReadyExpr, "Ready"):
			p.graph.Gate(at, ready)
		}
	}
}

// readyOf returns the event at which a tier or a release is Ready.
func (p *proof) readyOf(ref render.Ref) (ready order.Event, exists bool) {
	if r := p.released[ref]; r != nil {
		return r.ready, true
	}
	s, exists := p.steps[p.Tier(ref)]
	return s.ready, exists
}

// await makes a tier's readiness wait for one object's health.
func (p *proof) await(tier *render.Tier, ref render.Ref) {
	ready := p.steps[tier].ready
	if healthy, exists := p.readyOf(ref); exists && healthy != ready {
		p.graph.Gate(ready, healthy)
	}
	for _, o := range p.objects[ref] {
		// Flux passes an object that has no Ready condition at once, unless an expression says otherwise.
		if o.operator != nil && (o.operator.Healthy == "" || hasHealthExpression(tier, o.by)) {
			p.graph.Gate(ready, o.operating)
		}
	}
}

func hasHealthExpression(tier *render.Tier, o *render.Object) bool {
	return slices.ContainsFunc(tier.Spec.HealthCheckExprs, func(e render.Reference) bool {
		return (e.Kind == o.Kind || e.Kind == "") && strings.HasPrefix(e.APIVersion, o.Group+"/") && strings.TrimSpace(e.Current) != "true"
	})
}

func (p *proof) wireHealthChecks(tier *render.Tier) {
	ready := p.steps[tier].ready
	for _, check := range tier.Spec.HealthChecks {
		ref := check.In(tier.Object.Namespace)
		if clusterWide := (render.Ref{Kind: ref.Kind, Name: ref.Name}); ref.Kind != "Secret" && len(p.objects[clusterWide]) > 0 {
			ref = clusterWide
		}
		switch {
		case len(p.objects[ref]) > 0 || p.Tier(ref) != nil:
			p.await(tier, ref)
			if found := p.objects[ref]; len(found) == 1 && found[0].tier != tier {
				p.graph.Gate(ready, found[0].event)
			}
		case leadsOn(ref):
			if tier.Failure == nil && tier.Unread == "" {
				p.refer(ready, tier.Object, "has a health check on", ref)
			}
		default:
			// It is in no manifest, so one of the tier's own charts or operators makes it.
			for _, o := range tier.Objects {
				if r := p.released[o.Ref()]; r != nil && (ref.Kind == "CustomResourceDefinition" || r.Target == ref.Namespace) {
					p.graph.Gate(ready, r.installed)
				}
				_, group, _ := strings.Cut(ref.Name, ".")
				for _, made := range p.objects[o.Ref()] {
					if made.operator != nil && ref.Kind == "CustomResourceDefinition" && made.operator.Kinds.Has(group+"/") {
						p.graph.Gate(ready, made.operating)
					}
				}
			}
		}
	}
}
