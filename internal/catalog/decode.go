package catalog

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/yamltext"
)

var nodeType, lanType = reflect.TypeFor[yaml.Node](), reflect.TypeFor[LAN]()

// custom reads what is particular to a definition: the user's own YAML, formats and variables.
func (s *source) custom(key string, n *yaml.Node, v reflect.Value, tag reflect.StructTag) bool {
	format := tag.Get("format")
	on, isSwitch := yamltext.Switches[strings.ToLower(strings.TrimSpace(n.Value))]
	switch {
	case v.Type() == lanType && isSwitch:
		if on {
			v.Set(reflect.ValueOf(LAN{"${NODE_CIDR}"}))
		}
	case v.Type() == nodeType && n.Kind != yaml.MappingNode:
		s.Reject(key, "must be a mapping of keys to values, as {key: value}")
	case v.Type() == nodeType:
		v.Set(reflect.ValueOf(*n))
		s.noteVariables(n, key)
	case tag.Get("keys") != "" && n.Kind == yaml.MappingNode && v.Kind() == reflect.Map:
		f := formats[tag.Get("keys")]
		for pair := range slices.Chunk(n.Content, 2) {
			if !f.pattern.MatchString(strings.TrimSpace(pair[0].Value)) {
				s.Errorf(key, "%q is not %s", pair[0].Value, f.want)
			}
		}
		return false
	case n.Kind != yaml.ScalarNode || tag.Get("enum") != "":
		return false
	case v.Kind() == reflect.Slice && format == "":
		// A whole command line would otherwise become one argument.
		s.Reject(key, "must be a list, as [first, second]")
	case v.Kind() != reflect.String:
		return false
	case format != "":
		v.SetString(s.formatted(strings.TrimSpace(n.Value), key, format))
	default:
		// Free text, such as an environment variable's value, keeps its spaces.
		v.SetString(n.Value)
		s.noteUse(n.Value, key, "")
	}
	return true
}

func (s *source) formatted(text, key, name string) string {
	f := formats[name]
	switch {
	case f.variables && s.noteUse(text, key, name):
	case !f.pattern.MatchString(text) && name == "secret":
		// It may well be the secret itself.
		s.Errorf(key, "must be %s", f.want)
	case !f.pattern.MatchString(text):
		s.Errorf(key, "%q is not %s", text, f.want)
	case name == "size":
		return quantity(text)
	}
	return text
}

func (s *source) noteUse(text, key, format string) bool {
	found := len(yamltext.Variables(text)) > 0
	if found {
		s.uses = append(s.uses, use{key: key, value: text, format: format})
	}
	return found
}

func (s *source) noteVariables(n *yaml.Node, key string) {
	if substitutionOff(n) {
		return
	}
	s.noteUse(n.Value, key, "")
	for _, child := range n.Content {
		s.noteVariables(child, key)
	}
}

// substitutionOff reports whether Flux leaves this object's text alone.
func substitutionOff(n *yaml.Node) bool {
	const key = "kustomize.toolkit.fluxcd.io/substitute"
	return textAt(n, "metadata", "annotations", key) == "disabled" || textAt(n, "metadata", "labels", key) == "disabled"
}
