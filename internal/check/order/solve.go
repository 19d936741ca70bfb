package order

import "slices"

// Loop is a list of events in which each waits for the next, and the last for the first.
type Loop []Event

// Solution holds the causes of every event that never happens. Events that are
// merely stuck behind a cause are not listed.
type Solution struct {
	// Cycles are loops of gates, one for each group of events that wait for each other.
	Cycles []Loop
	// Deadlocks are the needs whose providers all wait for the needing event, with one such loop.
	Deadlocks map[Need]Loop
}

// Solve simulates the graph from nothing. It sets each cause aside once found and
// goes on, so that one fault neither hides nor multiplies those behind it.
func (g *Graph) Solve() Solution {
	solution := Solution{Deadlocks: map[Need]Loop{}}
	gates := func(e Event) []Event { return g.before[e] }
	gateCycles := findCycles(len(g.before), gates)
	for _, members := range gateCycles.members {
		solution.Cycles = append(solution.Cycles, gateCycles.loop(members[0], gates(members[0]), gates))
	}

	p := newSimulation(g, gateCycles)
	for p.run(); p.left > 0; p.run() {
		stuck := findCycles(len(g.before), p.waitsFor)
		var causes []Need
		for _, members := range stuck.members {
			// A cycle that waits for another may come undone once that one is set aside.
			if !stuck.closed(members, p.waitsFor) {
				continue
			}
			for _, n := range p.causes(members) {
				solution.Deadlocks[n] = stuck.loop(g.needs[n].event, g.needs[n].anyOf, p.waitsFor)
				causes = append(causes, n)
			}
		}
		for _, n := range causes {
			p.meet(n)
		}
	}
	return solution
}

// causes picks the needs to blame for a cycle. A need whose providers all wait for
// it through gates alone is a fault whatever else is repaired. Without one, the
// needs hold each other up, and to break one of them may be enough.
func (p *simulation) causes(members []Event) []Need {
	var open, certain []Need
	for _, e := range members {
		for _, n := range p.open(e) {
			open = append(open, n)
			if !slices.ContainsFunc(p.needs[n].anyOf, func(provider Event) bool { return provider != e && !p.Ordered(provider, e) }) {
				certain = append(certain, n)
			}
		}
	}
	if len(certain) > 0 {
		return certain
	}
	return open[:1]
}

// simulation is one run of the graph, ignoring the gates inside a cycle.
type simulation struct {
	*Graph
	cycles   cycles
	blockers []int
	needsOf  [][]Need
	provides [][]Need
	met      []bool
	due      []Event
	left     int
}

func newSimulation(g *Graph, cycles cycles) *simulation {
	n := len(g.before)
	p := &simulation{
		Graph: g, cycles: cycles, left: n, met: make([]bool, len(g.needs)),
		blockers: make([]int, n), needsOf: make([][]Need, n), provides: make([][]Need, n),
	}
	for i, need := range g.needs {
		// A need that gates already guarantee is never the cause of a deadlock.
		if g.Ordered(need.event, need.anyOf...) {
			continue
		}
		p.blockers[need.event]++
		p.needsOf[need.event] = append(p.needsOf[need.event], Need(i))
		for _, provider := range need.anyOf {
			p.provides[provider] = append(p.provides[provider], Need(i))
		}
	}
	for e := range Event(n) {
		for _, prior := range g.before[e] {
			if !cycles.together(e, prior) {
				p.blockers[e]++
			}
		}
		if p.blockers[e] == 0 {
			p.due = append(p.due, e)
		}
	}
	return p
}

func (p *simulation) run() {
	for ; len(p.due) > 0; p.left-- {
		e := p.due[0]
		p.due = p.due[1:]
		for _, next := range p.after[e] {
			if !p.cycles.together(e, next) {
				p.unblock(next)
			}
		}
		for _, n := range p.provides[e] {
			p.meet(n)
		}
	}
}

func (p *simulation) meet(n Need) {
	if !p.met[n] {
		p.met[n] = true
		p.unblock(p.needs[n].event)
	}
}

func (p *simulation) unblock(e Event) {
	if p.blockers[e]--; p.blockers[e] == 0 {
		p.due = append(p.due, e)
	}
}

func (p *simulation) open(e Event) []Need {
	return slices.DeleteFunc(slices.Clone(p.needsOf[e]), func(n Need) bool { return p.met[n] })
}

// waitsFor lists the events that have not happened and hold e up.
func (p *simulation) waitsFor(e Event) []Event {
	var events []Event
	for _, prior := range p.before[e] {
		if p.blockers[prior] > 0 && !p.cycles.together(e, prior) {
			events = append(events, prior)
		}
	}
	for _, n := range p.open(e) {
		events = append(events, p.needs[n].anyOf...)
	}
	return events
}
