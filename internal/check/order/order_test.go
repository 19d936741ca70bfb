package order

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// randomGraph has gates from lower to higher events, and backwards too when cyclic.
func randomGraph(r *rand.Rand, cyclic bool) *Graph {
	g, n := &Graph{}, 2+r.IntN(70)
	pick := func() Event { return Event(r.IntN(n)) }
	for range n {
		g.Event()
	}
	for range r.IntN(2 * n) {
		if a, b := pick(), pick(); a > b || cyclic && r.IntN(8) == 0 {
			g.Gate(a, b)
		}
	}
	for range r.IntN(n) {
		g.Need(pick(), []Event{pick(), pick()}[:1+r.IntN(2)])
	}
	return g
}

// finishes runs the graph naively, without the needs that are set aside.
func finishes(g *Graph, aside map[Need]Loop) bool {
	done := make([]bool, len(g.before))
	pending := func(e Event) bool { return !done[e] }
	for range g.before {
		for e := range Event(len(done)) {
			blocked := slices.ContainsFunc(g.before[e], pending)
			for i, n := range g.needs {
				if _, ignored := aside[Need(i)]; n.event == e && !ignored && !slices.ContainsFunc(n.anyOf, func(p Event) bool { return done[p] }) {
					blocked = true
				}
			}
			done[e] = !blocked
		}
	}
	return !slices.Contains(done, false)
}

func TestSolveBlamesSomethingExactlyWhenTheGraphIsStuck(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	stuck := 0
	for i := range 400 {
		g := randomGraph(r, i%4 == 0)
		s := g.Solve()
		require.Equal(t, finishes(g, nil), len(s.Cycles)+len(s.Deadlocks) == 0)
		if len(s.Cycles) == 0 {
			require.True(t, finishes(g, s.Deadlocks), "a deadlock was hidden behind another")
		}
		for _, loop := range s.Cycles {
			for i, e := range loop {
				require.Contains(t, g.before[e], loop[(i+1)%len(loop)])
			}
		}
		for n, loop := range s.Deadlocks {
			stuck++
			require.Equal(t, g.needs[n].event, loop[0])
			require.Contains(t, g.needs[n].anyOf, loop[1%len(loop)])
			require.False(t, g.Ordered(loop[0], g.needs[n].anyOf...), "a need that is in order was blamed")
		}
	}
	require.Greater(t, stuck, 50)
}

func TestOrderedIsReachabilityThroughGates(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 60 {
		g := randomGraph(r, true)
		for e := range Event(len(g.before)) {
			earlier := map[Event]bool{}
			for queue := slices.Clone(g.before[e]); len(queue) > 0; queue = queue[1:] {
				if !earlier[queue[0]] {
					earlier[queue[0]], queue = true, append(queue, g.before[queue[0]]...)
				}
			}
			for other := range Event(len(g.before)) {
				if g.Ordered(e, other) != earlier[other] {
					t.Fatalf("Ordered(%d, %d) should be %v", e, other, earlier[other])
				}
			}
		}
	}
}

func TestANeedThatIsOnlyStuckBehindADeadlockIsNotBlamed(t *testing.T) {
	var g Graph
	applied := g.Event()
	chart := g.Event(applied)
	cause := g.Need(applied, []Event{chart})
	g.Need(g.Event(), []Event{chart})
	require.Equal(t, map[Need]Loop{cause: {applied, chart}}, g.Solve().Deadlocks)
}

func TestANeedThatOnlyRacesInsideADeadlockIsNotBlamed(t *testing.T) {
	var g Graph
	first := g.Event()
	firstChart, second := g.Event(first), g.Event(first)
	cause := g.Need(first, []Event{g.Event(second)})
	g.Need(second, []Event{firstChart})
	deadlocks := g.Solve().Deadlocks
	require.Len(t, deadlocks, 1)
	require.Contains(t, deadlocks, cause)
}
