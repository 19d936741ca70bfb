package charts

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// kettleChart is an operator's chart: a CRD, a Service, a monitor on request, and a random Secret.
func kettleChart(t *testing.T, version string, port int) []byte {
	t.Helper()
	var b bytes.Buffer
	zipped := gzip.NewWriter(&b)
	archive := tar.NewWriter(zipped)
	for _, f := range [][2]string{
		{"Chart.yaml", "apiVersion: v2\nname: brewer\nkubeVersion: '>=1.20.0-0'\nversion: " + version},
		{"values.yaml", "replicas: 1\nscrape: false\nagent: false\nmode: tea\n"},
		{"values.schema.json", `{"properties": {"replicas": {"type": "integer"}}}`},
		{"crds/kettle.yaml", kettleCRD},
		{"templates/NOTES.txt", "Enjoy: it: is: not: YAML"},
		{"templates/all.yaml", fmt.Sprintf(`{{- if eq .Values.mode "soup" }}{{ fail "mode must be tea or coffee" }}{{ end }}
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}-api, labels: {app: brewer, helm.sh/chart: "brewer-{{ .Chart.Version }}"}}
spec: {ports: [{name: http, port: %d}]}
---
apiVersion: v1
kind: Secret
metadata: {name: token}
stringData: {token: {{ randAlphaNum 20 | quote }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: brewer}
spec: {template: {spec: {hostNetwork: {{ .Values.agent }}, containers: [{name: a}]}}}
{{- if .Values.database }}
---
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: db}
{{- end }}
{{- if .Values.scrape }}
{{- if not (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}{{ fail "install the monitoring CRDs first" }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: brewer}
{{- end }}
{{- if .Capabilities.APIVersions.Has "cert-manager.io/v1" | and (not .Values.scrape) }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: optional}
{{- end }}`, port)},
	} {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: "brewer/" + f[0], Mode: 0o644, Size: int64(len(f[1]))}))
		_, err := archive.Write([]byte(f[1]))
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	require.NoError(t, zipped.Close())
	return b.Bytes()
}

const kettleCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kettles.vessels.example.com}
spec:
  group: vessels.example.com
  names: {kind: Kettle, plural: kettles}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      schema: {openAPIV3Schema: {type: object, description: long, properties: {spec: {type: object, properties: {litres: {type: integer}}}}}}
`

// server is a Helm repository under /charts, an OCI registry, and a host of manifests, over TLS.
type server struct {
	*httptest.Server
	mux      *http.ServeMux
	requests atomic.Int32
}

func serve(t *testing.T) *server {
	t.Helper()
	// No login of this machine is read.
	t.Setenv("HELM_CONFIG_HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	s := &server{mux: http.NewServeMux()}
	s.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		s.mux.ServeHTTP(w, r)
	}))
	t.Cleanup(s.Close)
	file := func(path, mediaType string, data []byte) (descriptor string) {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(data))
		s.mux.HandleFunc(strings.Replace(path, "DIGEST", digest, 1), func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", mediaType)
			w.Header().Set("Content-Length", fmt.Sprint(len(data)))
			w.Header().Set("Docker-Content-Digest", digest)
			_, _ = w.Write(data)
		})
		return fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d}`, mediaType, digest, len(data))
	}
	index := "apiVersion: v1\nentries:\n  brewer:\n"
	for version, port := range map[string]int{"1.0.0": 80, "1.1.0": 8080} {
		chart := kettleChart(t, version, port)
		index += fmt.Sprintf("    - {version: %s, digest: %x, urls: [moved/%[1]s.tgz]}\n", version, sha256.Sum256(chart))
		s.mux.Handle("/charts/moved/"+version+".tgz", http.RedirectHandler("/assets/"+version, http.StatusFound))
		file("/assets/"+version, "application/gzip", chart)

		const blobs, manifests, manifestType = "/v2/oci/brewer/blobs/DIGEST", "/v2/oci/brewer/manifests/", "application/vnd.oci.image.manifest.v1+json"
		manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`, manifestType,
			file(blobs, "application/vnd.cncf.helm.config.v1+json", []byte(`{"name": "brewer", "version": "`+version+`"}`)),
			file(blobs, "application/vnd.cncf.helm.chart.content.v1.tar+gzip", chart))
		file(manifests+version, manifestType, manifest)
		file(manifests+"DIGEST", manifestType, manifest)
	}
	file("/charts/index.yaml", "text/yaml", []byte(index+"    - {version: 0.9.0, digest: abc, urls: [moved/1.0.0.tgz]}\n"))
	file("/v2/oci/brewer/tags/list", "application/json", []byte(`{"name": "oci/brewer", "tags": ["1.0.0", "1.1.0"]}`))
	file("/manifests/v1.0.0/install.yaml", "text/yaml", []byte(kettleCRD+"---\n{apiVersion: v1, kind: Namespace, metadata: {name: pantry}}"))
	file("/login", "text/html", []byte("<html>Sign in</html>"))
	private := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Www-Authenticate", `Basic realm="charts"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	s.mux.Handle("/private/", private)
	s.mux.Handle("/v2/private/", private)
	s.mux.Handle("/sso/", http.RedirectHandler("/login?token=hunter2", http.StatusFound))
	s.mux.Handle("/loop/", http.RedirectHandler("/loop/again", http.StatusFound))
	s.mux.Handle("/plain/", http.RedirectHandler("http://"+s.host()+"/charts/index.yaml", http.StatusFound))
	return s
}

func (s *server) host() string { return strings.TrimPrefix(s.URL, "https://") }

func (s *server) reader(t *testing.T) *Reader {
	return &Reader{Cache: t.TempDir(), KubeVersion: "v1.36.4+k3s1", Transport: s.Client().Transport}
}
