// Package draw shows the order in which a cluster comes up, as text or Mermaid.
package draw

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
	"coldstart/internal/settings"
)

// Step is one thing that happens, after others.
type Step struct {
	Name, Note string
	After      []*Step
	// Tier tells what Flux does from what the program does.
	Tier bool
}

// Graph is a list of steps.
type Graph []*Step

// Bootstrap returns the program's own steps, ending with Flux.
func Bootstrap(s *settings.Settings) Graph {
	var g Graph
	add := func(name, note string, after ...*Step) *Step {
		g = append(g, &Step{Name: name, Note: note, After: after})
		return g[len(g)-1]
	}
	preflight := add("preflight", "")
	var machines []*Step
	if vms := len(s.VMs()); vms > 0 {
		machines = append(machines, add("VMs", finding.Count(vms, "node"), add("image", "", preflight)))
	}
	if existing := len(s.Nodes()) - len(s.VMs()); existing > 0 {
		machines = append(machines, add("existing machines", finding.Count(existing, "node"), preflight))
	}
	baseline := add("node baseline", "", machines...)
	last := add("k3s "+s.Servers[0].Name, "founds the cluster", baseline)
	for _, server := range s.Servers[1:] {
		last = add("k3s "+server.Name, "joins etcd", last)
	}
	vip := add("VIP answers", s.Network.VIP.String(), add("kube-vip", "", last))
	var verifyAfter []*Step
	if len(s.Workers) > 0 {
		verifyAfter = append(verifyAfter, add("k3s workers", finding.Count(len(s.Workers), "node")+", in parallel", vip))
	}
	cilium := add("Cilium", s.Versions.Cilium, add("Gateway API CRDs", s.Versions.GatewayAPI, vip))
	add("Flux", s.Versions.Flux, add("verify", "", append(verifyAfter, cilium)...))
	return g
}

// With returns the graph followed by a tree's tiers.
func (g Graph) With(t *tree.Tree) Graph {
	roots := g[max(len(g)-1, 0):]
	steps := map[*tree.Tier]*Step{}
	for _, tier := range t.Tiers {
		var notes []string
		if !tier.Spec.Wait && len(tier.Spec.HealthChecks) == 0 {
			notes = append(notes, "does not wait")
		}
		if !tier.Spec.Prune {
			notes = append(notes, "never pruned")
		}
		steps[tier] = &Step{Name: tier.Name(), Note: strings.Join(notes, ", "), Tier: true}
	}
	out := slices.Clone(g)
	for _, tier := range t.Tiers {
		step := steps[tier]
		for _, dep := range slices.Concat(tier.Parents, t.DependsOn(tier)) {
			if !slices.Contains(step.After, steps[dep]) {
				step.After = append(step.After, steps[dep])
			}
		}
		if len(step.After) == 0 {
			step.After = roots
		}
		out = append(out, step)
	}
	return out
}

// levels gives each step the length of the longest chain that ends with it. An edge that closes a cycle is not counted.
func (g Graph) levels() (level map[*Step]int, previous map[*Step]*Step) {
	level, previous = map[*Step]int{}, map[*Step]*Step{}
	seen := map[*Step]bool{}
	var visit func(*Step)
	visit = func(s *Step) {
		if seen[s] {
			return
		}
		seen[s] = true
		longest := 0
		for _, before := range s.After {
			if visit(before); level[before] > longest {
				longest, previous[s] = level[before], before
			}
		}
		level[s] = longest + 1
	}
	for _, s := range g {
		visit(s)
	}
	return level, previous
}

// WriteText prints a line for each step, earliest first. Steps with one number can run together.
func (g Graph) WriteText(w io.Writer) error {
	level, previous := g.levels()
	g = slices.SortedStableFunc(slices.Values(g), func(a, b *Step) int { return level[a] - level[b] })
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, s := range g {
		var after []string
		for _, before := range s.After {
			after = append(after, before.label())
		}
		var details []string
		if s.Tier && len(after) > 0 || len(after) > 1 {
			details = append(details, "after "+strings.Join(after, ", "))
		}
		if s.Note != "" {
			details = append(details, "("+s.Note+")")
		}
		fmt.Fprintf(table, "%2d\t%s\t%s\n", level[s], s.label(), strings.Join(details, " "))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	var out strings.Builder
	for line := range strings.Lines(b.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	var chain []string
	for s := g[len(g)-1]; s != nil && s.Tier; s = previous[s] {
		chain = append(chain, s.label())
	}
	slices.Reverse(chain)
	_, err := fmt.Fprintf(w, "%s\nLongest chain of tiers: %s\n", &out, strings.Join(chain, " → "))
	return err
}

func (s *Step) label() string { return finding.OneLine(s.Name) }

// WriteMermaid prints a flowchart in which tiers are rounded.
func (g Graph) WriteMermaid(w io.Writer) error {
	escape := strings.NewReplacer("#", "#35;", `"`, "#quot;", "<", "#lt;", ">", "#gt;", "&", "#amp;", "`", "#96;")
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	ids := map[*Step]int{}
	for i, s := range g {
		ids[s] = i
		shape := "  n%d[\"%s\"]\n"
		if s.Tier {
			shape = "  n%d([\"%s\"])\n"
		}
		fmt.Fprintf(&b, shape, i, escape.Replace(s.label()))
	}
	for i, s := range g {
		for _, before := range s.After {
			fmt.Fprintf(&b, "  n%d --> n%d\n", ids[before], i)
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}
