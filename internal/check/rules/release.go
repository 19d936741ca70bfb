package rules

import (
	"strings"

	"coldstart/internal/check/inventory"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/order"
	"coldstart/internal/check/tree"
)

// release is a HelmRelease, with what is known of its chart.
type release struct {
	*tree.Release
	// installed is when Helm has applied the chart, CRDs included, and ready when its pods are up.
	installed, ready order.Event
	// read is what its chart renders with today's values, and nil if `coldstart charts` has not recorded that.
	read *inventory.Release
	// known is nil for a chart that neither the knowledge nor an earlier record covers.
	known *knowledge.Chart
}

func (p *proof) newRelease(resolved *tree.Release) *release {
	r := &release{Release: resolved, known: p.Known.Chart(resolved.Chart, resolved.URL())}
	r.installed = p.event(r.Placed, p.steps[r.Tier].applied)
	r.ready = p.event(r.Placed, r.installed)
	switch entry, recorded := p.Inventory.Releases[r.Key()]; {
	case !recorded || entry.Chart != r.Chart:
	case entry.Inputs == r.Inputs():
		if r.read = &entry; entry.Refused == "" && !r.Partial {
			r.known = asRendered(r.known, entry.Contents)
		} else if r.known == nil && entry.Refused == "" {
			r.known = asRendered(nil, entry.Contents)
		}
	case r.known == nil && entry.Refused == "":
		// A chart seldom stops bringing a kind, so an old record is better than none.
		r.known = asRendered(nil, inventory.Contents{CRDs: entry.CRDs})
	}
	return r
}

// rendered reports whether all that the chart makes is known.
func (r *release) rendered() bool { return r.read != nil && r.read.Refused == "" && !r.Partial }

// asRendered replaces what is assumed of a chart with what it renders. It keeps what no
// template shows: the CRDs and objects that its pods make, and the CRDs that they look for.
func asRendered(assumed *knowledge.Chart, c inventory.Contents) *knowledge.Chart {
	chart := knowledge.Chart{Provides: []knowledge.Effect{effectOf(c)}, Needs: []knowledge.Effect{{Kinds: c.Needs}}}
	if assumed == nil {
		return &chart
	}
	chart.PrecedesFluxWhen, chart.Needs = assumed.PrecedesFluxWhen, append(chart.Needs, assumed.Needs...)
	for _, effect := range assumed.Provides {
		if len(effect.Objects) > 0 || len(c.CRDs) == 0 && !assumed.CRDsFolder {
			chart.Provides = append(chart.Provides, effect)
		}
	}
	return &chart
}

func effectOf(c inventory.Contents) (e knowledge.Effect) {
	for kind := range c.CRDs {
		e.Kinds = append(e.Kinds, kind)
	}
	for _, name := range c.Objects {
		var ref knowledge.Ref
		if ref.UnmarshalText([]byte(name)) == nil {
			e.Objects = append(e.Objects, ref)
		}
	}
	return e
}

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
func (r *release) brings(e knowledge.Effect) bool {
	if r.Spec.KubeConfig != nil || len(e.Kinds) > 0 && r.known.CRDsFolder && r.Spec.Install.CRDs == "Skip" {
		return false
	}
	if r.Partial {
		e.When = nil
	}
	return e.Applies(r.Values)
}
