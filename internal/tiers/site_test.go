package tiers_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

func TestWhateverTheOwnerDeclaresEachTierFollowsItsDependencies(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s := combination(t, allOn)
	builtIn, sound := edges(s), 0
	for range 300 {
		s.Tiers = nil
		for i := range 4 {
			declared := settings.Tier{Name: fmt.Sprint("t", i), Path: "gitops/site/x"}
			for range random.IntN(3) {
				declared.DependsOn = append(declared.DependsOn, []string{"t0", "t1", "t2", "t3", "platform", "gateway", "apps-wave-1", "nothing"}[random.IntN(8)])
			}
			s.Tiers = append(s.Tiers, declared)
		}
		graph, got := tiers.Graph(s), edges(s)
		require.Len(t, graph, len(builtIn)+4)
		for i, tier := range graph {
			for _, dependency := range tier.DependsOn {
				require.True(t, slices.Contains(graph[:i], dependency), "%s comes before %s in %v", tier.Name, dependency.Name, s.Tiers)
			}
			if !tier.Own {
				require.Equal(t, builtIn[tier.Name], got[tier.Name])
			}
		}
		dropped := slices.ContainsFunc(s.Tiers, func(declared settings.Tier) bool {
			return slices.ContainsFunc(declared.DependsOn, func(name string) bool { return !slices.Contains(got[declared.Name], name) })
		})
		require.Equal(t, dropped, tiers.Problems(s).Err() != nil, "an edge is dropped exactly when it is reported: %v", s.Tiers)
		if !dropped {
			sound++
		}
	}
	assert.Greater(t, sound, 20)
}
