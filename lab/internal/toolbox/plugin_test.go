//go:build realtools

package toolbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRealPulumiInstallsAPluginOnlyIfItHasThePublishedChecksum(t *testing.T) {
	pulumi, err := exec.LookPath("pulumi")
	require.NoError(t, err, "`make test-tools` gathers it")
	box, bin := newBox(t, nil)
	require.NoError(t, os.Symlink(pulumi, filepath.Join(bin, "pulumi")))
	m := withMakers(t, box)
	tool, err := lookUp("pulumi-resource-kubernetes")
	require.NoError(t, err)

	good := archive(t, map[string][]byte{tool.Name: build(tool.Name)})
	m.set(tool.Download.Address, archive(t, map[string][]byte{tool.Name: []byte("other")}))
	require.ErrorContains(t, box.installPlugin(t.Context(), pulumi, tool), "invalid checksum")
	require.Empty(t, box.find(tool))

	m.set(tool.Download.Address, good)
	paths, err := box.Gather(t.Context(), tool.Name)
	require.NoError(t, err)
	require.Equal(t, string(build(tool.Name)), contents(t, paths[tool.Name]))
}
