//go:build linux

package drills

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryDrillIsComplete(t *testing.T) {
	seen := map[string]bool{}
	for _, d := range registry {
		require.Regexp(t, `^[a-z0-9-]+$`, d.Name)
		require.False(t, seen[d.Name], "two drills are called %s", d.Name)
		require.True(t, d.Claim != "" && d.Setup != nil && d.Run != nil, d.Name)
		seen[d.Name] = true
	}
	_, err := Select([]string{"bastoin"})
	require.ErrorContains(t, err, "bastion")
}

func TestAGroupSharesASetupAndEndsAtADrillThatRuinsIt(t *testing.T) {
	shared, other, cilium := &Setup{}, &Setup{}, &Setup{RealCilium: true}
	var groups [][]string
	for _, queue := range bySetup([]Drill{
		{Name: "a", Setup: cilium}, {Name: "b", Setup: other}, {Name: "c", Setup: shared},
		{Name: "d", Setup: shared, Last: true}, {Name: "e", Setup: shared, Last: true},
	}) {
		var names []string
		for _, d := range nextGroup(queue) {
			names = append(names, d.Name)
		}
		groups = append(groups, names)
	}
	require.Equal(t, [][]string{{"c", "d"}, {"b"}, {"a"}}, groups)
}
