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
	shared, other := &Setup{}, &Setup{}
	var names []string
	for _, d := range nextGroup([]Drill{
		{Name: "a", Setup: shared}, {Name: "b", Setup: other}, {Name: "c", Setup: shared, Last: true}, {Name: "d", Setup: shared, Last: true},
	}) {
		names = append(names, d.Name)
	}
	require.Equal(t, []string{"a", "c"}, names)
}
