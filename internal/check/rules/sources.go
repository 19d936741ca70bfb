package rules

import (
	"coldstart/internal/check/finding"
	"coldstart/internal/check/order"
	"coldstart/internal/check/tree"
)

// useSources records what tiers and releases read before they can start. Flux
// waits for these by itself, so only a missing one or a loop is a fault.
func (p *proof) useSources() {
	assumed := map[tree.Ref]bool{}
	for _, tier := range p.Tiers {
		self, start, ref := itself(tier), p.steps[tier].start, tier.Source()
		// An entry whose root applies itself describes all of the bootstrap, so nothing need be assumed.
		if p.Guessed(ref) && len(p.objects[ref]) == 0 && p.Tiers[0].Implied && !p.Known.Before.Complete {
			if !assumed[ref] {
				p.report(finding.UnreadSource, finding.Unknown, self,
					"tier %q reads %s, which is in no manifest and was taken for this repository; if it is, %s", tier.Name(), ref, declare("before.sources"))
			}
			assumed[ref] = true
		} else {
			p.useSource(start, self, ref)
		}
		// Whatever created a root tier also gave it its variables.
		if tier.Spec.PostBuild == nil || len(tier.Parents) == 0 {
			continue
		}
		for _, from := range tier.Spec.PostBuild.SubstituteFrom {
			if ref := from.In(tier.Object.Namespace); !from.Optional && !p.absent.existingObjects[ref] {
				p.retry(start, self, ref.String(), p.objects[ref])
			}
		}
	}
	for _, r := range p.releases {
		if r.source.Name != "" {
			p.useSource(r.installed, r.Placed, r.source)
		}
		for _, from := range r.spec.ValuesFrom {
			if ref := from.In(r.Namespace); !from.Optional && !p.absent.existingObjects[ref] {
				p.retry(r.installed, r.Placed, ref.String(), p.objects[ref])
				if p.strict && ref.Kind == "ConfigMap" && len(p.objects[ref]) == 0 {
					p.dangling(r.Placed, "takes values from", ref)
				}
			}
		}
	}
}

func (p *proof) useSource(at order.Event, user tree.Placed, ref tree.Ref) {
	providers := p.objects[ref]
	if generator, ok := p.Generator(ref); ok {
		providers = p.objects[refOf(generator.Object)]
	}
	switch {
	case p.Bootstrapped(ref) || p.absent.existingObjects[ref]:
	case len(providers) == 0:
		p.dangling(user, "reads", ref)
	default:
		p.retry(at, user, ref.String(), providers)
	}
}

// retry records a use that may come late, as long as it comes.
func (p *proof) retry(at order.Event, user tree.Placed, what string, providers []provider) {
	if len(providers) > 0 {
		p.use(use{rule: finding.DependencyCycle, at: at, users: []tree.Placed{user}, what: what, providers: providers, patient: true})
	}
}
