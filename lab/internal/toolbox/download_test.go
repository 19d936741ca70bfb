package toolbox

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"coldstart/internal/atomicfile"
	"coldstart/lab/internal/progress"
)

func contents(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestWithTheMakersBuildsNothingIsCompiledAndNothingIsFetchedTwice(t *testing.T) {
	box, _ := newBox(t, nil) // It has no Go, no micromamba and no apt.
	m := withMakers(t, box)
	names := append(Required(), "kubectl-kyverno", "promtool", "amtool", "oauth2-proxy")
	paths, err := box.Gather(t.Context(), names...)
	require.NoError(t, err)
	for _, name := range names {
		require.Equal(t, string(build(name)), contents(t, paths[name]))
	}
	require.Len(t, slices.DeleteFunc(m.requests(), func(address string) bool { return "https://"+address != pulumiRelease.Address }), 1, "one archive holds two tools")

	again, err := box.Gather(t.Context(), names...)
	require.NoError(t, err)
	require.Equal(t, paths, again)
	require.Empty(t, m.requests())
}

func TestOnlyWhatCannotBeDownloadedIsBuilt(t *testing.T) {
	layer := func(t *testing.T) []byte { return archive(t, map[string][]byte{"folder/kyverno": build("kyverno")}) }
	for _, c := range []struct {
		claim, tool, note string
		spoil             func(*testing.T, *makers, Download)
	}{
		{"a file is missing", "helm", "404 Not Found", func(_ *testing.T, m *makers, d Download) { m.set(d.Address, nil) }},
		{"its checksum is missing", "helm", "404 Not Found", func(_ *testing.T, m *makers, d Download) { m.set(d.Checksums, nil) }},
		{"a login page comes in place of the checksum", "helm", "no SHA-256 checksum", func(_ *testing.T, m *makers, d Download) { m.set(d.Checksums, []byte("<html>\n")) }},
		{"a file is not the published one", "kubectl", "but its maker published", func(_ *testing.T, m *makers, d Download) { m.set(d.Address, []byte("other")) }},
		{"an archive lacks a program", "etcd", "no program called etcdctl", func(t *testing.T, m *makers, d Download) { m.release(d, archive(t, map[string][]byte{"etcd": nil})) }},
		{"an image is missing", "kyverno", "404 Not Found", func(_ *testing.T, m *makers, _ Download) {
			m.set("ghcr.io/v2/kyverno/kyverno/manifests/v"+kyvernoVersion, nil)
		}},
		{"a layer is not the published one", "kyverno", "error verifying sha256 checksum", func(t *testing.T, m *makers, _ Download) {
			m.set(blobAddress(layer(t)), bytes.Repeat([]byte{0}, len(layer(t))))
		}},
		{"a plugin is not the published one", "pulumi-resource-kubernetes", "but its maker published", func(_ *testing.T, m *makers, d Download) { m.set(d.Address, []byte("other")) }},
		{"a plugin's checksum is missing", "pulumi-resource-kubernetes", "404 Not Found", func(_ *testing.T, m *makers, d Download) { m.set(d.Checksums, nil) }},
	} {
		t.Run(c.claim, func(t *testing.T) {
			box, _ := newBox(t, map[string]string{"go": fakeGo})
			var out strings.Builder
			box.Progress = progress.New(&out)
			tool, err := lookUp(c.tool)
			require.NoError(t, err)
			c.spoil(t, withMakers(t, box), tool.Download)

			paths, err := box.Gather(t.Context(), c.tool, "source-controller")
			require.NoError(t, err)
			require.Contains(t, out.String(), c.note)
			require.Equal(t, box.built(tool), paths[c.tool])
			require.NoFileExists(t, box.downloaded(tool))
			require.Equal(t, string(build("source-controller")), contents(t, paths["source-controller"]))
		})
	}
}

func TestAChecksumThatHasChangedSinceTheFirstDownloadIsRefused(t *testing.T) {
	box, _ := newBox(t, nil)
	m, kyverno := withMakers(t, box), image("kyverno/kyverno", kyvernoVersion)
	other := archive(t, map[string][]byte{"helm": nil, "kyverno": nil})
	for d, republish := range map[Download]func(){helmRelease: func() { m.release(helmRelease, other) }, kyverno: func() { m.push(t, kyverno, other) }} {
		require.NoError(t, box.download(t.Context(), d))
		require.NoError(t, box.download(t.Context(), d))
		republish()
		require.ErrorContains(t, box.download(t.Context(), d), "if you trust the new one, delete "+box.folder(d)+".checksum")
		require.NoError(t, os.Remove(box.folder(d)+".checksum"))
		require.NoError(t, box.download(t.Context(), d))
	}
}

func TestAServerThatFallsSilentIsGivenUp(t *testing.T) {
	for _, start := range []string{"", "the start of a file"} {
		box, _ := newBox(t, map[string]string{"go": fakeGo})
		useServer(t, box, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if start != "" {
				_, _ = w.Write([]byte(start))
				_ = http.NewResponseController(w).Flush()
			}
			<-t.Context().Done()
		}))
		box.web.patience = 50 * time.Millisecond
		paths, err := box.Gather(t.Context(), Required()...)
		require.NoError(t, err)
		for name, path := range paths {
			require.Equal(t, filepath.Join(box.Cache, "bin", name), path)
		}
	}
}

func TestAPluginInPulumisFolderIsUsedOnceItIsWhole(t *testing.T) {
	const name = "pulumi-resource-kubernetes"
	box, _ := newBox(t, nil)
	path := PluginPath(name, providerVersion)
	require.NoError(t, atomicfile.Write(path, nil))
	require.NoError(t, os.Chmod(path, 0o700))
	paths, err := box.Gather(t.Context(), name)
	require.NoError(t, err)
	require.Equal(t, path, paths[name])

	require.NoError(t, os.WriteFile(filepath.Dir(path)+".partial", nil, 0o600))
	_, err = box.Gather(t.Context(), name)
	require.ErrorContains(t, err, "from source")
}

func TestTheDownloadsSetting(t *testing.T) {
	open := func(setting string) (*Box, error) {
		t.Setenv(DownloadsVariable, setting)
		return Open("", nil)
	}
	for setting, on := range map[string]bool{"off": false, "\tOff\r": false, "": true, "on": true, "https://mirror.test/tools": true} {
		box, err := open(setting)
		require.NoError(t, err)
		require.Equal(t, on, box.web != nil, setting)
	}
	for _, setting := range []string{"0", "false", "mirror.test", "http://", "https://me:hunter2@mirror.test"} {
		_, err := open(setting)
		require.ErrorContains(t, err, DownloadsVariable+": set it to on, off, or", setting)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
