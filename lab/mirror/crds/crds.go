// Package crds supplies the CustomResourceDefinitions of the platform's parts:
// the real ones from a folder when there is one, and otherwise schemaless ones.
package crds

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"
)

//go:embed kinds.txt
var kindsTable string

// Kind is one custom resource type.
type Kind struct {
	// Set names the part that registers it, such as "longhorn". The one kind that comes with
	// an operator's manifest, ahead of those it registers later, is in a set like "cdi-installer".
	Set string
	// Name is the CRD's own name, plural.group.
	Name, Kind, Scope string
	// Versions are the served versions, the stored one first.
	Versions []string
}

// Kinds lists the types of one set.
func Kinds(set string) []Kind {
	var kinds []Kind
	for line := range strings.Lines(kindsTable) {
		if f := strings.Fields(line); f[0] == set {
			kinds = append(kinds, Kind{Set: f[0], Name: f[1], Kind: f[2], Scope: f[3], Versions: strings.Split(f[4], ",")})
		}
	}
	return kinds
}

// Source reads definitions, each once.
type Source struct {
	upstream string
	unused   []string
	read     sync.Map
}

// bulky are kinds that the platform does not use, and whose schemas would take most of the API servers' time.
var bulky = []string{
	"Policy", "ClusterPolicy", "CleanupPolicy", "ClusterCleanupPolicy", "ImageValidatingPolicy", "NamespacedImageValidatingPolicy", "NamespacedMutatingPolicy",
	"NamespacedValidatingPolicy", "ScrapeConfig", "AlertmanagerConfig", "PrometheusAgent", "ThanosRuler", "Pooler", "Challenge",
}

// UnusedIn returns the bulky kinds that no file in a folder names.
func UnusedIn(folder fs.FS) []string {
	unused := slices.Clone(bulky)
	_ = fs.WalkDir(folder, ".", func(name string, _ fs.DirEntry, _ error) error {
		text, _ := fs.ReadFile(folder, name) // What cannot be read is not applied either.
		for _, match := range kindPattern.FindAllSubmatch(text, -1) {
			unused = slices.DeleteFunc(unused, func(kind string) bool { return kind == string(match[1]) })
		}
		return nil
	})
	return unused
}

var kindPattern = regexp.MustCompile(`kind["']?: *["']?(\w+)`)

// From returns the definitions under upstream/crds. With no upstream all are schemaless, and otherwise those of the unused kinds and sets.
func From(upstream string, unused ...string) *Source {
	return &Source{upstream: upstream, unused: unused}
}

// Manifest returns sets of definitions as a YAML stream.
func (s *Source) Manifest(sets ...string) (string, error) {
	var out strings.Builder
	for _, set := range sets {
		kinds := Kinds(set)
		if len(kinds) == 0 {
			return "", fmt.Errorf("no set of CRDs is named %q", set)
		}
		for _, kind := range kinds {
			definition, err := s.Definition(kind)
			if err != nil {
				return "", err
			}
			fmt.Fprintf(&out, "---\n%s\n", definition)
		}
	}
	return out.String(), nil
}

// Definition returns one CRD as a line of JSON.
func (s *Source) Definition(kind Kind) ([]byte, error) {
	once, _ := s.read.LoadOrStore(kind.Name, sync.OnceValues(func() ([]byte, error) { return s.load(kind) }))
	return once.(func() ([]byte, error))()
}

func (s *Source) load(kind Kind) ([]byte, error) {
	if s.upstream == "" || slices.Contains(s.unused, kind.Kind) || slices.Contains(s.unused, kind.Set) {
		return schemaless(kind)
	}
	dir := filepath.Join(s.upstream, "crds")
	if _, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("the upstream folder has no CRDs: %w", err)
	}
	plural, group, _ := strings.Cut(kind.Name, ".")
	for _, name := range []string{kind.Name, group + "_" + plural, plural} {
		file := filepath.Join(dir, strings.TrimSuffix(kind.Set, "-installer"), name+".yaml")
		text, err := os.ReadFile(file)
		if os.IsNotExist(err) {
			continue
		}
		var crd map[string]any
		if err := cmp.Or(err, yaml.Unmarshal(text, &crd)); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		delete(crd, "status")
		dropDescriptions(crd)
		return json.Marshal(crd)
	}
	return schemaless(kind)
}

// dropDescriptions removes the prose, which is most of a CRD and validates
// nothing. A field that is itself named description holds a schema, not a string.
func dropDescriptions(node any) {
	switch n := node.(type) {
	case []any:
		for _, item := range n {
			dropDescriptions(item)
		}
	case map[string]any:
		if _, prose := n["description"].(string); prose {
			delete(n, "description")
		}
		for key, child := range n {
			if !slices.Contains([]string{"default", "enum", "example"}, key) {
				dropDescriptions(child)
			}
		}
	}
}

// specDefaults are those the real Flux controllers rely on: they dereference these fields unchecked.
var specDefaults = map[string]map[string]string{
	"GitRepository": {"timeout": "60s"},
	"OCIRepository": {"timeout": "60s", "provider": "generic"},
	"Bucket":        {"timeout": "60s", "provider": "generic"},
	"HelmChart":     {"version": "*", "reconcileStrategy": "ChartVersion"},
}

func schemaless(kind Kind) ([]byte, error) {
	type object = map[string]any
	const open = "x-kubernetes-preserve-unknown-fields"
	plural, group, _ := strings.Cut(kind.Name, ".")
	metadata, spec, subresources := object{"name": kind.Name}, object{}, object{"status": object{}}
	for field, value := range specDefaults[kind.Kind] {
		spec[field] = object{"type": "string", "default": value}
	}
	root := object{"spec": object{"type": "object", open: true, "properties": spec}}
	switch {
	case strings.HasSuffix(group, ".toolkit.fluxcd.io") && kind.Kind != "Alert" && kind.Kind != "Provider":
		// This default is what keeps a health check waiting until a controller has seen the object.
		status := object{"observedGeneration": object{"type": "integer"}}
		root["status"] = object{"type": "object", open: true, "properties": status, "default": object{"observedGeneration": -1}}
	case strings.HasSuffix(group, ".k8s.io"):
		metadata["annotations"] = object{"api-approved.kubernetes.io": "unapproved, a stand-in"}
	case group == "velero.io": // Velero writes status with the rest of the object.
		subresources = object{}
	}
	schema := object{"openAPIV3Schema": object{"type": "object", open: true, "properties": root}}
	var versions []object
	for i, version := range kind.Versions {
		versions = append(versions, object{"name": version, "served": true, "storage": i == 0, "subresources": subresources, "schema": schema})
	}
	return json.Marshal(object{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata,
		"spec": object{"group": group, "scope": kind.Scope, "versions": versions, "names": object{"plural": plural, "kind": kind.Kind}},
	})
}
