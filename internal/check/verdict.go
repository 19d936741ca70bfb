package check

import (
	"fmt"
	"slices"
	"strings"

	"coldstart/internal/check/order"
	"coldstart/internal/finding"
	"coldstart/internal/render"
)

// use is something that must exist by the time of an event.
type use struct {
	rule  finding.Rule
	at    order.Event
	users []*render.Object
	// what completes the sentence "X needs ...", and kind is set when that is a CRD, or else object.
	what, kind string
	object     render.Ref
	providers  []provider
	// verb is set for a reference that Flux waits for by itself. It needs no order, only to be met in the end.
	verb string
	// probable uses are never more than a warning. They are a guess from a chart's
	// values, or with guessed set, their providers are a guess from a name.
	probable, guessed bool
}

func (u use) events() []order.Event {
	events := make([]order.Event, len(u.providers))
	for i, v := range u.providers {
		events[i] = v.event
	}
	return events
}

// origin says how v provides what is used, without naming one object twice.
func (u use) origin(v provider) string {
	if v.String() == u.what || v.by != nil && v.by.IsCRD() {
		return "is"
	}
	if u.guessed {
		return "probably comes from " + v.String()
	}
	return "comes from " + v.String()
}

func (p *proof) use(u use) { p.uses = append(p.uses, u) }

// judge reports cycles, and each use as missing, a deadlock, a race or none of these.
func (p *proof) judge() {
	needs := map[int]order.Need{}
	for i, u := range p.uses {
		if len(u.providers) > 0 && !u.probable {
			needs[i] = p.graph.Need(u.at, u.events())
		}
	}
	solution := p.graph.Solve()
	for _, loop := range solution.Cycles {
		p.reportCycle(loop)
	}
	for i, u := range p.uses {
		need, binding := needs[i]
		loop := solution.Deadlocks[need]
		switch deadlocked := binding && loop != nil; {
		case len(u.providers) == 0 && p.excused(u):
		case len(u.providers) == 0 && u.kind != "":
			p.reportUnprovided(u)
		case len(u.providers) == 0:
			p.reportMissing(u)
		case !deadlocked && (u.verb != "" || p.graph.Ordered(u.at, u.events()...)):
		case p.precedesFlux(u, deadlocked):
		case deadlocked:
			p.reportDeadlock(u, loop)
		default:
			p.reportRace(u, p.nearest(u))
		}
	}
}

func (p *proof) reportCycle(loop order.Loop) {
	at := p.subjects[loop[0]]
	remedy := "remove one of these dependencies"
	for i, e := range loop {
		if s := p.steps[p.subjects[e].Tier]; e == s.ready && loop[(i+1)%len(loop)] != s.applied && loop[(i+1)%len(loop)] != s.running {
			remedy += fmt.Sprintf(", or stop tier %q from waiting for what it applies", p.subjects[e].Tier.Name())
			break
		}
	}
	p.report(finding.DependencyCycle, finding.Error, at, "waits for itself (%s); %s", p.trace(loop), remedy)
}

// trace writes a loop as "a → b → a", where each waits for the next.
func (p *proof) trace(loop order.Loop) string {
	var names []string
	for _, e := range loop {
		if o := p.subjects[e]; isTier(o) {
			names = append(names, o.Tier.Name())
		} else {
			names = append(names, o.String())
		}
	}
	if names = slices.Compact(names); len(names) == 1 || names[0] != names[len(names)-1] {
		names = append(names, names[0])
	}
	const longest = 12
	if len(names) > longest {
		names = slices.Concat(names[:longest-2], []string{"…"}, names[len(names)-1:])
	}
	return strings.Join(names, " → ")
}

func (p *proof) reportDeadlock(u use, loop order.Loop) {
	v := u.providers[max(slices.Index(u.events(), loop[1%len(loop)]), 0)]
	severity, alternative := finding.Error, p.orDeclare(u)
	if u.kind != "" && p.mayBring(u) != "" {
		severity, alternative = finding.Unknown, fmt.Sprintf(", or if %s brings it too %s", p.mayBring(u), readCharts)
	}
	if u.verb != "" {
		u.rule = finding.DependencyCycle
	}
	for _, user := range u.users {
		// One repair ends the deadlocks of all that must leave a tier, or of all that one provider comes too late for.
		cause := "deadlock " + v.tier.Name()
		problem, remedy := "in the same tier, so neither is ever applied", "move "+user.String()+" to "+p.tierAfter(v, u)
		switch {
		case v.tier != user.Tier:
			problem, cause = fmt.Sprintf("in tier %q, which waits for it (%s)", v.tier.Name(), p.trace(loop)), cause+" "+v.String()
			if remedy += ", or " + v.name + " to an earlier tier"; isTier(user) {
				remedy = "move " + v.name + " to an earlier tier"
			}
		case u.rule == finding.NamespaceOrder:
			remedy = "add a manifest for " + u.what + " to this tier"
		case isTier(user) || user.Type() == render.HelmReleaseType:
			problem, remedy = fmt.Sprintf("in the same tier, which waits for it (%s)", p.trace(loop)), "move "+v.name+" to an earlier tier"
		case u.rule == finding.StorageProfileOrder:
			problem = "in the same tier, so the disk may be made first"
		}
		p.report(u.rule, severity, user, "needs %s, which %s %s; %s", u.what, u.origin(v), problem, remedy+alternative).Cause = cause
	}
}

// tierAfter names the tier in which a user of v belongs: one that directly
// follows v's, preferring one that is named after the kind, and then after v's tier.
func (p *proof) tierAfter(v provider, u use) string {
	var next []string
	for _, tier := range p.Tiers {
		if slices.Contains(p.DependsOn(tier), v.tier) && p.graph.Ordered(p.steps[tier].start, v.event) {
			next = append(next, tier.Name())
		}
	}
	if len(next) == 0 {
		return strings.TrimSuffix(fmt.Sprintf("a new tier that depends on %q, and %s", v.tier.Name(), p.makeWait(v)), ", and ")
	}
	word, _, _ := strings.Cut(u.kind, ".")
	for _, part := range []string{word, v.tier.Name()} {
		if named := slices.DeleteFunc(slices.Clone(next), func(name string) bool { return !strings.Contains(name, part) }); len(named) > 0 {
			next = named
		}
	}
	return fmt.Sprintf("tier %q", next[0])
}

// nearest picks the provider that takes the least work to wait for: one whose tier comes
// first already, or else one whose tier can come first, and a manifest before a chart.
func (p *proof) nearest(u use) provider {
	user := u.users[0].Tier
	effort := func(v provider) (n int) {
		switch {
		// A release cannot be the first to make the namespace that it is in.
		case p.graph.Ordered(v.event, u.at), v.release != nil && u.object == namespace(v.by.Namespace):
			n = 8
		case v.tier == user && u.users[0].Type() == render.HelmReleaseType:
			n = 4
		case v.tier == user || p.graph.Ordered(p.steps[v.tier].ready, p.steps[user].start):
			n = 6
		case !p.graph.Ordered(u.at, p.steps[v.tier].start):
			n = 2
		}
		if v.release != nil {
			n++
		}
		return n
	}
	return slices.MinFunc(u.providers, func(a, b provider) int { return effort(a) - effort(b) })
}

// makeWait says how to keep v's tier from being Ready before v, or returns "" when it already is kept.
func (p *proof) makeWait(v provider) string {
	if p.graph.Ordered(p.steps[v.tier].ready, v.event) {
		return ""
	}
	var fixes []string
	if !v.tier.Spec.Wait {
		fixes = append(fixes, "wait: true")
	}
	if v.operator != nil && v.operator.Healthy != "" && !hasHealthExpression(v.tier, v.by) {
		fixes = append(fixes, fmt.Sprintf("a healthCheckExprs entry for %s with current: %s", v.by.Kind, v.operator.Healthy))
	}
	return fmt.Sprintf("give tier %q %s", v.tier.Name(), strings.Join(fixes, " and "))
}

func (p *proof) reportRace(u use, v provider) {
	severity, verb := p.tolerated(), "needs"
	if u.probable {
		severity = finding.Warning
	}
	if u.probable && !u.guessed {
		verb = "probably needs"
	}
	for _, user := range u.users {
		start, ready := p.steps[user.Tier].start, p.steps[v.tier].ready
		// Races that one kind of repair ends have one cause.
		var remedy, repair string
		switch isRelease := user.Type() == render.HelmReleaseType && u.at != p.stage(user); {
		case v.release != nil && isRelease && (v.tier == user.Tier || p.graph.Ordered(ready, start)) && !p.graph.Ordered(v.event, u.at):
			remedy, repair = fmt.Sprintf("add %s/%s to its dependsOn", v.by.Namespace, v.by.Name), v.String()
		case u.rule == finding.NamespaceOrder && v.release != nil:
			remedy, repair = "add a manifest for "+u.what+" to a tier that both depend on", "namespace"
		case v.tier == user.Tier && !isRelease && u.kind != "":
			remedy, repair = "move "+user.String()+" to "+p.tierAfter(v, u), "split"
		case v.tier == user.Tier || p.graph.Ordered(ready, start) || slices.Contains(user.Tier.Parents, v.tier):
			remedy, repair = "move that to a tier which this one can depend on", "move"
		case p.graph.Ordered(start, ready):
			remedy, repair = p.makeWait(v), "wait"
		default:
			remedy, repair = strings.TrimSuffix(fmt.Sprintf("add dependsOn %q to tier %q, and %s", v.tier.Name(), user.Tier.Name(), p.makeWait(v)), ", and "), "edge"
		}
		p.report(u.rule, severity, user, "%s %s, which %s in tier %q, but does not wait for it; %s", verb, u.what, u.origin(v), v.tier.Name(), remedy).Cause = repair + " " + v.tier.Name()
	}
}
