// Package check proves offline that a Flux repository converges on an empty cluster, or says why not.
//
// It lays each tier and Helm release out as events (timeline.go), records what every event provides
// (providers.go) and uses (needs.go, kinds.go), and judges each use (verdict.go). unseen.go has the rule
// for what no manifest provides. The other files each hold rules about one subject.
package check

import (
	"bytes"
	"fmt"
	"path"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/check/order"
	"coldstart/internal/finding"
	"coldstart/internal/render"
	"coldstart/internal/settings"
)

// Flux checks the repository at root, starting from the folder that Flux was bootstrapped with.
// The error is for a check that could not run at all.
func Flux(root, entry string) (finding.List, error) {
	t, err := render.Entry(root, entry)
	if err != nil {
		return nil, err
	}
	return prove(t, nil).result(), nil
}

type proof struct {
	*render.Tree
	// stack is nil for a repository that is not one of our stacks.
	stack *settings.Settings

	graph order.Graph
	// subjects holds the tier or object that each event belongs to.
	subjects []*render.Object
	steps    map[*render.Tier]steps
	releases []*release
	released map[render.Ref]*release

	// kinds and objects hold what provides each.
	kinds   map[string][]provider
	objects map[render.Ref][]provider
	unapplied

	uses     []use
	findings finding.List
}

// prove applies the rules that hold for any repository.
func prove(t *render.Tree, stack *settings.Settings) *proof {
	p := &proof{
		Tree: t, stack: stack, steps: map[*render.Tier]steps{}, released: map[render.Ref]*release{},
		kinds: map[string][]provider{}, objects: map[render.Ref][]provider{},
	}
	p.layOut()
	p.collectUnapplied()
	p.collectProviders()
	p.wire()
	p.useSources()
	p.useKinds()
	p.useNamespaces()
	if p.strict() {
		p.useProvisions()
	}
	p.judge()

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

// strict reports whether the tree is held to more than converging in the end.
func (p *proof) strict() bool { return p.stack != nil }

// tolerated is the severity of a fault that Flux gets past by retrying.
func (p *proof) tolerated() finding.Severity {
	if p.strict() {
		return finding.Error
	}
	return finding.Warning
}

// report adds a finding about an object, whose name starts the message. It returns
// the finding, so that the caller can name its cause or another file.
func (p *proof) report(rule finding.Rule, severity finding.Severity, o *render.Object, format string, args ...any) *finding.Finding {
	subject := o.String()
	if isTier(o) {
		subject = fmt.Sprintf("tier %q", o.Tier.Name())
	} else if o.Tier != nil {
		subject += fmt.Sprintf(" in tier %q", o.Tier.Name())
	}
	f := p.add(finding.Finding{Rule: rule, Severity: severity, Object: o.String(), File: o.File, Message: subject + " " + fmt.Sprintf(format, args...)})
	if o.Tier != nil {
		f.Tier = o.Tier.Name()
	}
	return f
}

// reportSetting adds a finding about the setting that must change.
func (p *proof) reportSetting(rule finding.Rule, severity finding.Severity, key, format string, args ...any) {
	p.add(finding.Finding{Rule: rule, Severity: severity, Object: key, File: settings.FileName(p.stack.Stack), Message: key + ": " + fmt.Sprintf(format, args...)})
}

func (p *proof) add(f finding.Finding) *finding.Finding {
	p.findings = append(p.findings, f)
	return &p.findings[len(p.findings)-1]
}

// isTier reports whether o stands for its tier as a whole.
func isTier(o *render.Object) bool { return o.Tier != nil && o.ID == o.Tier.Object.ID }

// declare is the remedy for something that exists before Flux starts.
func declare(key string) string { return "list it under " + key + " in " + render.KnowledgeFile }

// result returns the findings in order, each error with the number of tiers that wait for its tier.
func (p *proof) result() finding.List {
	failing, blocks := map[string]bool{}, map[string]int{}
	for _, f := range p.findings.Of(finding.Error) {
		failing[f.Tier] = true
	}
	for _, tier := range p.Tiers {
		for i := 0; i < len(p.Tiers) && failing[tier.Name()]; i++ {
			if p.graph.Ordered(p.steps[p.Tiers[i]].start, p.steps[tier].applied) {
				blocks[tier.Name()]++
			}
		}
	}
	for i, f := range p.findings {
		if f.Severity == finding.Error {
			p.findings[i].Blocks = blocks[f.Tier]
		}
	}
	p.locate()
	return p.findings.Sorted()
}

// locate gives each finding the line on which its object is written. kustomize
// keeps no lines, so the few files that have findings are read again.
func (p *proof) locate() {
	files := map[string][]manifest{}
	for i, f := range p.findings {
		if f.Line > 0 || f.Object == "" {
			continue
		}
		if _, read := files[f.File]; !read {
			files[f.File] = manifestsIn(p.Repo, f.File)
		}
		kind, _, _ := strings.Cut(f.Object, "/")
		for _, m := range files[f.File] {
			// A prefix or a variable may have changed the name, so the first of its kind is the fallback.
			if m.Kind.Value == kind && m.Metadata.Name != "" && (m.Metadata.Name == path.Base(f.Object) || p.findings[i].Line == 0) {
				p.findings[i].Line = m.Kind.Line
			}
		}
	}
}

type manifest struct {
	Kind     yaml.Node
	Metadata struct{ Name string }
}

func manifestsIn(repo *render.Source, file string) (all []manifest) {
	data, _ := repo.ReadFile(file) // A finding in an unreadable file has no line.
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var m manifest
		if decoder.Decode(&m) != nil {
			return all
		}
		all = append(all, m)
	}
}
