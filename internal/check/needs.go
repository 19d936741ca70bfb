package check

import (
	"cmp"
	"maps"
	"slices"

	"coldstart/internal/check/order"
	"coldstart/internal/finding"
	"coldstart/internal/render"
)

// require records that user fails without an object by the time of an event.
func (p *proof) require(rule finding.Rule, at order.Event, user *render.Object, ref render.Ref) {
	if !p.exists(ref) && !render.Unresolved(ref.String()) {
		p.use(use{rule: rule, at: at, users: []*render.Object{user}, what: ref.String(), object: ref, providers: p.objects[ref]})
	}
}

// refer records that one of Flux's objects names another. Flux waits for that by itself, so only a missing one or a loop is a fault.
func (p *proof) refer(at order.Event, user *render.Object, verb string, ref render.Ref) {
	if p.exists(ref) || p.Bootstrapped(ref) {
		return
	}
	u := use{rule: finding.DanglingDependency, at: at, users: []*render.Object{user}, what: ref.String(), object: ref, verb: verb, providers: p.objects[ref]}
	if maker := p.Find(ref); maker != nil {
		u.providers = p.objects[maker.Ref()]
	}
	p.use(u)
}

// useSources records what tiers and releases read before they can start.
func (p *proof) useSources() {
	for _, tier := range p.Tiers {
		start, ref := p.steps[tier].start, tier.Source()
		// An entry whose root applies itself describes all of the bootstrap, so nothing need be assumed.
		if !p.Guessed(ref) || len(p.objects[ref]) > 0 || !p.Tiers[0].Implied || p.Known.Before.Complete {
			p.refer(start, tier.Object, "reads", ref)
		} else if !p.assumed[ref.String()] && !p.synced(ref) && !isBootstrap(p.installerOf(use{object: ref})) {
			p.assumed[ref.String()] = true
			p.report(finding.UnreadSource, finding.Unknown, tier.Object,
				"reads %s, which is in no manifest and was taken for this repository; if it is, %s", ref, declare("before.sources"))
		}
		// Whatever created a root tier also gave it its variables. Those that are missing have a rule of their own.
		for _, from := range tier.Spec.PostBuild.SubstituteFrom {
			if ref := from.In(tier.Object.Namespace); len(tier.Parents) > 0 && !from.Optional && len(p.objects[ref]) > 0 {
				p.refer(start, tier.Object, "takes variables from", ref)
			}
		}
	}
	for _, r := range p.releases {
		if r.Source.Name != "" {
			p.refer(r.installed, r.Object, "reads", r.Source)
		}
		for _, from := range r.Spec.ValuesFrom {
			if !from.Optional {
				p.useValues(r, from.In(r.Namespace), cmp.Or(from.ValuesKey, "values.yaml"))
			}
		}
	}
	for _, o := range p.OfType("source.toolkit.fluxcd.io/GitRepository") {
		for _, ref := range render.Inputs(o) {
			if len(p.objects[ref]) == 0 {
				p.refer(p.steps[o.Tier].running, o, "includes", ref)
			}
		}
	}
}

// synced reports whether the Flux Operator makes a source.
func (p *proof) synced(ref render.Ref) bool {
	return slices.ContainsFunc(p.fluxInstances(), func(spec render.Fields) bool { return spec.Text("sync", "name") == ref.Name })
}

func (p *proof) useValues(r *release, ref render.Ref, key string) {
	if p.strict() && ref.Kind == "Secret" {
		p.require(finding.SecretOrder, r.installed, r.Object, ref)
	} else {
		p.refer(r.installed, r.Object, "takes values from", ref)
	}
	holder := p.Find(ref)
	if holder == nil || p.exists(ref) || len(holder.Tier.Remotes) > 0 || render.Unresolved(key) {
		return
	}
	// An object without entries is filled by a controller, or has yet to be written.
	if keys := slices.Sorted(maps.Keys(holder.Data())); len(keys) > 0 && !slices.Contains(keys, key) {
		p.report(finding.DanglingDependency, finding.Error, r.Object,
			"takes values from the key %s of %s, which has only %s; set valuesKey, or rename the key", key, ref, finding.Some(keys)).Cause = ref.String() + key
	}
}

// useNamespaces records the Namespace that each object and each chart goes into.
func (p *proof) useNamespaces() {
	type key struct {
		at   order.Event
		name string
	}
	seen := map[key]bool{}
	require := func(at order.Event, user *render.Object, name string) {
		// In a stack each finding can be overridden alone.
		if k := (key{at, name}); p.strict() || !seen[k] {
			seen[k] = true
			p.require(finding.NamespaceOrder, at, user, namespace(name))
		}
	}
	for _, o := range p.Objects {
		switch {
		case o.Skipped():
		case p.lacksNamespace(o):
			p.report(finding.NamespaceOrder, finding.Error, o,
				"has no namespace, and Flux supplies none; set metadata.namespace, or the tier's targetNamespace").Cause = "none in " + o.Tier.Name()
		// kustomize gives a namespace to every kind that it does not know, and a cluster-scoped one ignores it.
		case o.Namespace != "" && (p.strict() || p.Scope(o) == render.Namespaced):
			require(p.stage(o), o, o.Namespace)
		}
	}
	for _, r := range p.releases {
		makesTarget := r.Spec.Install.CreateNamespace || r.read != nil && slices.Contains(r.read.Objects, namespace(r.Target))
		if r.Target != r.Namespace && r.Spec.KubeConfig == nil && !makesTarget {
			require(r.installed, r.Object, r.Target)
		}
		if storage := r.Spec.StorageNamespace; storage != "" && storage != r.Namespace && storage != r.Target && r.Spec.KubeConfig == nil {
			require(r.installed, r.Object, storage)
		}
	}
}

func namespace(name string) render.Ref { return render.Ref{Kind: "Namespace", Name: name} }

// lacksNamespace reports whether Flux would refuse an object for naming no namespace.
// What applies an entry that no Kustomization describes may well supply one.
func (p *proof) lacksNamespace(o *render.Object) bool {
	return o.Namespace == "" && (!o.Tier.Implied || p.strict()) && p.Scope(o) == render.Namespaced
}
