package build

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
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
func (id ID) Type() string {
	if id.Group == "" {
		return id.Kind
	}
	return id.Group + "/" + id.Kind
}

// Fields is part of a manifest, of any kind, holding what encoding/json would: numbers are json.Number.
type Fields map[string]any

// Get returns the value at a path of keys, or nil.
func (f Fields) Get(keys ...string) any {
	var v any = map[string]any(f)
	for _, key := range keys {
		m, _ := v.(map[string]any)
		v = m[key]
	}
	return v
}

// Text returns the string at a path of keys, or "".
func (f Fields) Text(keys ...string) string {
	s, _ := f.Get(keys...).(string)
	return s
}

// Map returns the mapping at a path of keys, or nil.
func (f Fields) Map(keys ...string) Fields {
	m, _ := f.Get(keys...).(map[string]any)
	return m
}

// Items returns the mappings in the list at a path of keys.
func (f Fields) Items(keys ...string) []Fields {
	list, _ := f.Get(keys...).([]any)
	var items []Fields
	for _, v := range list {
		if m, ok := v.(map[string]any); ok {
			items = append(items, m)
		}
	}
	return items
}

// Walk visits every value, in key order, with the keys that lead to it. A list
// adds no key. visit must not keep keys.
func (f Fields) Walk(visit func(keys []string, value any)) {
	var walk func(keys []string, v any)
	walk = func(keys []string, v any) {
		switch v := v.(type) {
		case map[string]any:
			visit(keys, v)
			for _, key := range slices.Sorted(maps.Keys(v)) {
				walk(append(keys, key), v[key])
			}
		case []any:
			for _, item := range v {
				walk(keys, item)
			}
		default:
			visit(keys, v)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(f)) {
		walk(append(make([]string, 0, 16), key), f[key])
	}
}

// Contains reports whether any key or string holds text.
func (f Fields) Contains(text string) bool { return contains(map[string]any(f), text) }

func contains(v any, text string) bool {
	switch v := v.(type) {
	case string:
		return strings.Contains(v, text)
	case []any:
		return slices.ContainsFunc(v, func(item any) bool { return contains(item, text) })
	case map[string]any:
		for key, item := range v {
			if strings.Contains(key, text) || contains(item, text) {
				return true
			}
		}
	}
	return false
}

// Decode fills a struct by its json tags. After an error, the fields that did fit are set.
func (f Fields) Decode(into any) error {
	data, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// ParseFields reads one YAML mapping the way Flux and Helm do.
func ParseFields(text []byte) (Fields, error) {
	var f Fields
	err := yaml.Unmarshal(text, &f, func(d *json.Decoder) *json.Decoder { d.UseNumber(); return d })
	return f, err
}

// Object is one manifest.
type Object struct {
	ID
	Version string
	// File is where it was written, from the repository's root.
	File string
	Body Fields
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

// Concealed returns the manifest without secret values, and without what SOPS
// adds. placeholder gives the text that stands for the value under a key.
func (o *Object) Concealed(placeholder func(field, key string) string) Fields {
	body := maps.Clone(o.Body)
	delete(body, "sops")
	if o.Type() != "Secret" {
		return body
	}
	for _, field := range []string{"data", "stringData"} {
		if body[field] == nil {
			continue
		}
		hidden := map[string]any{}
		for key := range o.Body.Map(field) {
			hidden[key] = placeholder(field, key)
		}
		body[field] = hidden
	}
	// A Secret exported from a cluster repeats its values here.
	const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	if annotations := maps.Clone(o.Body.Map("metadata", "annotations")); annotations[lastApplied] != nil {
		delete(annotations, lastApplied)
		metadata := maps.Clone(o.Body.Map("metadata"))
		metadata["annotations"] = map[string]any(annotations)
		body["metadata"] = map[string]any(metadata)
	}
	return body
}

// Merge lays over on top of base as Helm does, and changes neither.
func Merge(base, over map[string]any) map[string]any {
	out := make(map[string]any, len(base)+len(over))
	maps.Copy(out, base)
	for key, value := range over {
		lower, lowerIsMap := out[key].(map[string]any)
		if upper, upperIsMap := value.(map[string]any); lowerIsMap && upperIsMap {
			value = Merge(lower, upper)
		}
		out[key] = value
	}
	return out
}

// Strings returns the strings in the list at a path of keys, or the one string that is there.
func (f Fields) Strings(keys ...string) (texts []string) {
	list, isList := f.Get(keys...).([]any)
	if !isList {
		list = []any{f.Get(keys...)}
	}
	for _, v := range list {
		if text, ok := v.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// On reports whether the value at a path of keys is true, as a boolean or as text.
func (f Fields) On(keys ...string) bool {
	return f.Get(keys...) == true || slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(f.Text(keys...)))
}

// Int returns the whole number at a path of keys, which may be quoted.
func (f Fields) Int(keys ...string) (n int, ok bool) {
	n, err := strconv.Atoi(fmt.Sprint(f.Get(keys...)))
	return n, err == nil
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
