package check

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/check/order"
	"coldstart/internal/render"
)

// provider is an event after which a kind or an object exists.
type provider struct {
	event order.Event
	tier  *render.Tier
	// name is the manifest or URL that would have to move, and through says how that provides, unless it does so itself.
	name, through string
	// by is that manifest, and nil for a remote base or another repository. release is set when its chart provides.
	by      *render.Object
	release *release
	// operator is set when by is an object that makes a controller add CRDs, which it has done at operating.
	operator  *render.Operator
	operating order.Event
	// served holds the versions of each kind, where they can be seen.
	served map[string]string
}

func (v provider) String() string { return v.through + v.name }

func (p *proof) provide(v provider, e render.Effect) {
	for _, pattern := range e.Kinds {
		p.kinds[pattern] = append(p.kinds[pattern], v)
	}
	for _, ref := range e.Objects {
		p.objects[ref] = append(p.objects[ref], v)
		// A cluster-scoped object's Secret lives wherever its controller does.
		if anywhere := (render.Ref{Kind: "Secret", Name: ref.Name}); ref.Kind == "Secret" && ref != anywhere {
			p.objects[anywhere] = append(p.objects[anywhere], v)
		}
	}
}

func (p *proof) collectProviders() {
	for _, o := range p.Objects {
		v := provider{event: p.stage(o), tier: o.Tier, name: o.String(), by: o}
		if o.IsCRD() {
			v.served = map[string]string{o.Defines(): strings.Join(render.Served(o), " ")}
		}
		if operator := p.operatorOf(o); len(operator.Kinds) > 0 {
			v.operator, v.operating = &operator, p.event(o, v.event)
			running := v
			running.event, running.through = v.operating, "the running operator of "
			p.provide(running, render.Effect{Kinds: operator.Kinds})
		}
		p.provide(v, p.effectOf(o))
	}
	for _, r := range p.releases {
		if r.Spec.Install.CreateNamespace && r.Spec.KubeConfig == nil {
			p.provide(r.chart, render.Effect{Objects: []render.Ref{namespace(r.Target)}})
		}
		for _, effect := range r.known.Provides {
			if r.brings(effect) {
				p.provide(r.chart, effect)
			}
		}
	}
	for _, tier := range p.Tiers {
		for _, url := range tier.RemoteBases() {
			contents, recorded := p.Inventory.Remotes[url]
			v := provider{event: p.steps[tier].definitions, tier: tier, name: url, served: contents.CRDs}
			p.provide(v, contents.Effect())
			// The kustomization that includes them may move them to another namespace.
			p.intended.Objects = append(p.intended.Objects, contents.Objects...)
			if remote := p.Known.Remote(url); remote != nil && !recorded {
				p.provide(v, render.Effect{Kinds: remote.Kinds, Objects: remote.Objects})
			}
		}
	}
}

// operatorOf returns all that is known of the controller of an object, which may be nothing.
func (p *proof) operatorOf(o *render.Object) render.Operator {
	all := render.Operator{Kind: o.Type()}
	for _, known := range p.Known.Operators {
		if known.Kind == all.Kind {
			all.Kinds, all.Healthy = append(all.Kinds, known.Kinds...), cmp.Or(all.Healthy, known.Healthy)
			all.Secrets, all.ConfigMaps = append(all.Secrets, known.Secrets...), append(all.ConfigMaps, known.ConfigMaps...)
		}
	}
	return all
}

// effectOf is what exists once an object does: itself, the kind that it defines, and the Secrets and ConfigMaps that its operator makes.
func (p *proof) effectOf(o *render.Object) render.Effect {
	e, operator := render.Effect{Objects: []render.Ref{o.Ref()}}, p.operatorOf(o)
	if o.IsCRD() {
		e.Kinds = render.Kinds{o.Defines()}
	}
	for kind, templates := range map[string][]string{"Secret": operator.Secrets, "ConfigMap": operator.ConfigMaps} {
		for _, template := range templates {
			name := field.ReplaceAllStringFunc(template, func(f string) string { return o.Body.Text(strings.Split(f[1:len(f)-1], ".")...) })
			e.Objects = append(e.Objects, render.Ref{Kind: kind, Namespace: o.Namespace, Name: name})
		}
	}
	return e
}

var field = regexp.MustCompile(`\{[^}]+\}`)

// release is a HelmRelease, with what is known of its chart.
type release struct {
	*render.Release
	// installed is when Helm has applied the chart, CRDs included, and ready when its pods are up.
	installed, ready order.Event
	chart            provider
	// read is what its chart renders with today's values, and nil if `coldstart charts` has not recorded that.
	read *render.ChartRecord
	// known is what its chart brings and needs. covered is false if neither the knowledge nor a record says.
	known   render.KnownChart
	covered bool
}

func (p *proof) newRelease(resolved *render.Release) *release {
	r := &release{Release: resolved}
	r.known, r.covered = p.Known.Chart(r.Chart, r.URL)
	r.installed = p.event(r.Object, p.steps[r.Tier].applied)
	r.ready = p.event(r.Object, r.installed)
	switch entry, recorded := p.Inventory.Releases[r.Key()]; {
	case !recorded || entry.Chart != r.Chart:
	case entry.Inputs == r.Inputs():
		if r.read = &entry; entry.Refused == "" && (!r.Partial || !r.covered) {
			r.learn(entry.Contents)
		}
	case !r.covered && entry.Refused == "":
		// A chart seldom stops bringing a kind, so an old record is better than none.
		r.learn(render.Contents{CRDs: entry.CRDs})
	}
	r.chart = provider{event: r.installed, tier: r.Tier, name: r.String(), through: "the chart of ", by: r.Object, release: r}
	if r.rendered() {
		r.chart.served = r.read.CRDs
	}
	return r
}

// learn replaces what is assumed of a chart with what it renders. It keeps what no
// template shows: the CRDs and objects that its pods make, and the CRDs that they look for.
func (r *release) learn(c render.Contents) {
	r.known.Provides = slices.DeleteFunc(slices.Clone(r.known.Provides), func(e render.Effect) bool {
		return len(e.Objects) == 0 && (len(c.CRDs) > 0 || r.known.CRDsFolder)
	})
	r.known.Provides = append(r.known.Provides, c.Effect())
	r.known.Needs = append(slices.Clip(r.known.Needs), render.Effect{Kinds: c.Needs})
	r.known.CRDsFolder, r.covered = false, true
}

// rendered reports whether all that the chart makes is known.
func (r *release) rendered() bool { return r.read != nil && r.read.Refused == "" && !r.Partial }

// precedesFlux returns the value which shows that the chart was installed before Flux, or "".
func (r *release) precedesFlux() string {
	for _, key := range r.known.PrecedesFluxWhen {
		if r.Values.On(strings.Split(key, ".")...) {
			return key
		}
	}
	return ""
}

// brings reports whether the release has an effect of its chart. Values that
// cannot be read get the benefit of the doubt.
func (r *release) brings(e render.Effect) bool {
	if r.Spec.KubeConfig != nil || len(e.Kinds) > 0 && r.known.CRDsFolder && r.Spec.Install.CRDs == "Skip" {
		return false
	}
	if r.Partial {
		e.When = nil
	}
	return e.Applies(r.Values)
}
