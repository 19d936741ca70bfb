// Package order reasons about what happens before what on an empty cluster. It
// knows nothing of Kubernetes: only events, gates and needs.
//
// A gate is a wait: the event is not attempted until an earlier one has
// happened. A need is a precondition that nothing waits for: the event is
// attempted, fails, and is retried until one of its providers has happened.
package order

import (
	"math/big"
	"slices"
)

// Event is something that happens once, such as a tier becoming Ready.
type Event int

// Need identifies one call of Graph.Need.
type Need int

type need struct {
	event Event
	anyOf []Event
}

// Graph holds events and what each waits for. The zero value is empty.
// Add every gate before the first call of Ordered or Solve.
type Graph struct {
	before, after [][]Event
	needs         []need
	// earlier holds, as bits, the events that gates put before each that Ordered was asked about.
	earlier map[Event]*big.Int
}

// Event adds an event that waits for all of gates.
func (g *Graph) Event(gates ...Event) Event {
	e := Event(len(g.before))
	g.before, g.after = append(g.before, nil), append(g.after, nil)
	for _, gate := range gates {
		g.Gate(e, gate)
	}
	return e
}

// Gate makes e wait for prior.
func (g *Graph) Gate(e, prior Event) {
	g.before[e] = append(g.before[e], prior)
	g.after[prior] = append(g.after[prior], e)
}

// Need makes e fail until one of anyOf, which must not be empty, has happened.
func (g *Graph) Need(e Event, anyOf []Event) Need {
	g.needs = append(g.needs, need{e, anyOf})
	return Need(len(g.needs) - 1)
}

// Ordered reports whether gates alone put one of anyOf before e.
func (g *Graph) Ordered(e Event, anyOf ...Event) bool {
	if g.earlier == nil {
		g.earlier = map[Event]*big.Int{}
	}
	if g.earlier[e] == nil {
		set := new(big.Int)
		for queue := slices.Clone(g.before[e]); len(queue) > 0; queue = queue[1:] {
			switch prior := queue[0]; {
			case set.Bit(int(prior)) == 1:
			case g.earlier[prior] != nil:
				set.SetBit(set.Or(set, g.earlier[prior]), int(prior), 1)
			default:
				set.SetBit(set, int(prior), 1)
				queue = append(queue, g.before[prior]...)
			}
		}
		g.earlier[e] = set
	}
	return slices.ContainsFunc(anyOf, func(prior Event) bool { return g.earlier[e].Bit(int(prior)) == 1 })
}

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

// Solve simulates the graph from nothing: first its gates alone, and then with its needs. It sets each
// cause aside once found and goes on, so that one fault neither hides nor multiplies those behind it.
func (g *Graph) Solve() Solution {
	solution := Solution{Deadlocks: map[Need]Loop{}}
	s := simulation{Graph: g, gates: slices.Clone(g.before), open: map[Event][]Need{}, wakes: slices.Clone(g.after)}
	s.run(func(knot []Event) {
		solution.Cycles = append(solution.Cycles, s.loop(knot[0], s.waitsFor(knot[0])))
		for _, e := range knot {
			s.gates[e] = slices.DeleteFunc(slices.Clone(s.gates[e]), func(prior Event) bool { return !s.happened[prior] })
		}
	})
	for i, n := range g.needs {
		// A need that gates already guarantee is never the cause of a deadlock.
		if !g.Ordered(n.event, n.anyOf...) {
			s.open[n.event] = append(s.open[n.event], Need(i))
			for _, provider := range n.anyOf {
				s.wakes[provider] = append(slices.Clip(s.wakes[provider]), n.event)
			}
		}
	}
	s.run(func(knot []Event) {
		causes := s.causes(knot)
		for _, n := range causes {
			solution.Deadlocks[n] = s.loop(g.needs[n].event, g.needs[n].anyOf)
		}
		for _, e := range knot {
			s.open[e] = slices.DeleteFunc(s.open[e], func(n Need) bool { return solution.Deadlocks[n] != nil })
		}
	})
	return solution
}

// simulation holds the gates and the needs that are in force, and the events that each may let happen.
type simulation struct {
	*Graph
	gates, wakes [][]Event
	open         map[Event][]Need
	happened     []bool
}

// run lets every event happen. Whenever one cannot, untie must take a wait out of the knot behind it.
func (s *simulation) run(untie func(knot []Event)) {
	s.happened = make([]bool, len(s.gates))
	for e := range Event(len(s.gates)) {
		s.attempt(e)
	}
	for e := range Event(len(s.gates)) {
		for !s.happened[e] {
			knot := s.knot(e)
			untie(knot)
			s.attempt(knot...)
		}
	}
}

func (s *simulation) attempt(events ...Event) {
	for ; len(events) > 0; events = events[1:] {
		if e := events[0]; !s.happened[e] && len(s.waitsFor(e)) == 0 {
			s.happened[e], events = true, append(events, s.wakes[e]...)
		}
	}
}

// waitsFor lists the events that have not happened and hold e up. It forgets the needs that are met.
func (s *simulation) waitsFor(e Event) []Event {
	happened := func(prior Event) bool { return s.happened[prior] }
	events := slices.DeleteFunc(slices.Clone(s.gates[e]), happened)
	s.open[e] = slices.DeleteFunc(s.open[e], func(n Need) bool { return slices.ContainsFunc(s.needs[n].anyOf, happened) })
	for _, n := range s.open[e] {
		events = append(events, s.needs[n].anyOf...)
	}
	return events
}

// knot returns, in order, events that hold e up, and that all wait for each other and for nothing else.
func (s *simulation) knot(e Event) []Event {
	for {
		ahead, _ := search([]Event{e}, s.waitsFor)
		waiters := map[Event][]Event{}
		for _, waiter := range ahead {
			for _, prior := range s.waitsFor(waiter) {
				waiters[prior] = append(waiters[prior], waiter)
			}
		}
		_, back := search([]Event{e}, func(prior Event) []Event { return waiters[prior] })
		if len(back) == len(ahead) {
			return slices.Sorted(slices.Values(ahead))
		}
		beyond := slices.DeleteFunc(ahead, func(other Event) bool { _, returns := back[other]; return returns })
		e = beyond[len(beyond)-1]
	}
}

// causes picks the needs to blame for a knot. A need whose providers all wait for
// it through gates alone is a fault whatever else is repaired. Without one, the
// needs hold each other up, and to break one of them may be enough.
func (s *simulation) causes(knot []Event) []Need {
	var open, certain []Need
	for _, e := range knot {
		for _, n := range s.open[e] {
			open = append(open, n)
			if !slices.ContainsFunc(s.needs[n].anyOf, func(provider Event) bool { return provider != e && !s.Ordered(provider, e) }) {
				certain = append(certain, n)
			}
		}
	}
	if len(certain) > 0 {
		return certain
	}
	return open[:1]
}

// loop returns the shortest way from e, through one of first, back to e.
func (s *simulation) loop(e Event, first []Event) (loop Loop) {
	_, from := search(first, s.waitsFor)
	for at := from[e]; at >= 0; at = from[at] {
		loop = append(loop, at)
	}
	loop = append(loop, e)
	slices.Reverse(loop)
	return loop
}

// search lists what can be reached from start, nearest first. from has the step before each, or -1.
func search(start []Event, edges func(Event) []Event) (found []Event, from map[Event]Event) {
	from = map[Event]Event{}
	visit := func(before Event, events []Event) {
		for _, e := range events {
			if _, seen := from[e]; !seen {
				from[e], found = before, append(found, e)
			}
		}
	}
	visit(-1, start)
	for i := 0; i < len(found); i++ {
		visit(found[i], edges(found[i]))
	}
	return found, from
}
