//go:build realtools

package tiers_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// tool finds a real program on the PATH.
func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	require.NoError(t, err, "`make test-tools` gathers it")
	return path
}
