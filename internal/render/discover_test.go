package render

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTooManyKustomizationsAreRefusedBeforeAnyIsBuilt(t *testing.T) {
	tree, err := open(t.TempDir(), "prod")
	require.NoError(t, err)
	for i := range MaxTiers + 1 {
		tree.add(kustomization(fmt.Sprint(i), "", nil), nil)
	}
	tree.discover()
	require.Len(t, tree.Tiers, 1)
	require.ErrorContains(t, tree.Tiers[0].Failure, "more than the limit of 5000 Kustomizations")
}
