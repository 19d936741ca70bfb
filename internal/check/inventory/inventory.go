// Package inventory is the committed record of what a cluster's charts and remote
// bases hold. `coldstart charts` writes it, and the checker reads it offline.
package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"coldstart/internal/check/build"
	"coldstart/internal/check/source"
)

// Dir holds one file for each stack or entry folder, at the repository's root.
const Dir = ".coldstart-charts"

// Path is the file of a stack or an entry folder. It holds YAML under another
// extension, since a tier that scans the repository's root would take it for a manifest.
func Path(stackOrEntry string) string {
	name := strings.ReplaceAll(strings.Trim(source.Clean(stackOrEntry), "."), "/", "-")
	return path.Join(Dir, cmp.Or(name, "root")+".lock")
}

// File is one cluster's record.
type File struct {
	// Releases are keyed by namespace/name, and Remotes by URL.
	Releases map[string]Release `json:"releases,omitempty"`
	Remotes  map[string]Remote  `json:"remotes,omitempty"`
	// Schemas hold, as JSON and by group/Kind/version, the schemas of the kinds that the repository uses.
	Schemas map[string]string `json:"schemas,omitempty"`
}

// Release is what one HelmRelease's chart renders.
type Release struct {
	Chart   string `json:"chart"`
	Version string `json:"version"`
	// Inputs is tree.Release.Inputs at the time. The entry is out of date once that differs.
	Inputs string `json:"inputs"`
	// Refused is why the chart does not render with the release's values.
	Refused string `json:"refused,omitempty"`
	Contents
}

// Remote is what a remote base, or a folder of another repository, holds.
type Remote struct {
	// Revision is that of a Flux source, whose URL does not name it.
	Revision string `json:"revision,omitempty"`
	Contents
}

// Contents is what a set of manifests provides and needs.
type Contents struct {
	// CRDs maps group/Kind to the versions that are served, with spaces between them.
	CRDs          map[string]string `json:"crds,omitempty"`
	ClusterScoped []string          `json:"clusterScoped,omitempty"`
	// Needs are the kinds that it uses and does not define, other than Kubernetes' own.
	Needs []string `json:"needs,omitempty"`
	// Objects are those that others refer to, as Kind/name or Kind/namespace/name.
	Objects  []string  `json:"objects,omitempty"`
	Services []Service `json:"services,omitempty"`
	// HostAccess says what its pods take from the node.
	HostAccess []string `json:"hostAccess,omitempty"`
}

// Service is what routes and monitors see of one.
type Service struct {
	Namespace string            `json:"namespace,omitempty"`
	Name      string            `json:"name"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Ports are numbers and names.
	Ports []string `json:"ports,omitempty"`
}

// Load reads a stack's or an entry folder's record. Without a file it is empty.
func Load(repo *source.Source, stackOrEntry string) (File, error) {
	var f File
	data, err := repo.Unfiltered().ReadFile(Path(stackOrEntry))
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	if err == nil {
		err = yaml.UnmarshalStrict(data, &f)
	}
	if err != nil {
		return File{}, fmt.Errorf("%s cannot be read (%w); delete it, and run `coldstart charts`", Path(stackOrEntry), err)
	}
	return f, nil
}

// Marshal returns the file's text.
func (f File) Marshal() ([]byte, error) {
	text, err := yaml.Marshal(f)
	return append([]byte("# Written by `coldstart charts`. Commit it, and do not edit it.\n"), text...), err
}

// ClusterScoped lists the recorded kinds that have no namespace.
func (f File) ClusterScoped() (kinds []string) {
	for _, r := range f.Releases {
		kinds = append(kinds, r.ClusterScoped...)
	}
	for _, c := range f.Remotes {
		kinds = append(kinds, c.ClusterScoped...)
	}
	return kinds
}

// Served lists the versions that a CRD serves.
func Served(crd *build.Object) (versions []string) {
	for _, entry := range crd.Body.Items("spec", "versions") {
		if entry.Get("served") != false {
			versions = append(versions, entry.Text("name"))
		}
	}
	return versions
}

// ServiceOf reads a Service's manifest.
func ServiceOf(o *build.Object) Service {
	s := Service{Namespace: o.Namespace, Name: o.Name, Labels: o.Labels()}
	for _, port := range o.Body.Items("spec", "ports") {
		s.Ports = append(s.Ports, fmt.Sprint(port.Get("port")))
		if name := port.Text("name"); name != "" {
			s.Ports = append(s.Ports, name)
		}
	}
	return s
}

// HostAccess lists what the pods that o describes take from their node, wherever in o their spec is.
func HostAccess(o *build.Object) (taken []string) {
	if o.IsCRD() || strings.HasSuffix(o.Group, "kyverno.io") || strings.HasSuffix(o.Group, ".fluxcd.io") {
		return nil
	}
	o.Body.Walk(func(_ []string, value any) {
		fields, _ := value.(map[string]any)
		pod := build.Fields(fields)
		if pod.Get("containers") == nil {
			return
		}
		for _, key := range []string{"hostNetwork", "hostPID", "hostIPC"} {
			if pod.On(key) {
				taken = append(taken, key)
			}
		}
		if slices.ContainsFunc(pod.Items("volumes"), func(volume build.Fields) bool { return volume.Get("hostPath") != nil }) {
			taken = append(taken, "hostPath")
		}
		for _, container := range slices.Concat(pod.Items("containers"), pod.Items("initContainers"), pod.Items("ephemeralContainers")) {
			if container.On("securityContext", "privileged") {
				taken = append(taken, "privileged")
			}
			if !pod.On("hostNetwork") && slices.ContainsFunc(container.Items("ports"), func(port build.Fields) bool { n, _ := port.Int("hostPort"); return n != 0 }) {
				taken = append(taken, "hostPort")
			}
			taken = append(taken, devices(pod, container)...)
		}
	})
	slices.Sort(taken)
	return slices.Compact(taken)
}
