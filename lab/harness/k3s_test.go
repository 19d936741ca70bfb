package harness

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/atomicfile"
	"coldstart/internal/settings"
	"coldstart/lab/internal/k3s"
	"coldstart/lab/internal/toolbox"
)

func TestTheMirrorServesTheUsersOwnK3sFirst(t *testing.T) {
	overlay, onPath := t.TempDir(), filepath.Join(t.TempDir(), "k3s")
	require.NoError(t, atomicfile.Write(filepath.Join(overlay, k3sReleases, "v1.36.1+k3s1", toolbox.K3sFile()), []byte("overlaid")))
	require.NoError(t, atomicfile.Write(onPath, []byte("installed")))
	get := func(isReal bool, address string) (int, string) {
		l := &Lab{Settings: &settings.Settings{}, releases: map[string][]byte{}, Options: Options{
			RealK3s: isReal, Overlay: overlay, Inputs: map[string]string{k3sInput("v1.36.1+k3s1"): onPath, k3sInput("v1.36.2+k3s1"): onPath},
		}}
		answer := httptest.NewRecorder()
		l.mirror().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/"+k3sReleases+"/"+address, nil))
		return answer.Code, answer.Body.String()
	}
	for version, want := range map[string][]byte{"v1.36.1+k3s1": []byte("overlaid"), "v1.36.2+k3s1": []byte("installed"), "v1.36.3+k3s1": k3s.Binary("v1.36.3+k3s1")} {
		_, binary := get(false, version+"/"+toolbox.K3sFile())
		_, sums := get(false, version+"/sha256sum-amd64.txt")
		assert.Equal(t, string(want), binary)
		assert.Equal(t, string(k3s.Checksums(want)), sums)
	}
	status, _ := get(true, "v1.36.3+k3s1/k3s")
	assert.Equal(t, http.StatusNotFound, status, "the stand-in is never served as the real one")
}
