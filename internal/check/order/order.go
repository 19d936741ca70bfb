// Package order reasons about what happens before what on an empty cluster. It
// knows nothing of Kubernetes: only events, gates and needs.
//
// A gate is a wait: the event is not attempted until an earlier one has
// happened. A need is a precondition that nothing waits for: the event is
// attempted, fails, and is retried until one of its providers has happened.
package order

import "slices"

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
	followers     map[Event]set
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

// nearby bounds the search backwards from an event. Most providers are a few
// gates away, and finding them there spares a pass over the whole graph each.
const nearby = 32

// Ordered reports whether gates alone put one of anyOf before e.
func (g *Graph) Ordered(e Event, anyOf ...Event) bool {
	queue := append(make([]Event, 0, nearby), e)
	exhaustive := true
	for i := 0; i < len(queue); i++ {
		for _, prior := range g.before[queue[i]] {
			if slices.Contains(anyOf, prior) {
				return true
			}
			if len(queue) == nearby {
				exhaustive = false
				break
			}
			queue = append(queue, prior)
		}
	}
	return !exhaustive && slices.ContainsFunc(anyOf, func(p Event) bool { return g.following(p).has(e) })
}

func (g *Graph) following(e Event) set {
	if s, ok := g.followers[e]; ok {
		return s
	}
	s := make(set, len(g.before)/64+1)
	for queue := []Event{e}; len(queue) > 0; queue = queue[1:] {
		for _, next := range g.after[queue[0]] {
			if !s.has(next) {
				s.add(next)
				queue = append(queue, next)
			}
		}
	}
	if g.followers == nil {
		g.followers = map[Event]set{}
	}
	g.followers[e] = s
	return s
}

type set []uint64

func (s set) has(e Event) bool { return s[e/64]&(1<<(e%64)) != 0 }
func (s set) add(e Event)      { s[e/64] |= 1 << (e % 64) }
