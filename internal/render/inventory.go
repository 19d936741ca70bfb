package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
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

// Marshal returns the file's text.
func (f Inventory) Marshal() ([]byte, error) {
	text, err := yaml.Marshal(f)
	return append([]byte("# Written by `coldstart charts`. Commit it, and do not edit it.\n"), text...), err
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

// Schema is the part of an openAPIV3Schema that is checked. It follows the rules of structural schemas,
// which differ from JSON Schema's: unknown fields are refused, a default stands in for a required field,
// and null means absent. CEL rules and formats are not evaluated.
type Schema struct {
	Type        string             `json:"type,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	Additional  *Schema            `json:"additionalProperties,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Default     json.RawMessage    `json:"default,omitempty"`
	Enum        []any              `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     *float64           `json:"minimum,omitempty"`
	Maximum     *float64           `json:"maximum,omitempty"`
	AnyFields   bool               `json:"x-kubernetes-preserve-unknown-fields,omitempty"`
	IsResource  bool               `json:"x-kubernetes-embedded-resource,omitempty"`
	IntOrString bool               `json:"x-kubernetes-int-or-string,omitempty"`
}

// UnmarshalJSON also reads the boolean that additionalProperties may be.
func (s *Schema) UnmarshalJSON(data []byte) error {
	if text := string(data); text == "true" || text == "false" {
		s.AnyFields = true
		return nil
	}
	type plain Schema
	return json.Unmarshal(data, (*plain)(s))
}

// SchemaOf returns a CRD's schema for one version, or nil.
func SchemaOf(crd *Object, version string) *Schema {
	for _, entry := range crd.Body.Items("spec", "versions") {
		var s Schema
		if body := entry.Map("schema", "openAPIV3Schema"); entry.Text("name") == version && body != nil && body.Decode(&s) == nil {
			return &s
		}
	}
	return nil
}

// Mismatch is one thing that is refused. It never quotes a value.
type Mismatch struct {
	Text string
	// Absent marks a missing field, which an admission webhook may yet fill in.
	Absent bool
}

// Check lists what the schema refuses in an object.
func (s *Schema) Check(o *Object) []Mismatch {
	body := maps.Clone(o.Body)
	delete(body, "status")
	delete(body, "sops")
	root := *s
	root.IsResource = true
	root.Required = slices.DeleteFunc(slices.Clone(s.Required), func(key string) bool { return key == "status" })
	return root.check("", map[string]any(body))
}

func (s *Schema) check(at string, value any) (problems []Mismatch) {
	refuse := func(format string, args ...any) []Mismatch {
		return []Mismatch{{Text: at + " " + fmt.Sprintf(format, args...)}}
	}
	// A variable whose value is not known may become anything.
	if text, _ := value.(string); s == nil || value == nil || Unresolved(text) || IsCiphertext(text) {
		return nil
	}
	if got := typeOf(value); s.Type != "" && !s.IntOrString && got != s.Type && (got != "integer" || s.Type != "number") {
		return refuse("must be of type %s, not %s", s.Type, got)
	}
	if len(s.Enum) > 0 && !slices.ContainsFunc(s.Enum, func(allowed any) bool { return fmt.Sprint(allowed) == fmt.Sprint(value) }) {
		return refuse("must be one of %v", s.Enum)
	}
	switch value := value.(type) {
	case string:
		if pattern, err := regexp.Compile(s.Pattern); err == nil && !pattern.MatchString(value) {
			return refuse("must match %s", s.Pattern)
		}
	case json.Number:
		if n, _ := value.Float64(); s.Minimum != nil && n < *s.Minimum {
			return refuse("must be at least %v", *s.Minimum)
		} else if s.Maximum != nil && n > *s.Maximum {
			return refuse("must be at most %v", *s.Maximum)
		}
	case []any:
		for i, item := range value {
			problems = append(problems, s.Items.check(fmt.Sprintf("%s[%d]", at, i), item)...)
		}
	case map[string]any:
		return s.checkFields(at, value)
	}
	return problems
}

func (s *Schema) checkFields(at string, fields map[string]any) (problems []Mismatch) {
	place := func(key string) string { return strings.TrimPrefix(at+"."+key, ".") }
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		switch field, declared := s.Properties[key]; {
		case s.IsResource && (key == "apiVersion" || key == "kind" || key == "metadata"):
		case declared:
			problems = append(problems, field.check(place(key), fields[key])...)
		case s.Additional != nil:
			problems = append(problems, s.Additional.check(place(key), fields[key])...)
		// Server-side apply takes any field of an object that declares none.
		case !s.AnyFields && len(s.Properties) > 0 && fields[key] != nil && !Unresolved(key):
			problems = append(problems, Mismatch{Text: place(key) + " is not a field"})
		}
	}
	for _, key := range s.Required {
		if field := s.Properties[key]; fields[key] == nil && (field == nil || field.Default == nil) {
			problems = append(problems, Mismatch{Text: place(key) + " is required", Absent: true})
		}
	}
	return problems
}

func typeOf(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case bool:
		return "boolean"
	case json.Number:
		if n, _ := value.Float64(); n == float64(int64(n)) {
			return "integer"
		}
		return "number"
	default:
		return "string"
	}
}
