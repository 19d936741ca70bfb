// Package helm renders charts and keeps releases in Helm's own storage format.
// Its own renderer has what the stand-in charts use, and spares them Helm's start.
package helm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"coldstart/lab/cluster/internal/kube"
	"coldstart/lab/internal/proc"
)

// Values are free-form by nature.
type Values = map[string]any

// Metadata is Chart.yaml.
type Metadata struct {
	APIVersion string `json:"apiVersion"`
	Name       string `json:"name"`
	Version    string `json:"version"`
}

// Files are a chart's files by path.
type Files map[string]string

// Get is Helm's .Files.Get.
func (f Files) Get(name string) string { return f[name] }

// Chart is an unpacked archive.
type Chart struct {
	Metadata Metadata
	files    Files
	archive  []byte
	// Helm is the program that renders a chart with a values schema, as real charts have.
	Helm string
}

// Load unpacks a chart archive.
func Load(download io.Reader) (*Chart, error) {
	archive, err := io.ReadAll(download)
	if err != nil {
		return nil, err
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	chart := &Chart{files: Files{}, archive: archive}
	for reader := tar.NewReader(unzipped); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return chart, yaml.Unmarshal([]byte(chart.files["Chart.yaml"]), &chart.Metadata)
		} else if err != nil {
			return nil, err
		}
		text, err := io.ReadAll(reader)
		if err != nil {
			return nil, err
		}
		_, name, _ := strings.Cut(header.Name, "/")
		chart.files[name] = string(text)
	}
}

// Merge lays over on top of base, as Helm does: maps merge, lists replace, and null deletes.
func Merge(base, over Values) Values {
	merged := Values{}
	maps.Copy(merged, base)
	for key, value := range over {
		inner, isMap := value.(Values)
		switch under, _ := merged[key].(Values); {
		case isMap:
			merged[key] = Merge(under, inner)
		case value == nil:
			delete(merged, key)
		default:
			merged[key] = value
		}
	}
	return merged
}

// Render returns the objects of a release.
func (c *Chart) Render(release, namespace string, values Values) ([]*unstructured.Unstructured, error) {
	if c.files["values.schema.json"] != "" {
		return c.renderWithHelm(release, namespace, values)
	}
	var defaults Values
	if err := yaml.Unmarshal([]byte(c.files["values.yaml"]), &defaults); err != nil {
		return nil, fmt.Errorf("values.yaml: %w", err)
	}
	data := map[string]any{
		"Values": Merge(defaults, values), "Chart": c.Metadata, "Files": c.files,
		"Release": map[string]any{"Name": release, "Namespace": namespace, "Service": "Helm"},
	}
	names := slices.Sorted(maps.Keys(c.files))
	templates := newTemplates()
	for _, name := range names {
		if strings.HasPrefix(name, "templates/") {
			if _, err := templates.New(name).Parse(c.files[name]); err != nil {
				return nil, err
			}
		}
	}
	var objects []*unstructured.Unstructured
	for _, name := range names {
		var out bytes.Buffer
		switch {
		case path.Ext(name) != ".yaml":
		case strings.HasPrefix(name, "crds/"):
			out.WriteString(c.files[name])
		case strings.HasPrefix(name, "templates/"):
			if err := templates.ExecuteTemplate(&out, name, data); err != nil {
				return nil, err
			}
		}
		parsed, err := kube.Parse(bytes.ReplaceAll(out.Bytes(), []byte("<no value>"), nil))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		objects = append(objects, parsed...)
	}
	return objects, nil
}

func (c *Chart) renderWithHelm(release, namespace string, values Values) ([]*unstructured.Unstructured, error) {
	dir, err := os.MkdirTemp("", "chart")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	text, err := yaml.Marshal(values)
	if err := errors.Join(err, os.WriteFile(path.Join(dir, "chart.tgz"), c.archive, 0o600)); err != nil {
		return nil, err
	}
	cmd := exec.Command(c.Helm, "template", release, "./chart.tgz", "--namespace", namespace, "--values=-", "--no-hooks", "--include-crds")
	cmd.Dir, cmd.Stdin = dir, bytes.NewReader(text)
	manifest, err := proc.Output(cmd)
	if err != nil {
		return nil, err
	}
	return kube.Parse([]byte(manifest))
}

func newTemplates() *template.Template {
	templates := template.New("").Option("missingkey=zero")
	functions := sprig.HermeticTxtFuncMap()
	functions["include"] = func(name string, data any) (string, error) {
		var out strings.Builder
		err := templates.ExecuteTemplate(&out, name, data)
		return out.String(), err
	}
	functions["toYaml"] = func(value any) (string, error) {
		text, err := yaml.Marshal(value)
		return strings.TrimSuffix(string(text), "\n"), err
	}
	functions["fromYamlArray"] = func(text string) (list []any, err error) {
		err = yaml.Unmarshal([]byte(text), &list)
		return list, err
	}
	functions["required"] = func(message string, value any) (any, error) {
		if value == nil || value == "" {
			return nil, errors.New(message)
		}
		return value, nil
	}
	return templates.Funcs(functions)
}
