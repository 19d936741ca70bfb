package render

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"coldstart/internal/settings"
)

// InventoryDir holds one file for each stack or entry folder, at the repository's root.
const InventoryDir = ".coldstart-charts"

// InventoryPath is the file of a stack or an entry folder. It holds YAML under another
// extension, since a tier that scans the repository's root would take it for a manifest.
func InventoryPath(stackOrEntry string) string {
	name := strings.ReplaceAll(strings.Trim(Clean(stackOrEntry), "."), "/", "-")
	return path.Join(InventoryDir, cmp.Or(name, "root")+".lock")
}

// Inventory is the committed record of what a cluster's charts and remote
// bases hold. `coldstart charts` writes it, and the checker reads it offline.
type Inventory struct {
	// Releases are keyed by namespace/name, and Remotes by URL.
	Releases map[string]ChartRecord  `json:"releases,omitempty"`
	Remotes  map[string]RemoteRecord `json:"remotes,omitempty"`
	// Schemas hold, as JSON and by group/Kind/version, the schemas of the kinds that the repository uses.
	Schemas map[string]string `json:"schemas,omitempty"`
}

// ChartRecord is what one HelmRelease's chart renders.
type ChartRecord struct {
	Chart   string `json:"chart"`
	Version string `json:"version"`
	// Inputs is Release.Inputs at the time. The entry is out of date once that differs.
	Inputs string `json:"inputs"`
	// Refused is why the chart does not render with the release's values.
	Refused string `json:"refused,omitempty"`
	Contents
}

// RemoteRecord is what a remote base, or a folder of another repository, holds.
type RemoteRecord struct {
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
	// Objects are those that others refer to.
	Objects  []Ref     `json:"objects,omitempty"`
	Services []Service `json:"services,omitempty"`
	// HostAccess says what its pods take from the node.
	HostAccess []string `json:"hostAccess,omitempty"`
}

// Effect is what the contents provide.
func (c Contents) Effect() Effect {
	return Effect{Kinds: slices.Collect(maps.Keys(c.CRDs)), Objects: c.Objects}
}

// Service is what routes and monitors see of one.
type Service struct {
	Namespace string            `json:"namespace,omitempty"`
	Name      string            `json:"name"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Ports are numbers and names.
	Ports []string `json:"ports,omitempty"`
}

// LoadInventory reads a stack's or an entry folder's record. Without a file it is empty.
func LoadInventory(repo *Source, stackOrEntry string) (f Inventory, err error) {
	data, err := repo.ownFile(InventoryPath(stackOrEntry))
	if err = cmp.Or(err, yaml.UnmarshalStrict(data, &f)); err != nil {
		return f, fmt.Errorf("%s cannot be read (%w); delete it, and run `coldstart charts`", InventoryPath(stackOrEntry), err)
	}
	return f, nil
}

// Scope is that of a kind whose CRD is recorded, and otherwise empty.
func (f Inventory) Scope(kind string) (scope Scope) {
	note := func(c Contents) {
		if _, defined := c.CRDs[kind]; slices.Contains(c.ClusterScoped, kind) {
			scope = ClusterWide
		} else if defined {
			scope = cmp.Or(scope, Namespaced)
		}
	}
	for _, r := range f.Releases {
		note(r.Contents)
	}
	for _, r := range f.Remotes {
		note(r.Contents)
	}
	return scope
}

// Served lists the versions that a CRD serves.
func Served(crd *Object) (versions []string) {
	for _, entry := range crd.Body.Items("spec", "versions") {
		if entry.Get("served") != false {
			versions = append(versions, entry.Text("name"))
		}
	}
	return versions
}

// ServiceOf reads a Service's manifest.
func ServiceOf(o *Object) Service {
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
func HostAccess(o *Object) (taken []string) {
	if o.IsCRD() || strings.HasSuffix(o.Group, "kyverno.io") || strings.HasSuffix(o.Group, ".fluxcd.io") {
		return nil
	}
	o.Body.Walk(func(_ []string, value any) {
		fields, _ := value.(map[string]any)
		pod := Fields(fields)
		if pod.Get("containers") == nil {
			return
		}
		for _, key := range []string{"hostNetwork", "hostPID", "hostIPC"} {
			if pod.On(key) {
				taken = append(taken, key)
			}
		}
		if slices.ContainsFunc(pod.Items("volumes"), func(volume Fields) bool { return volume.Get("hostPath") != nil }) {
			taken = append(taken, "hostPath")
		}
		for _, container := range slices.Concat(pod.Items("containers"), pod.Items("initContainers"), pod.Items("ephemeralContainers")) {
			if container.On("securityContext", "privileged") {
				taken = append(taken, "privileged")
			}
			if !pod.On("hostNetwork") && slices.ContainsFunc(container.Items("ports"), func(port Fields) bool { n, _ := port.Int("hostPort"); return n != 0 }) {
				taken = append(taken, "hostPort")
			}
			for key := range container.Map("resources", "limits") {
				// A grant covers only the bare key.
				if isDevice := strings.HasPrefix(key, settings.DeviceDomain+"/"); isDevice && pod.Get("nodeSelector", key) == nil {
					taken = append(taken, key+" without that nodeSelector")
				} else if isDevice {
					taken = append(taken, key)
				}
			}
		}
	})
	slices.Sort(taken)
	return slices.Compact(taken)
}
