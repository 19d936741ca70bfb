package rules

import (
	"fmt"
	"regexp"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/inventory"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/order"
	"coldstart/internal/check/tree"
)

// provider is an event after which a kind or an object exists.
type provider struct {
	event order.Event
	tier  *tree.Tier
	// by is the manifest that brings it, and nil for a remote base or another repository.
	by  *build.Object
	url string
	// release is set when a chart brings it.
	release *release
	// operator is set when by is an object that makes a controller add CRDs, which it has done at operating.
	operator  *knowledge.Operator
	operating order.Event
}

func (v provider) String() string {
	switch {
	case v.release != nil:
		return fmt.Sprintf("the chart of %s", v.by.ID)
	case v.operator != nil && v.event == v.operating:
		return fmt.Sprintf("the running operator of %s", v.by.ID)
	case v.by != nil:
		return v.by.String()
	default:
		return v.url
	}
}

// name is the manifest or URL that would have to move.
func (v provider) name() string {
	if v.by != nil {
		return v.by.String()
	}
	return v.url
}

func (p *proof) provide(v provider, kinds knowledge.Kinds, objects []tree.Ref) {
	for _, pattern := range kinds {
		p.kinds[pattern] = append(p.kinds[pattern], v)
	}
	for _, ref := range objects {
		p.objects[ref] = append(p.objects[ref], v)
	}
}

func (p *proof) collectProviders() {
	p.each(func(o tree.Placed) {
		v := provider{event: p.stage(o), tier: o.Tier, by: o.Object}
		if o.IsCRD() {
			p.provide(v, knowledge.Kinds{o.Defines()}, nil)
		}
		for i, operator := range p.Known.Operators {
			if operator.Kind != o.Type() {
				continue
			}
			p.provide(v, nil, madeFor(operator, o.Object))
			if len(operator.Kinds) > 0 {
				v.operator, v.operating = &p.Known.Operators[i], p.event(o, v.event)
				running := v
				running.event = v.operating
				p.provide(running, operator.Kinds, nil)
			}
		}
		p.provide(v, nil, []tree.Ref{refOf(o.Object)})
	})
	for _, r := range p.releases {
		v := provider{event: r.installed, tier: r.Tier, by: r.Object, release: r}
		if r.Spec.Install.CreateNamespace && r.Spec.KubeConfig == nil {
			p.provide(v, nil, []tree.Ref{{Kind: "Namespace", Name: r.Target}})
		}
		if r.known == nil {
			continue
		}
		for _, effect := range r.known.Provides {
			if r.brings(effect) {
				p.provide(v, effect.Kinds, effect.Objects)
			}
		}
	}
	for _, tier := range p.Tiers {
		for _, url := range remoteBases(tier) {
			v := provider{event: p.steps[tier].definitions, tier: tier, url: url}
			if contents, recorded := p.Inventory.Remotes[url]; recorded {
				effect := effectOf(contents.Contents)
				p.provide(v, effect.Kinds, effect.Objects)
				for _, ref := range effect.Objects {
					// The kustomization that includes it may move it to another namespace.
					p.absent.intendedObjects[tree.Ref{Kind: ref.Kind, Name: ref.Name}] = true
				}
			} else if remote := p.Known.Remote(url); remote != nil {
				p.provide(v, remote.Kinds, remote.Objects)
			}
		}
	}
}

// remoteBases lists the URLs of the manifests that a tier applies unseen.
func remoteBases(tier *tree.Tier) []string {
	var urls []string
	if tier.SourceURL != "" {
		urls = append(urls, tier.SourceURL)
	}
	for _, remote := range tier.Remotes {
		if remote.Base {
			urls = append(urls, remote.URL)
		}
	}
	return urls
}

var field = regexp.MustCompile(`\{[^}]+\}`)

// madeFor lists the Secrets and ConfigMaps that an operator makes for an object.
func madeFor(operator knowledge.Operator, o *build.Object) []tree.Ref {
	var refs []tree.Ref
	for kind, templates := range map[string][]string{"Secret": operator.Secrets, "ConfigMap": operator.ConfigMaps} {
		for _, template := range templates {
			name := field.ReplaceAllStringFunc(template, func(f string) string {
				return o.Body.Text(strings.Split(f[1:len(f)-1], ".")...)
			})
			refs = append(refs, tree.Ref{Kind: kind, Namespace: o.Namespace, Name: name})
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
		return inventory.Served(v.by)
	default:
		return strings.Fields(p.Inventory.Remotes[v.url].CRDs[kind])
	}
}

// providersOf lists what brings the CRD of a kind.
func (p *proof) providersOf(group, kind string) []provider {
	var found []provider
	for _, pattern := range knowledge.Patterns(group, kind) {
		for _, v := range p.kinds[pattern] {
			// An operator's own kind must exist before it can run.
			if v.operator == nil || v.operator.Kind != group+"/"+kind {
				found = append(found, v)
			}
		}
	}
	return found
}
