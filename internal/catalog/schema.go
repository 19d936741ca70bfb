package catalog

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"coldstart/internal/settings"
	"coldstart/internal/yamltext"
)

var sizePattern = regexp.MustCompile(`^([0-9]*\.?[0-9]*[1-9][0-9]*(?:\.0*)?) ?([MGTmgt])[iI]?[Bb]?$`)

// formats are the kinds of text value. The patterns go into the JSON Schema too, so they keep to what Go and JavaScript read alike.
var formats = map[string]yamltext.Format{
	"name": {Pattern: regexp.MustCompile(`^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$`),
		Want: "a name: up to 40 lower-case letters, digits and hyphens, starting with a letter"},
	"portName": {Pattern: regexp.MustCompile(`^[a-z](-?[a-z0-9]){0,14}$`),
		Want: "a port's name: up to 15 lower-case letters, digits and single hyphens"},
	"variable": {Pattern: regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`),
		Want: "the name of an environment variable"},
	"secret": {Pattern: regexp.MustCompile(`^(generate|ask|(from|secret):[a-z0-9][a-z0-9.-]*/[A-Za-z0-9_.-]+)$`),
		Want: "generate, ask, from:APP/NAME or secret:NAME/KEY; the value itself never goes in a definition", Private: true},
	"host": {Pattern: regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`),
		Want: "one lower-case label, such as wiki; the stack's domain is added, and its certificate covers no deeper name", Variables: true},
	"image": {Pattern: regexp.MustCompile(`^[a-z0-9][a-z0-9._:/-]*(:[A-Za-z0-9_][A-Za-z0-9._-]*|(:[A-Za-z0-9_][A-Za-z0-9._-]*)?@sha256:[a-f0-9]{64})$`),
		Want: "an image with a tag or digest, such as postgres:17.6", Variables: true},
	"size": {Pattern: sizePattern, Want: "a size with a unit, such as 512Mi or 5Gi", Variables: true, Tidy: quantity},
	"cpu": {Pattern: regexp.MustCompile(`^([0-9]+m|[0-9]+(\.[0-9]{1,3})?)$`),
		Want: "an amount of CPU, such as 250m or 1.5", Variables: true},
	"path": {Pattern: regexp.MustCompile(`^/[^\s'"\\]*$`),
		Want: "a path that starts with /, with no spaces or quotes", Variables: true},
	"redirect": {Pattern: regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*:)?/[^\s'"\\]*$`),
		Want: "a path that starts with /, or a URI such as app.example:///callback, with no spaces or quotes", Variables: true},
	"subnet": {Pattern: regexp.MustCompile(`^[0-9]{1,3}(\.[0-9]{1,3}){3}(/[0-9]{1,2})?$`), Want: "an IPv4 address, or a subnet such as 192.168.1.0/24", Variables: true},
	"nfs":    {Pattern: regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*:/([^/].*)?$`), Want: "a share, as server:/path", Variables: true},
	"schedule": {Pattern: regexp.MustCompile(`^(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|[0-9A-Za-z*?/,-]+( +[0-9A-Za-z*?/,-]+){4})$`),
		Want: `five cron fields, such as "0 3 * * *"`, Variables: true},
	"device": {Pattern: settings.DeviceNamePattern, Want: "a name from a node's pci or usb list, such as igpu; a path in /dev is not needed"},
	"stack":  {Pattern: settings.StackNamePattern, Want: "a stack's name"},
	"origin": {Pattern: regexp.MustCompile(`^https?://[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]{1,5})?/?$`),
		Want: "a server's URL with no path, such as https://nas.lan:5001"},
	"address": {Pattern: regexp.MustCompile(`^(pool ?\+ ?[0-9]{1,3}|[0-9]{1,3}(\.[0-9]{1,3}){3})$`),
		Want: "an IPv4 address, or pool+N for the load-balancer pool's first address plus N", Variables: true},
	"repository": {Pattern: regexp.MustCompile(`^(https|oci)://[^\s/]+\S*$`), Want: "an https:// or oci:// URL"},
	"url":        {Pattern: regexp.MustCompile(`^https?://[^\s/]+\S*$`), Want: "an http:// or https:// URL", Variables: true},
	// oauth2-proxy reads its list of groups as CSV.
	"group": {Pattern: regexp.MustCompile(`^[^,"\x00-\x1f]+$`), Want: "a group's name, with no comma or double quote", Variables: true},
	"word":  {Pattern: regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._+-]*$`), Want: "one exact name or version", Variables: true},
}

// quantity spells a size as Kubernetes does. As in the stack's settings, GB means GiB.
func quantity(size string) string {
	m := sizePattern.FindStringSubmatch(size)
	if m == nil {
		return size
	}
	return m[1] + strings.ToUpper(m[2]) + "i"
}

// smaller reports whether size a is below size b. One that is unset or holds a variable is neither.
func smaller(a, b string) bool {
	x, y := mebibytes(a), mebibytes(b)
	return x > 0 && x < y
}

func mebibytes(size string) float64 {
	m := sizePattern.FindStringSubmatch(size)
	if m == nil {
		return 0
	}
	n, _ := strconv.ParseFloat(m[1], 64) // the pattern admits only numbers
	return n * map[string]float64{"M": 1, "G": 1 << 10, "T": 1 << 20}[strings.ToUpper(m[2])]
}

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
