package check

import (
	"fmt"
	"maps"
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
	// by is the manifest that brings it, and nil for a remote base or another repository.
	by  *render.Object
	url string
	// release is set when a chart brings it.
	release *release
	// operator is set when by is an object that makes a controller add CRDs, which it has done at operating.
	operator  *render.Operator
	operating order.Event
}

func (v provider) String() string {
	switch {
	case v.release != nil:
		return fmt.Sprintf("the chart of %s", v.by.ID)
	case v.operator != nil && v.event == v.operating:
		return fmt.Sprintf("the running operator of %s", v.by.ID)
	}
	return v.name()
}

// name is the manifest or URL that would have to move.
func (v provider) name() string {
	if v.by != nil {
		return v.by.String()
	}
	return v.url
}

func (p *proof) provide(v provider, kinds render.Kinds, objects []render.Ref) {
	for _, pattern := range kinds {
		p.kinds[pattern] = append(p.kinds[pattern], v)
	}
	for _, ref := range objects {
		p.objects[ref] = append(p.objects[ref], v)
	}
}

func (p *proof) collectProviders() {
	for _, o := range p.Objects {
		v := provider{event: p.stage(o), tier: o.Tier, by: o}
		if o.IsCRD() {
			p.provide(v, render.Kinds{o.Defines()}, nil)
		}
		for i, operator := range p.Known.Operators {
			if operator.Kind != o.Type() {
				continue
			}
			p.provide(v, nil, madeFor(operator, o))
			if len(operator.Kinds) > 0 {
				v.operator, v.operating = &p.Known.Operators[i], p.event(o, v.event)
				running := v
				running.event = v.operating
				p.provide(running, operator.Kinds, nil)
			}
		}
		p.provide(v, nil, []render.Ref{o.Ref()})
	}
	for _, r := range p.releases {
		v := r.provider()
		if r.Spec.Install.CreateNamespace && r.Spec.KubeConfig == nil {
			p.provide(v, nil, []render.Ref{namespace(r.Target)})
		}
		for _, effect := range r.known.Provides {
			if r.brings(effect) {
				p.provide(v, effect.Kinds, effect.Objects)
			}
		}
	}
	for _, tier := range p.Tiers {
		for _, url := range tier.RemoteBases() {
			v := provider{event: p.steps[tier].definitions, tier: tier, url: url}
			if contents, recorded := p.Inventory.Remotes[url]; recorded {
				p.provide(v, slices.Collect(maps.Keys(contents.CRDs)), contents.Objects)
				// The kustomization that includes them may move them to another namespace.
				p.intended.Objects = append(p.intended.Objects, contents.Objects...)
			} else if remote := p.Known.Remote(url); remote != nil {
				p.provide(v, remote.Kinds, remote.Objects)
			}
		}
	}
}

var field = regexp.MustCompile(`\{[^}]+\}`)

// madeFor lists the Secrets and ConfigMaps that an operator makes for an object.
func madeFor(operator render.Operator, o *render.Object) []render.Ref {
	var refs []render.Ref
	for kind, templates := range map[string][]string{"Secret": operator.Secrets, "ConfigMap": operator.ConfigMaps} {
		for _, template := range templates {
			name := field.ReplaceAllStringFunc(template, func(f string) string {
				return o.Body.Text(strings.Split(f[1:len(f)-1], ".")...)
			})
			refs = append(refs, render.Ref{Kind: kind, Namespace: o.Namespace, Name: name})
		}
	}
	return refs
}

// served lists the versions of a kind that v serves, and is empty when they cannot be seen.
func (p *proof) served(v provider, kind string) []string {
	switch {
	case v.release != nil && v.release.rendered():
		return strings.Fields(v.release.read.CRDs[kind])
	case v.by != nil && v.by.IsCRD():
		return render.Served(v.by)
	default:
		return strings.Fields(p.Inventory.Remotes[v.url].CRDs[kind])
	}
}

// release is a HelmRelease, with what is known of its chart.
type release struct {
	*render.Release
	// installed is when Helm has applied the chart, CRDs included, and ready when its pods are up.
	installed, ready order.Event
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
	return r
}

// learn replaces what is assumed of a chart with what it renders. It keeps what no
// template shows: the CRDs and objects that its pods make, and the CRDs that they look for.
func (r *release) learn(c render.Contents) {
	made := slices.DeleteFunc(slices.Clone(r.known.Provides), func(e render.Effect) bool {
		return len(e.Objects) == 0 && (len(c.CRDs) > 0 || r.known.CRDsFolder)
	})
	r.known.Provides = append(made, render.Effect{Kinds: slices.Collect(maps.Keys(c.CRDs)), Objects: c.Objects})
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

func (r *release) provider() provider {
	return provider{event: r.installed, tier: r.Tier, by: r.Object, release: r}
}
