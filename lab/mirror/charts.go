package mirror

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"sigs.k8s.io/yaml"
)

// Each stand-in chart has the real one's value names, defaults and object names, for the
// values that decide what must exist first: Secrets, claims, CRDs and addresses.
//
//go:embed all:charts
var chartFiles embed.FS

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

type chartMetadata struct {
	APIVersion string   `json:"apiVersion"`
	Name       string   `json:"name"`
	Version    string   `json:"version"`
	URLs       []string `json:"urls,omitempty"`
}

// repository serves a Helm repository's index and archives.
func (s *server) repository(url string) ([]byte, error) {
	index := struct {
		APIVersion string                     `json:"apiVersion"`
		Entries    map[string][]chartMetadata `json:"entries"`
	}{"v1", map[string][]chartMetadata{}}
	for _, c := range s.charts() {
		archive := fmt.Sprintf("%s-%s.tgz", c.name, c.version)
		switch path.Clean(url) {
		case c.repository + "/" + archive:
			return s.pack(c)
		case c.repository + "/index.yaml":
			index.Entries[c.name] = []chartMetadata{{"v2", c.name, c.version, []string{archive}}}
		}
	}
	if len(index.Entries) == 0 {
		return nil, errUnknown
	}
	return yaml.Marshal(index)
}

// realChart reads a chart's folder.
func realChart(dir string) (map[string][]byte, error) {
	files, source := map[string][]byte{}, os.DirFS(dir)
	return files, fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = fs.ReadFile(source, name)
		}
		return err
	})
}

func (s *server) files(c chart) (map[string][]byte, error) {
	if c.name == "cilium" && s.Cilium != "" {
		return realChart(path.Join(s.Cilium, "install/kubernetes/cilium"))
	}
	metadata, err := yaml.Marshal(chartMetadata{APIVersion: "v2", Name: c.name, Version: c.version})
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{"Chart.yaml": metadata}
	for name, source := range map[string]string{
		"values.yaml":            c.name + "/values.yaml",
		"templates/release.yaml": c.name + "/release.tpl",
		"templates/_helpers.tpl": "_helpers.tpl",
	} {
		if files[name], err = chartFiles.ReadFile("charts/" + source); err != nil {
			return nil, err
		}
	}
	if c.crds != "" {
		definitions, err := s.crds.Manifest(c.crds)
		if err != nil {
			return nil, err
		}
		name := "crds/definitions.yaml"
		if bytes.Contains(files["templates/release.yaml"], []byte("definitions.txt")) {
			name = "definitions.txt"
		}
		files[name] = []byte(definitions)
	}
	return files, nil
}

func (s *server) pack(c chart) ([]byte, error) {
	files, err := s.files(c)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed) // fails only on an unknown level
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: c.name + "/" + name, Mode: 0o644, Size: int64(len(files[name]))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err = errors.Join(archive.Close(), zipped.Close())
	return out.Bytes(), err
}
