//go:build linux

package bench

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAChainRunsThroughProvidersAndCountsNoComponent(t *testing.T) {
	var p plan
	require.NoError(t, json.Unmarshal([]byte(`{"steps": [
		{"urn": "u::key", "newState": {"custom": true}},
		{"urn": "u::group", "newState": {"dependencies": ["u::key"]}},
		{"urn": "u::provider", "newState": {"custom": true, "dependencies": ["u::group"]}},
		{"urn": "u::object", "newState": {"custom": true, "provider": "u::provider::id"}},
		{"urn": "u::aside", "newState": {"custom": true, "dependencies": ["u::key"]}}]}`), &p))
	assert.Equal(t, 3, p.longestChain())
}

func TestATargetHoldsOnlyIfEveryFigureDoes(t *testing.T) {
	reference := Cost{Seconds: 10, CPUSeconds: 10}
	r := Results{
		Compile: &Pair{Cost{Seconds: 5, CPUSeconds: 5}, reference},
		Preview: &Previews{Linking: Pair{Cost{Seconds: 4, CPUSeconds: 6}, reference}},
		Scale:   []Size{{Workers: 3, Chain: 70}, {Workers: 50, Cost: Cost{1, 1, 100}}, {Workers: 500, Chain: 70, Cost: Cost{9, 9, 1100}}},
	}
	var out strings.Builder
	r.print(&out)
	for _, want := range []string{"✓ cold compile", "✗ warm preview, linking", "✓ longest chain", "✗ preview's growth"} {
		assert.Contains(t, out.String(), want)
	}
}

func TestAStartupIsTimedAcrossMidnightAndOnlyIfItEnded(t *testing.T) {
	const log = "no time\nI1225 23:59:59.500000 starting\n{\"ts\":\"2026-12-26T00:00:01.250Z\",\"msg\":\"ready\"}\n00:00:09 ready\n"
	took, _ := until(log, "ready")
	assert.Equal(t, 1750*time.Millisecond, took)
	_, found := until(log, "never")
	assert.False(t, found)
}

func TestAPartThatIsNotRunKeepsItsFigures(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, record(dir, func(r *Results) { r.Compile = &Pair{Reference: Cost{Seconds: 7}} }))
	require.NoError(t, record(dir, func(r *Results) { r.Scale = []Size{{Workers: 3}} }))
	require.NoError(t, record(dir, func(r *Results) { assert.InDelta(t, 7, r.Compile.Reference.Seconds, 0) }))
}
