package order

import "slices"

// cycles are the strongly connected components that contain a loop.
type cycles struct {
	members [][]Event
	// of is 1 + the index of an event's cycle, or 0.
	of []int
}

// findCycles is Tarjan's algorithm.
func findCycles(n int, edges func(Event) []Event) cycles {
	c := cycles{of: make([]int, n)}
	index, low, stacked := make([]int, n), make([]int, n), make([]bool, n)
	var stack []Event
	var count int
	var visit func(Event)
	visit = func(e Event) {
		count++
		index[e], low[e], stacked[e] = count, count, true
		bottom, out := len(stack), edges(e)
		stack = append(stack, e)
		for _, next := range out {
			if index[next] == 0 {
				visit(next)
				low[e] = min(low[e], low[next])
			} else if stacked[next] {
				low[e] = min(low[e], index[next])
			}
		}
		if low[e] != index[e] {
			return
		}
		members := stack[bottom:]
		stack = stack[:bottom]
		looped := len(members) > 1 || slices.Contains(out, e)
		if looped {
			c.members = append(c.members, slices.Sorted(slices.Values(members)))
		}
		for _, m := range members {
			stacked[m] = false
			if looped {
				c.of[m] = len(c.members)
			}
		}
	}
	for e := range Event(n) {
		if index[e] == 0 {
			visit(e)
		}
	}
	return c
}

func (c cycles) together(a, b Event) bool { return c.of[a] != 0 && c.of[a] == c.of[b] }

// closed reports whether no edge leaves the cycle.
func (c cycles) closed(members []Event, edges func(Event) []Event) bool {
	for _, e := range members {
		if slices.ContainsFunc(edges(e), func(next Event) bool { return !c.together(e, next) }) {
			return false
		}
	}
	return true
}

// loop returns the shortest way from e, through one of first, back to e.
func (c cycles) loop(e Event, first []Event, edges func(Event) []Event) Loop {
	from := map[Event]Event{}
	for queue := []Event{e}; len(queue) > 0; queue = queue[1:] {
		at, out := queue[0], first
		if at != e {
			out = edges(at)
		}
		for _, next := range out {
			if next == e {
				loop := Loop{at}
				for at != e {
					at = from[at]
					loop = append(loop, at)
				}
				slices.Reverse(loop)
				return loop
			}
			if _, seen := from[next]; !seen && c.together(e, next) {
				from[next] = at
				queue = append(queue, next)
			}
		}
	}
	return nil
}
