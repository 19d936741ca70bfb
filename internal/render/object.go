package render

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// ID identifies an object in a cluster, whatever its API version.
type ID struct{ Group, Kind, Namespace, Name string }

// String is Kind/namespace/name, or Kind/name, as Flux prints it.
func (id ID) String() string {
	if id.Namespace == "" {
		return id.Kind + "/" + id.Name
	}
	return id.Kind + "/" + id.Namespace + "/" + id.Name
}

// Type is group/Kind, or just Kind in the core group.
func (id ID) Type() string { return strings.TrimPrefix(id.Group+"/"+id.Kind, "/") }

// Ref drops the API group.
func (id ID) Ref() Ref { return Ref{id.Kind, id.Namespace, id.Name} }

// Ref names an object as findings and Flux's references do: Kind/name or Kind/namespace/name.
type Ref struct{ Kind, Namespace, Name string }

func (r Ref) String() string { return ID{"", r.Kind, r.Namespace, r.Name}.String() }

// MarshalText writes what UnmarshalText reads.
func (r Ref) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads Kind/name or Kind/namespace/name.
func (r *Ref) UnmarshalText(text []byte) error {
	parts := strings.Split(string(text), "/")
	if len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") || parts[0] == strings.ToLower(parts[0]) {
		return errors.New("must be Kind/name or Kind/namespace/name, such as Secret/flux-system/sops-age")
	}
	*r = Ref{Kind: parts[0], Namespace: strings.Join(parts[1:len(parts)-1], ""), Name: parts[len(parts)-1]}
	return nil
}

// Object is one manifest.
type Object struct {
	ID
	Version string
	// File is where it was written, from the repository's root.
	File string
	Body Fields
	// Tier applies it. It is nil for an object that is in no tree, such as a chart's.
	Tier *Tier
}

// Spec returns the object's spec. An object that is nil has none.
func (o *Object) Spec() Fields {
	if o == nil {
		return nil
	}
	return o.Body.Map("spec")
}

// Skipped reports whether Flux leaves the object out of the apply.
func (o *Object) Skipped() bool {
	return o.Marked("ssa", "ignore") || o.Marked("reconcile", "disabled")
}

// NewObject reads a manifest's identity.
func NewObject(body Fields, file string) *Object {
	o := &Object{File: file, Body: body, Version: body.Text("apiVersion")}
	if group, version, ok := strings.Cut(o.Version, "/"); ok {
		o.Group, o.Version = group, version
	}
	o.Kind, o.Namespace, o.Name = body.Text("kind"), body.Text("metadata", "namespace"), body.Text("metadata", "name")
	return o
}

// Marked reports whether a label or annotation kustomize.toolkit.fluxcd.io/<key> has the given value.
func (o *Object) Marked(key, value string) bool {
	key = "kustomize.toolkit.fluxcd.io/" + key
	return strings.EqualFold(o.Body.Text("metadata", "annotations", key), value) ||
		strings.EqualFold(o.Body.Text("metadata", "labels", key), value)
}

// Encrypted reports whether SOPS wrote the manifest.
func (o *Object) Encrypted() bool { return o.Body.Text("sops", "mac") != "" }

// IsCiphertext reports whether s is a value that SOPS encrypted.
func IsCiphertext(s string) bool { return strings.HasPrefix(s, "ENC[") }

// Data returns the entries of a ConfigMap or Secret, decoded.
func (o *Object) Data() map[string]string {
	data := map[string]string{}
	for _, field := range []string{"data", "stringData"} {
		for key, v := range o.Body.Map(field) {
			if v == nil {
				v = ""
			}
			data[key] = fmt.Sprint(v)
			if o.Kind != "Secret" || field != "data" {
				continue
			}
			if raw, err := base64.StdEncoding.DecodeString(data[key]); err == nil {
				data[key] = string(raw)
			}
		}
	}
	return data
}

// IsCRD reports whether o is a CustomResourceDefinition.
func (o *Object) IsCRD() bool { return o.Type() == "apiextensions.k8s.io/CustomResourceDefinition" }

// Defines is the group/Kind of a CustomResourceDefinition.
func (o *Object) Defines() string {
	return o.Body.Text("spec", "group") + "/" + o.Body.Text("spec", "names", "kind")
}

// Labels returns the object's labels.
func (o *Object) Labels() map[string]string {
	labels := map[string]string{}
	for key, value := range o.Body.Map("metadata", "labels") {
		labels[key] = fmt.Sprint(value)
	}
	return labels
}

// YAML is the manifest without secret values, and without what SOPS adds. Where
// an earlier version of a Secret is given, it shows which keys have changed.
func (o *Object) YAML(earlier Fields) string {
	body := maps.Clone(o.Body)
	delete(body, "sops")
	if o.Type() == "Secret" {
		conceal(body, earlier)
	}
	text, _ := yaml.Marshal(body) // Fields holds only what JSON can.
	return string(text)
}

func conceal(secret, earlier Fields) {
	for _, field := range []string{"data", "stringData"} {
		hidden := map[string]any{}
		for key, value := range secret.Map(field) {
			if hidden[key] = "(hidden)"; earlier.Get(field, key) != nil && !reflect.DeepEqual(earlier.Get(field, key), value) {
				hidden[key] = "(hidden, changed)"
			}
		}
		if secret[field] != nil {
			secret[field] = hidden
		}
	}
	// A Secret exported from a cluster repeats its values here.
	const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	if secret.Get("metadata", "annotations", lastApplied) != nil {
		secret["metadata"] = Merge(secret.Map("metadata"), Fields{"annotations": map[string]any{lastApplied: nil}})
		delete(secret.Map("metadata", "annotations"), lastApplied)
	}
}

var generatedName = regexp.MustCompile(`-[bcdfghkmt2456789]{10}$`)

// Stem is the object's name without the hash that a generator of ConfigMaps and Secrets adds.
func (id ID) Stem() string { return generatedName.ReplaceAllString(id.Name, "") }
