package catalog

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"

	"coldstart/internal/yamltext"
)

// schema is the part of JSON Schema draft 7 that describes a Definition.
type schema struct {
	Schema      string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     *int               `json:"minimum,omitempty"`
	Maximum     *int               `json:"maximum,omitempty"`
	Default     json.RawMessage    `json:"default,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	OneOf       []requires         `json:"oneOf,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	// Additional is false or a *schema.
	Additional any `json:"additionalProperties,omitempty"`
}

type requires struct {
	Required []string `json:"required"`
}

// Schema returns the JSON Schema of a ServiceDefinition, for editors.
func Schema() ([]byte, error) {
	root := describe(reflect.TypeFor[Definition](), "")
	root.Schema, root.Title = "http://json-schema.org/draft-07/schema#", "ServiceDefinition"
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(root)
	return []byte(out.String()), err
}

func describe(t reflect.Type, tag reflect.StructTag) *schema {
	switch {
	case t == nodeType:
		return &schema{Type: []string{"object"}}
	case t.Kind() == reflect.Pointer:
		return describe(t.Elem(), tag)
	case t.Kind() == reflect.Struct:
		return describeStruct(t)
	case t.Kind() == reflect.Map:
		return &schema{Type: []string{"object"}, Additional: describe(t.Elem(), tag)}
	case t == lanType:
		return &schema{Type: []string{"array", "boolean"}, Items: describe(t.Elem(), tag)}
	case t.Kind() == reflect.Slice:
		return &schema{Type: []string{"array"}, Items: describe(t.Elem(), tag)}
	case t.Kind() == reflect.Bool:
		return &schema{Type: []string{"boolean"}}
	case t.Kind() == reflect.Int:
		low, high, _ := yamltext.Bounds(tag)
		return &schema{Type: []string{"integer"}, Minimum: &low, Maximum: &high}
	case tag.Get("enum") != "":
		return &schema{Type: []string{"string"}, Enum: strings.Split(tag.Get("enum"), ",")}
	}
	f, ok := formats[tag.Get("format")]
	if !ok {
		return &schema{Type: []string{"string", "number", "boolean"}}
	}
	s := &schema{Type: []string{"string"}, Pattern: f.Pattern.String()}
	if f.Pattern.MatchString("1") {
		s.Type = append(s.Type, "number")
	}
	if f.Variables {
		s.Pattern += "|" + yamltext.Token.String()
	}
	return s
}

func describeStruct(t reflect.Type) *schema {
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Additional: false}
	for _, f := range reflect.VisibleFields(t) {
		key, property := f.Tag.Get("key"), describe(f.Type, f.Tag)
		property.Description = f.Tag.Get("doc")
		if value := f.Tag.Get("default"); value != "" {
			if f.Type.Kind() == reflect.String {
				value = strconv.Quote(value)
			}
			property.Default = json.RawMessage(value)
		}
		if f.Tag.Get("required") != "" {
			s.Required = append(s.Required, key)
		}
		s.Properties[key] = property
	}
	if t == reflect.TypeFor[Volume]() {
		s.OneOf = []requires{{[]string{"size"}}, {[]string{"nfs"}}}
	}
	return s
}
