package rules

import (
	"cmp"
	"maps"
	"slices"

	"coldstart/internal/check/build"
	"coldstart/internal/check/order"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// useSources records what tiers and releases read before they can start. Flux
// waits for these by itself, so only a missing one or a loop is a fault.
func (p *proof) useSources() {
	for _, tier := range p.Tiers {
		self, start, ref := itself(tier), p.steps[tier].start, tier.Source()
		// An entry whose root applies itself describes all of the bootstrap, so nothing need be assumed.
		if p.Guessed(ref) && len(p.objects[ref]) == 0 && p.Tiers[0].Implied && !p.Known.Before.Complete {
			if file := p.absent.installers.Making(ref); (file == nil || !file.Certain()) && !p.synced(ref) && !p.assumed[ref.String()] {
				p.report(finding.UnreadSource, finding.Unknown, self,
					"tier %q reads %s, which is in no manifest and was taken for this repository; if it is, %s", tier.Name(), ref, declare("before.sources"))
			}
			p.assumed[ref.String()] = true
		} else {
			p.useSource(start, self, ref)
		}
		// Whatever created a root tier also gave it its variables.
		if tier.Spec.PostBuild == nil || len(tier.Parents) == 0 {
			continue
		}
		for _, from := range tier.Spec.PostBuild.SubstituteFrom {
			if ref := from.In(tier.Object.Namespace); !from.Optional && !p.absent.existingObjects[ref] {
				p.retry(start, self, ref, p.objects[ref])
			}
		}
	}
	for _, r := range p.releases {
		if r.Source.Name != "" {
			p.useSource(r.installed, r.Placed, r.Source)
		}
		for _, from := range r.Spec.ValuesFrom {
			if ref := from.In(r.Namespace); !from.Optional && !p.absent.existingObjects[ref] {
				p.useValues(r, from)
			}
		}
	}
	p.each(func(o tree.Placed) {
		if o.Type() != "source.toolkit.fluxcd.io/GitRepository" {
			return
		}
		for _, include := range o.Body.Items("spec", "include") {
			if ref := (tree.Ref{Kind: o.Kind, Namespace: o.Namespace, Name: include.Text("repository", "name")}); len(p.objects[ref]) == 0 && !p.Bootstrapped(ref) {
				p.dangling(o, p.steps[o.Tier].running, "includes", ref)
			}
		}
	})
}

// synced reports whether the Flux Operator makes a source.
func (p *proof) synced(ref tree.Ref) (found bool) {
	p.each(func(o tree.Placed) {
		found = found || o.Kind == "FluxInstance" && o.Body.Text("spec", "sync", "name") == ref.Name
	})
	return found || slices.ContainsFunc(p.releases, func(r *release) bool { return r.Values.Text("instance", "sync", "name") == ref.Name })
}

func (p *proof) useValues(r *release, from tree.Reference) {
	ref, key := from.In(r.Namespace), cmp.Or(from.ValuesKey, "values.yaml")
	p.retry(r.installed, r.Placed, ref, p.objects[ref])
	// A stack's Secrets have a rule of their own.
	if len(p.objects[ref]) == 0 && (!p.strict || ref.Kind != "Secret") {
		p.dangling(r.Placed, r.installed, "takes values from", ref)
	}
	for _, holder := range p.Find(ref) {
		// An object without entries is filled by a controller, or has yet to be written.
		data := holder.Data()
		if _, has := data[key]; !has && len(data) > 0 && len(holder.Tier.Remotes) == 0 && !build.Unresolved(key) {
			p.report(finding.DanglingDependency, finding.Error, r.Placed, "%s takes values from the key %s of %s, which has only %s; set valuesKey, or rename the key",
				describe(r.Placed), key, ref, finding.Some(slices.Sorted(maps.Keys(data)))).Cause = ref.String() + key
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
		p.dangling(user, at, "reads", ref)
	default:
		p.retry(at, user, ref, providers)
	}
}

// retry records a use that may come late, as long as it comes.
func (p *proof) retry(at order.Event, user tree.Placed, ref tree.Ref, providers []provider) {
	if len(providers) > 0 {
		p.use(use{rule: finding.DependencyCycle, at: at, users: []tree.Placed{user}, what: ref.String(), object: ref, providers: providers, patient: true})
	}
}
