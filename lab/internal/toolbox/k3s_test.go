package toolbox

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestK3sComesFromThePathOrElseFromItsRelease(t *testing.T) {
	box, _ := newBox(t, nil)
	installed := filepath.Join(t.TempDir(), "k3s")
	require.NoError(t, os.WriteFile(installed, []byte("#!/bin/sh\necho 'k3s version v1.36.1+k3s1 (0123abcd)'\n"), 0o755))
	t.Setenv("PATH", filepath.Dir(installed))

	path, err := box.K3s(t.Context(), "v1.36.1+k3s1")
	require.NoError(t, err)
	require.Equal(t, installed, path)
	_, err = box.K3s(t.Context(), "v1.36.2+k3s1")
	require.ErrorContains(t, err, "put that release on the PATH; "+installed+" is v1.36.1+k3s1")

	m := withMakers(t, box)
	release := Download{k3sAsset("v1.36.2+k3s1", K3sFile()), k3sAsset("v1.36.2+k3s1", "sha256sum-"+runtime.GOARCH+".txt")}
	m.release(release, []byte("published"))
	m.set(release.Address, []byte("tampered"))
	_, err = box.K3s(t.Context(), "v1.36.2+k3s1")
	require.ErrorContains(t, err, "but its maker published")

	m.set(release.Address, []byte("published"))
	for _, web := range []*web{box.web, nil} {
		box.web = web
		path, err = box.K3s(t.Context(), "v1.36.2+k3s1")
		require.NoError(t, err)
		require.Equal(t, "published", contents(t, path))
	}
}

func TestTheImagesOfK3sAreThoseThatItsReleaseLists(t *testing.T) {
	box, _ := newBox(t, nil)
	withMakers(t, box).set(k3sAsset("v1.36.2+k3s1", "k3s-images.txt"), []byte("docker.io/rancher/mirrored-pause-old:1\ndocker.io/rancher/mirrored-pause:3.10\n"))
	for _, web := range []*web{box.web, nil} {
		box.web = web
		image, err := box.k3sImage(t.Context(), "v1.36.2+k3s1", "docker.io/rancher/mirrored-pause")
		require.NoError(t, err)
		require.Equal(t, "docker.io/rancher/mirrored-pause:3.10", image)
	}
}
