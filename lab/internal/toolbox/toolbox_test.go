//go:build linux

package toolbox

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/lab/internal/progress"
)

// newBox has nothing on its PATH but the given shell scripts.
func newBox(t *testing.T, programs map[string]string) (*Box, string) {
	t.Helper()
	bin := t.TempDir()
	for name, script := range programs {
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\nPATH=/usr/bin:/bin\n"+script), 0o700))
	}
	t.Setenv("PATH", bin)
	box := &Box{Cache: t.TempDir(), Sources: t.TempDir(), Progress: progress.New(io.Discard)}
	for _, tool := range Catalog {
		require.NoError(t, os.MkdirAll(filepath.Join(box.Sources, tool.Module), 0o700))
	}
	return box, bin
}

const fakeGo = `while [ "$1" != -o ]; do shift; done; install -m 755 /dev/null "$2"`

func TestAnInstalledToolIsUsedUnlessItsNameIsAmbiguous(t *testing.T) {
	box, bin := newBox(t, map[string]string{"pulumi": "", "kyverno": "", "go": fakeGo})
	paths, err := box.Gather(t.Context(), "pulumi", "kyverno")
	require.NoError(t, err)
	require.Equal(t, map[string]string{"pulumi": filepath.Join(bin, "pulumi"), "kyverno": filepath.Join(box.Cache, "bin", "kyverno")}, paths)
}

func TestAToolIsBuiltOnceForEachPin(t *testing.T) {
	box, _ := newBox(t, map[string]string{"micromamba": "exit 1", "go": fakeGo})
	gather := func() int {
		_, err := box.Gather(t.Context(), "etcd")
		require.NoError(t, err)
		return len(box.Progress.Steps())
	}
	require.Equal(t, 2, gather(), "conda-forge is tried first")
	require.Equal(t, 2, gather())
	require.NoError(t, os.WriteFile(filepath.Join(box.Sources, "controlplane", "go.mod"), []byte("new pins"), 0o600))
	require.Equal(t, 4, gather())
}

func TestAToolThatCannotBeHadSaysHowToGetIt(t *testing.T) {
	box, _ := newBox(t, nil)
	_, err := box.Gather(t.Context(), "shellcheck")
	require.ErrorContains(t, err, "install it, or micromamba")
	_, err = box.Gather(t.Context(), "kubctl")
	require.ErrorContains(t, err, "kubectl")
}

func TestAToolIsUnpackedFromTheFirstPackageThatExists(t *testing.T) {
	box, bin := newBox(t, map[string]string{
		"apt-get":  `[ "$2" = prometheus ] && touch prometheus_1_all.deb`,
		"dpkg-deb": `[ -f "$2" ] && install -D -m 755 /dev/null usr/bin/promtool`,
	})
	for _, program := range []string{"mktemp", "rm", "install", "mv"} {
		require.NoError(t, os.WriteFile(filepath.Join(bin, program), []byte("#!/bin/sh\nPATH=/usr/bin:/bin exec "+program+` "$@"`), 0o700))
	}
	paths, err := box.Gather(t.Context(), "promtool")
	require.NoError(t, err)
	require.Equal(t, filepath.Join(box.Cache, "bin", "promtool"), paths["promtool"])
}
