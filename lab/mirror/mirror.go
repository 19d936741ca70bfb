// Package mirror is the lab's outside world: a web server with stand-ins for the
// charts and manifests that the project downloads, and a git server.
package mirror

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"regexp"
	"runtime"
	"strings"
	"testing/fstest"
	"text/template"

	"sigs.k8s.io/yaml"

	"coldstart/internal/settings"
	"coldstart/lab/mirror/crds"
)

//go:embed manifests all:charts
var files embed.FS

var (
	manifests      = template.Must(template.New("").Funcs(template.FuncMap{"fields": strings.Fields}).ParseFS(files, "manifests/*"))
	versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)
)

// Options say what to serve.
type Options struct {
	// Upstream is the folder of upstream files. Without it, CRDs are schemaless.
	Upstream string
	// Unused are kinds and sets whose CRDs are schemaless all the same.
	Unused []string
	// Versions are the only chart versions that the repositories list.
	Versions settings.Versions
	// Overlay is an optional folder of HOST/PATH files, served in place of the stand-ins.
	Overlay string
	// Helm is the program that Helm's release archives hold.
	Helm string
	// Cilium is the folder of Cilium's source, if its real chart is to be served.
	Cilium string
}

type server struct {
	Options
	crds *crds.Source
}

// New returns a handler that serves https://HOST/PATH as /HOST/PATH. What it does not know is a 404.
func New(o Options) http.Handler {
	return &server{Options: o, crds: crds.From(o.Upstream, o.Unused...)}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch body, err := s.file(strings.TrimPrefix(path.Clean(r.URL.Path), "/")); {
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	case body == nil:
		http.Error(w, "the lab's mirror has no stand-in for this address", http.StatusNotFound)
	default:
		_, _ = w.Write(body)
	}
}

// file returns nil for an unknown address. Helm and the manifests are served at any release's address.
func (s *server) file(address string) ([]byte, error) {
	if body, err := fs.ReadFile(os.DirFS(s.Overlay), address); err == nil {
		return body, nil
	}
	version := versionPattern.FindString(address)
	if version == "" {
		return s.repository(address)
	}
	release := "/releases/download/v" + version + "/"
	keycloak := "raw.githubusercontent.com/keycloak/keycloak-k8s-resources/" + version + "/kubernetes/"
	helm := "helm-v" + version + "-linux-" + runtime.GOARCH + ".tar.gz"
	switch address {
	case "github.com/kubernetes-sigs/gateway-api" + release + "standard-install.yaml":
		definitions, err := s.crds.Manifest("gateway-api")
		return []byte(definitions), err
	case "github.com/fluxcd/flux2" + release + "install.yaml":
		return s.manifest("flux.tpl", version, "flux")
	case "github.com/kubevirt/kubevirt" + release + "kubevirt-operator.yaml":
		return s.manifest("kubevirt.tpl", version, "kubevirt-installer")
	case "github.com/kubevirt/containerized-data-importer" + release + "cdi-operator.yaml":
		return s.manifest("cdi.tpl", version, "cdi-installer")
	case keycloak + "kubernetes.yml":
		return s.manifest("keycloak.tpl", version)
	case "get.helm.sh/" + helm:
		return s.helm()
	case "get.helm.sh/" + helm + ".sha256sum":
		archive, err := s.helm()
		return fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(archive), helm), err
	}
	for _, kind := range crds.Kinds("keycloak") {
		if address == keycloak+kind.Name+"-v1.yml" {
			definition, err := s.crds.Definition(kind)
			return append([]byte("---\n"), definition...), err
		}
	}
	return s.repository(address)
}

// manifest is a template, followed by sets of CRDs.
func (s *server) manifest(name, version string, sets ...string) ([]byte, error) {
	var out bytes.Buffer
	definitions, err := s.crds.Manifest(sets...)
	err = cmp.Or(err, manifests.ExecuteTemplate(&out, name, version))
	return append(out.Bytes(), definitions...), err
}

// helm packs the lab's own Helm as a release.
func (s *server) helm() ([]byte, error) {
	const folder = "linux-" + runtime.GOARCH
	program, readErr := os.ReadFile(s.Helm)
	archive, err := pack(gzip.NoCompression, fstest.MapFS{folder: {Mode: fs.ModeDir | 0o755}, folder + "/helm": {Data: program, Mode: 0o755}})
	return archive, cmp.Or(readErr, err)
}

func pack(compression int, content fs.FS) ([]byte, error) {
	var out bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&out, compression) // It fails only on an unknown level.
	archive := tar.NewWriter(zipped)
	err := cmp.Or(archive.AddFS(content), archive.Close(), zipped.Close())
	return out.Bytes(), err
}

// chart is a stand-in in charts/. It has the real one's value names, defaults and object names, for the
// values that decide what must exist first: Secrets, claims, CRDs and addresses.
type chart struct {
	repository, name, version string
	// crds is the set that its template can read as definitions.txt. If it does not, they are in crds/, which Helm installs first.
	crds string
}

func (s *server) charts() []chart {
	v := s.Versions
	return []chart{
		{"helm.cilium.io", "cilium", v.Cilium, ""},
		{"charts.longhorn.io", "longhorn", v.Longhorn, "longhorn"},
		{"piraeus.io/helm-charts", "snapshot-controller", v.SnapshotController, "external-snapshotter"},
		{"charts.jetstack.io", "cert-manager", v.CertManager, "cert-manager"},
		{"kyverno.github.io/kyverno", "kyverno", v.Kyverno, "kyverno"},
		{"cloudnative-pg.github.io/charts", "cloudnative-pg", v.CloudNativePG, "cloudnative-pg"},
		{"prometheus-community.github.io/helm-charts", "prometheus-operator-crds", v.PrometheusCRDs, "prometheus-operator"},
		{"prometheus-community.github.io/helm-charts", "kube-prometheus-stack", v.PrometheusStack, "prometheus-operator"},
		{"grafana-community.github.io/helm-charts", "loki", v.Loki, ""},
		{"grafana.github.io/helm-charts", "alloy", v.Alloy, "alloy"},
		{"vmware-tanzu.github.io/helm-charts", "velero", v.Velero, "velero"},
		{"kubernetes-sigs.github.io/external-dns", "external-dns", v.ExternalDNS, "external-dns"},
		{"kubernetes-sigs.github.io/headlamp", "headlamp", v.Headlamp, ""},
		{"oauth2-proxy.github.io/manifests", "oauth2-proxy", v.OAuth2Proxy, ""},
	}
}

// repository returns a Helm repository's index or one of its archives, and nil for any other address.
func (s *server) repository(address string) ([]byte, error) {
	type object = map[string]any
	entries := object{}
	for _, c := range s.charts() {
		switch file := c.name + "-" + c.version + ".tgz"; address {
		case c.repository + "/" + file:
			return s.chart(c)
		case c.repository + "/index.yaml":
			entries[c.name] = []object{{"apiVersion": "v2", "name": c.name, "version": c.version, "urls": []string{file}}}
		}
	}
	if len(entries) == 0 {
		return nil, nil
	}
	return yaml.Marshal(object{"apiVersion": "v1", "entries": entries})
}

func (s *server) chart(c chart) ([]byte, error) {
	content := fstest.MapFS{}
	add := func(name string, text []byte) { content[c.name+"/"+name] = &fstest.MapFile{Data: text, Mode: 0o644} }
	if c.name == "cilium" && s.Cilium != "" {
		source := os.DirFS(s.Cilium + "/install/kubernetes/cilium")
		err := fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := fs.ReadFile(source, name)
			add(name, text)
			return err
		})
		archive, packErr := pack(gzip.BestSpeed, content)
		return archive, cmp.Or(err, packErr)
	}
	values, valuesErr := files.ReadFile("charts/" + c.name + "/values.yaml")
	release, releaseErr := files.ReadFile("charts/" + c.name + "/release.tpl")
	helpers, helpersErr := files.ReadFile("charts/_helpers.tpl")
	definitions, err := s.crds.Manifest(strings.Fields(c.crds)...)
	if err := cmp.Or(valuesErr, releaseErr, helpersErr, err); err != nil {
		return nil, err
	}
	add("Chart.yaml", fmt.Appendf(nil, "apiVersion: v2\nname: %s\nversion: %q\n", c.name, c.version))
	add("values.yaml", values)
	add("templates/release.yaml", release)
	add("templates/_helpers.tpl", helpers)
	if bytes.Contains(release, []byte("definitions.txt")) {
		add("definitions.txt", []byte(definitions))
	} else if definitions != "" {
		add("crds/definitions.yaml", []byte(definitions))
	}
	return pack(gzip.BestSpeed, content)
}
