// Package rules proves that a tree converges on an empty cluster, or says why not.
//
// It lays each tier and Helm release out as events (timeline.go), records what
// every event provides (providers.go) and uses, and judges each use (verdict.go).
package rules

import (
	"fmt"
	"net/netip"

	"coldstart/internal/check/build"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/order"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

type proof struct {
	*tree.Tree
	// strict holds one of our stacks to more than converging in the end.
	strict bool

	graph order.Graph
	// subjects names the tier or object that each event belongs to.
	subjects []subject
	steps    map[*tree.Tier]steps
	releases []*release
	released map[tree.Ref]*release

	kinds   map[string][]provider
	objects map[tree.Ref][]provider
	absent  absences

	// scopes says of a kind whether it is namespaced.
	scopes map[string]bool

	uses       []use
	references []reference
	assumed    map[string]bool
	findings   finding.List
}

// Site is what a stack's settings say of the world around its manifests.
type Site struct {
	Cilium Bootstrap
	// Subnet is the nodes', and Services the range of cluster addresses.
	Subnet, Services netip.Prefix
	Taken            []Address
	Nodes            int
	// ProductionACME says that the stack is meant to use Let's Encrypt's production service.
	ProductionACME bool
}

// Address is one that the cluster depends on.
type Address struct {
	// Key is its setting.
	Key          string
	Addr         netip.Addr
	MayBeService bool
}

func (a Address) String() string { return fmt.Sprintf("%s (%s)", a.Addr, a.Key) }

// Flux applies the rules that hold for any repository.
func Flux(t *tree.Tree) finding.List { return prove(t, false).ranked() }

// Stack applies those too, with no tolerance for retries, and guards our own stacks against known outages.
func Stack(t *tree.Tree, site Site) finding.List {
	p := prove(t, true)
	p.checkReleases()
	p.checkTimeouts()
	p.checkCilium(site)
	p.checkAddresses(site)
	p.checkWebhooks()
	p.checkHostAccess()
	p.checkImporters()
	p.checkDiscovery()
	p.checkQuota(site)
	p.checkDrains(site.Nodes)
	p.checkPlaintext()
	p.checkDefaultClass()
	return p.ranked()
}

func prove(t *tree.Tree, strict bool) *proof {
	p := &proof{
		Tree: t, strict: strict, steps: map[*tree.Tier]steps{}, released: map[tree.Ref]*release{},
		kinds: map[string][]provider{}, objects: map[tree.Ref][]provider{}, scopes: map[string]bool{}, assumed: map[string]bool{},
	}
	p.layOut()
	p.collectScopes()
	p.collectAbsences()
	p.collectProviders()
	p.wire()
	p.useSources()
	p.useKinds()
	p.useNamespaces()
	if strict {
		p.useProvisions()
	}
	p.judge()

	p.checkReferences()
	p.checkBlocked()
	p.checkBuilds()
	p.checkVariables()
	p.checkOwnership()
	p.checkHealth()
	p.checkCharts()
	p.checkSchemas()
	p.checkBackends()
	return p
}

// ranked returns the findings, each error with the number of tiers that wait for its tier.
func (p *proof) ranked() finding.List {
	blocks := map[string]int{}
	for _, f := range p.findings.Of(finding.Error) {
		blocks[f.Tier] = 0
	}
	for _, tier := range p.Tiers {
		if _, failing := blocks[tier.Name()]; !failing {
			continue
		}
		for _, other := range p.Tiers {
			if p.graph.Ordered(p.steps[other].start, p.steps[tier].applied) {
				blocks[tier.Name()]++
			}
		}
	}
	for i, f := range p.findings {
		if f.Severity == finding.Error {
			p.findings[i].Blocks = blocks[f.Tier]
		}
	}
	return p.findings
}

// each visits every object of every tier.
func (p *proof) each(visit func(tree.Placed)) {
	for _, tier := range p.Tiers {
		for _, o := range tier.Objects {
			visit(tree.Placed{Object: o, Tier: tier})
		}
	}
}

// itself is a tier's Kustomization, for findings about the tier as a whole.
func itself(tier *tree.Tier) tree.Placed { return tree.Placed{Object: tier.Object, Tier: tier} }

// report adds a finding, and returns it so that the caller can name its cause.
func (p *proof) report(rule finding.Rule, severity finding.Severity, at tree.Placed, format string, args ...any) *finding.Finding {
	return p.reportIn(at.File, rule, severity, at, format, args...)
}

func (p *proof) reportIn(file string, rule finding.Rule, severity finding.Severity, at tree.Placed, format string, args ...any) *finding.Finding {
	p.findings = append(p.findings, finding.Finding{
		Rule: rule, Severity: severity, Tier: at.Tier.Name(), Object: at.String(), File: file, Message: fmt.Sprintf(format, args...),
	})
	return &p.findings[len(p.findings)-1]
}

// tolerated is the severity of a fault that Flux gets past by retrying.
func (p *proof) tolerated() finding.Severity {
	if p.strict {
		return finding.Error
	}
	return finding.Warning
}

// describe names an object as the subject of a sentence.
func describe(at tree.Placed) string {
	if at.Object == at.Tier.Object {
		return fmt.Sprintf("tier %q", at.Tier.Name())
	}
	return fmt.Sprintf("%s in tier %q", at.ID, at.Tier.Name())
}

func refOf(o *build.Object) tree.Ref { return knowledge.RefTo(o.ID) }

// declare is the remedy for something that exists before Flux starts.
func declare(key string) string { return "list it under " + key + " in " + knowledge.FileName }
