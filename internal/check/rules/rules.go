// Package rules proves that a tree converges on an empty cluster, or says why not.
//
// It lays each tier and Helm release out as events (timeline.go), records what
// every event provides (providers.go) and uses, and judges each use (verdict.go).
package rules

import (
	"fmt"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/finding"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/order"
	"coldstart/internal/check/tree"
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

	uses     []use
	findings finding.List
}

// Flux applies the rules that hold for any repository.
func Flux(t *tree.Tree) finding.List { return prove(t, false).findings }

// Stack applies those too, with no tolerance for retries, and the rules of our own stacks.
func Stack(t *tree.Tree, cilium Bootstrap) finding.List {
	p := prove(t, true)
	p.checkReleases()
	p.checkCilium(cilium)
	p.checkPlaintext()
	p.checkDefaultClass()
	return p.findings
}

func prove(t *tree.Tree, strict bool) *proof {
	p := &proof{
		Tree: t, strict: strict, steps: map[*tree.Tier]steps{}, released: map[tree.Ref]*release{},
		kinds: map[string][]provider{}, objects: map[tree.Ref][]provider{},
	}
	p.layOut()
	p.surveyAbsences()
	p.collectProviders()
	p.wire()
	p.useSources()
	p.useKinds()
	if strict {
		p.useProvisions()
	}
	p.judge()

	p.checkBuilds()
	p.checkVariables()
	p.checkOwnership()
	return p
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

func (p *proof) report(rule finding.Rule, severity finding.Severity, at tree.Placed, format string, args ...any) {
	p.reportIn(at.File, rule, severity, at, format, args...)
}

func (p *proof) reportIn(file string, rule finding.Rule, severity finding.Severity, at tree.Placed, format string, args ...any) {
	p.findings = append(p.findings, finding.Finding{
		Rule: rule, Severity: severity, Tier: at.Tier.Name(), Object: at.String(), File: file, Message: fmt.Sprintf(format, args...),
	})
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

// some joins the first few items, and counts the rest.
func some(items []string) string {
	const shown = 5
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// declare is the remedy for something that exists before Flux starts.
func declare(key string) string { return "list it under " + key + " in " + knowledge.FileName }
