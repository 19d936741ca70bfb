package toolbox

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/atomicfile"
	"coldstart/lab/internal/progress"
)

// newBox has nothing on its PATH but the given shell scripts, and its downloads are off.
func newBox(t *testing.T, programs map[string]string) (*Box, string) {
	t.Helper()
	bin := t.TempDir()
	for name, script := range programs {
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\nPATH=/usr/bin:/bin\n"+script), 0o700))
	}
	t.Setenv("PATH", bin)
	t.Setenv("PULUMI_HOME", t.TempDir())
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

func TestAToolIsBuiltAgainOnlyWhenItsPinsOrLocalSourceChange(t *testing.T) {
	box, _ := newBox(t, map[string]string{"micromamba": "exit 1", "go": fakeGo})
	gather := func() int {
		_, err := box.Gather(t.Context(), "etcd")
		require.NoError(t, err)
		return len(box.Progress.Steps())
	}
	require.Equal(t, 2, gather(), "conda-forge is tried first")
	require.Equal(t, 2, gather())
	for i, file := range []string{"go.mod", "local/package/main.go", "local/package/main.go"} {
		require.NoError(t, atomicfile.Write(filepath.Join(box.Sources, "controlplane", file), []byte{byte(i)}))
		require.Equal(t, 4+2*i, gather(), "after a change to %s", file)
	}
}

func TestASourceBuildStartsBySayingHowLongItTakes(t *testing.T) {
	box, _ := newBox(t, map[string]string{"go": fakeGo})
	var out strings.Builder
	box.Progress = progress.New(&out)
	_, err := box.Gather(t.Context(), "pulumi", "kyverno", "pulumi")
	require.NoError(t, err)
	require.Regexp(t, `^ +Building the missing tools from source takes about \d+ min .*\n• build pulumi from source \(1 of 2\)`, out.String())

	tools := []Tool{{CPUSeconds: 900}, {CPUSeconds: 290}}
	for cores, want := range map[int]string{1: "about 20 min", 2: "about 10 min", 64: "about 3 min"} {
		require.Contains(t, estimate(tools, cores), want)
	}
	for _, tool := range Catalog {
		require.Equal(t, tool.Module != "", tool.CPUSeconds > 0, tool.Name)
	}
}

func TestDownloadsAreTheVersionsThatAreBuiltFromSource(t *testing.T) {
	for module, pins := range map[string][]string{
		"../../..":                 {"github.com/pulumi/pulumi-kubernetes/sdk/v4 v" + providerVersion},
		"../../tools/controlplane": {"go.etcd.io/etcd/server/v3 v" + etcdVersion, "k8s.io/kubernetes v" + kubernetesVersion},
		"../../tools/common": {
			"github.com/pulumi/pulumi/pkg/v3 v" + pulumiVersion, "github.com/kyverno/kyverno v" + kyvernoVersion, "github.com/prometheus/alertmanager v" + alertmanagerVersion,
			"github.com/fluxcd/source-controller v" + fluxVersion, "github.com/fluxcd/kustomize-controller v" + fluxVersion,
		},
	} {
		text, err := os.ReadFile(filepath.Join(module, "go.mod"))
		require.NoError(t, err)
		for _, pin := range pins {
			require.True(t, regexp.MustCompile(regexp.QuoteMeta(pin)+`\s`).Match(text), "%s/go.mod does not require %s; change makers.go with it", module, pin)
		}
	}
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
