package order

import "slices"

// knots are the strongly connected components that contain a loop.
type knots struct {
	members [][]Event
	// of is 1 + the index of an event's knot, or 0.
	of []int
}

// findKnots is Tarjan's algorithm.
func findKnots(n int, edges func(Event) []Event) knots {
	k := knots{of: make([]int, n)}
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
			k.members = append(k.members, slices.Sorted(slices.Values(members)))
		}
		for _, m := range members {
			stacked[m] = false
			if looped {
				k.of[m] = len(k.members)
			}
		}
	}
	for e := range Event(n) {
		if index[e] == 0 {
			visit(e)
		}
	}
	return k
}

func (k knots) together(a, b Event) bool { return k.of[a] != 0 && k.of[a] == k.of[b] }

// closed reports whether no edge leaves the knot.
func (k knots) closed(members []Event, edges func(Event) []Event) bool {
	for _, e := range members {
		if slices.ContainsFunc(edges(e), func(next Event) bool { return !k.together(e, next) }) {
			return false
		}
	}
	return true
}

// loop returns the shortest way from e, through one of first, back to e.
func (k knots) loop(e Event, first []Event, edges func(Event) []Event) Loop {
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
			if _, seen := from[next]; !seen && k.together(e, next) {
				from[next] = at
				queue = append(queue, next)
			}
		}
	}
	return nil
}
