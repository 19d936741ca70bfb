package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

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
