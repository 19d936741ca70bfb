package mirror_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/settings"
	"coldstart/lab/mirror"
)

func get(t *testing.T, o mirror.Options, path string) (int, string) {
	t.Helper()
	recorder := httptest.NewRecorder()
	mirror.New(o).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, path, nil))
	body, err := io.ReadAll(recorder.Body)
	require.NoError(t, err)
	return recorder.Code, string(body)
}

func TestOnlyKnownAddressesAreServed(t *testing.T) {
	o := mirror.Options{Versions: settings.Versions{Cilium: "1.20.1"}}
	const keycloak = "/raw.githubusercontent.com/keycloak/keycloak-k8s-resources/26.7.3/kubernetes/"
	for path, want := range map[string]string{
		"/helm.cilium.io/index.yaml":                                     "cilium-1.20.1.tgz",
		"/helm.cilium.io/cilium-1.20.1.tgz":                              "\x1f\x8b",
		"/github.com/fluxcd/flux2/releases/download/v2.9.4/install.yaml": "kustomizations.kustomize.toolkit.fluxcd.io",
		keycloak + "keycloaksamlclients.k8s.keycloak.org-v1.yml":         "KeycloakSAMLClient",
	} {
		status, body := get(t, o, path)
		assert.Equal(t, http.StatusOK, status, path)
		assert.Contains(t, body, want, path)
	}
	for _, path := range []string{
		"/", "/charts.example.com/index.yaml", "/helm.cilium.io/cilium-1.20.2.tgz", "/charts.longhorn.io/cilium-1.20.1.tgz",
		"/github.com/fluxcd/flux2/releases/download/2.9.4/install.yaml", keycloak + "realms.k8s.keycloak.org-v1.yml",
	} {
		status, _ := get(t, o, path)
		assert.Equal(t, http.StatusNotFound, status, path)
	}
}

func TestHelmsArchiveHoldsTheProgramAndMatchesItsChecksum(t *testing.T) {
	o := mirror.Options{Helm: filepath.Join(t.TempDir(), "helm")}
	require.NoError(t, os.WriteFile(o.Helm, []byte("the program"), 0o644))
	name := "helm-v3.18.6-linux-" + runtime.GOARCH + ".tar.gz"
	_, archive := get(t, o, "/get.helm.sh/"+name)
	_, sum := get(t, o, "/get.helm.sh/"+name+".sha256sum")
	assert.Equal(t, fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(archive)), name), sum)

	tar := exec.Command("tar", "-xzOf", "-", "linux-"+runtime.GOARCH+"/helm")
	tar.Stdin = strings.NewReader(archive)
	program, err := tar.Output()
	require.NoError(t, err)
	assert.Equal(t, "the program", string(program))
}

func TestAnOperatorsManifestHoldsOneCRD(t *testing.T) {
	for _, path := range []string{
		"/github.com/kubevirt/kubevirt/releases/download/v1.9.0/kubevirt-operator.yaml",
		"/github.com/kubevirt/containerized-data-importer/releases/download/v1.66.0/cdi-operator.yaml",
	} {
		_, body := get(t, mirror.Options{}, path)
		assert.Equal(t, 1, strings.Count(body, `"kind":"CustomResourceDefinition"`), path)
	}
}

func TestTheOverlayComesFirstAndEndsAtItsFolder(t *testing.T) {
	dir := t.TempDir()
	o := mirror.Options{Overlay: filepath.Join(dir, "overlay")}
	require.NoError(t, os.MkdirAll(filepath.Join(o.Overlay, "helm.cilium.io"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(o.Overlay, "helm.cilium.io", "index.yaml"), []byte("mine"), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "beside"), nil, 0o644))

	_, body := get(t, o, "/helm.cilium.io/index.yaml")
	assert.Equal(t, "mine", body)
	status, _ := get(t, o, "/../beside")
	assert.Equal(t, http.StatusNotFound, status)
}

func TestAMistypedUpstreamFolderIsAnErrorNotSchemalessCRDs(t *testing.T) {
	status, body := get(t, mirror.Options{Upstream: t.TempDir()}, "/github.com/fluxcd/flux2/releases/download/v2.9.4/install.yaml")
	assert.Equal(t, http.StatusInternalServerError, status)
	assert.Contains(t, body, "the upstream folder has no CRDs")
}
