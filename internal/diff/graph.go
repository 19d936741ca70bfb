package diff

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"coldstart/internal/finding"
	"coldstart/internal/render"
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

// bootstrap returns the program's own steps, ending with Flux.
func bootstrap(s *settings.Settings) (g Graph) {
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

// NewGraph returns a tree's tiers, after the program's steps if there is a stack.
func NewGraph(s *settings.Settings, t *render.Tree) (g Graph) {
	var roots []*Step
	if s != nil {
		g = bootstrap(s)
		roots = []*Step{g[len(g)-1]}
	}
	steps := map[*render.Tier]*Step{}
	for _, tier := range t.Tiers {
		var notes []string
		if !tier.Spec.Wait && len(tier.Spec.HealthChecks) == 0 {
			notes = append(notes, "does not wait")
		}
		if !tier.Spec.Prune {
			notes = append(notes, "never pruned")
		}
		steps[tier] = &Step{Name: finding.OneLine(tier.Name()), Note: strings.Join(notes, ", "), Tier: true}
	}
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
		g = append(g, step)
	}
	return g
}

// levels gives each step the length of the longest chain that ends with it. An edge that closes a cycle is not counted.
func (g Graph) levels() (level map[*Step]int, previous map[*Step]*Step) {
	level, previous = map[*Step]int{}, map[*Step]*Step{}
	var visit func(steps ...*Step) (deepest *Step)
	visit = func(steps ...*Step) (deepest *Step) {
		for _, s := range steps {
			if _, seen := level[s]; !seen {
				level[s] = 0
				previous[s] = visit(s.After...)
				level[s] = level[previous[s]] + 1
			}
			if level[s] > level[deepest] {
				deepest = s
			}
		}
		return deepest
	}
	visit(g...)
	return level, previous
}

// Text has a line for each step, earliest first. Steps with one number can run together.
func (g Graph) Text() string {
	level, previous := g.levels()
	g = slices.SortedStableFunc(slices.Values(g), func(a, b *Step) int { return level[a] - level[b] })
	width := 0
	for _, s := range g {
		width = max(width, utf8.RuneCountInString(s.Name))
	}
	var b strings.Builder
	for _, s := range g {
		line := fmt.Sprintf("%2d  %-*s ", level[s], width, s.Name)
		if s.Tier && len(s.After) > 0 || len(s.After) > 1 {
			line += " after " + names(s.After, ", ")
		}
		if s.Note != "" {
			line += " (" + s.Note + ")"
		}
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	var chain []*Step
	for s := g[len(g)-1]; s != nil && s.Tier; s = previous[s] {
		chain = slices.Insert(chain, 0, s)
	}
	return fmt.Sprintf("%s\nLongest chain of tiers: %s\n", &b, names(chain, " → "))
}

func names(steps []*Step, separator string) (text string) {
	for _, s := range steps {
		text += separator + s.Name
	}
	return strings.TrimPrefix(text, separator)
}

// Mermaid is a flowchart in which tiers are rounded.
func (g Graph) Mermaid() string {
	escape := strings.NewReplacer("#", "#35;", `"`, "#quot;", "<", "#lt;", ">", "#gt;", "&", "#amp;", "`", "#96;")
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	for i, s := range g {
		shape := "  n%d[\"%s\"]\n"
		if s.Tier {
			shape = "  n%d([\"%s\"])\n"
		}
		fmt.Fprintf(&b, shape, i, escape.Replace(s.Name))
	}
	for i, s := range g {
		for _, before := range s.After {
			fmt.Fprintf(&b, "  n%d --> n%d\n", slices.Index(g, before), i)
		}
	}
	return b.String()
}
