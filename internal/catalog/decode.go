package catalog

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/agext/levenshtein"
	"go.yaml.in/yaml/v3"
)

var nodeType = reflect.TypeFor[yaml.Node]()

// decode fills v from n, and records the line of every key on the way.
func (s *source) decode(v reflect.Value, n *yaml.Node, key string, tag reflect.StructTag) {
	switch {
	case v.Type() == nodeType:
		if s.expect(n, yaml.MappingNode, key) {
			v.Set(reflect.ValueOf(*n))
			s.noteVariables(n, key)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		s.decode(v.Elem(), n, key, tag)
	case v.Kind() == reflect.Struct:
		if s.expect(n, yaml.MappingNode, key) {
			s.decodeStruct(v, n, key)
		}
	case v.Kind() == reflect.Map:
		if s.expect(n, yaml.MappingNode, key) {
			s.decodeMap(v, n, key, tag)
		}
	case v.Kind() == reflect.Slice:
		if s.expect(n, yaml.SequenceNode, key) {
			v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
			for i, child := range n.Content {
				s.lines[item(key, i)] = child.Line
				s.decode(v.Index(i), child, item(key, i), tag)
			}
		}
	case s.expect(n, yaml.ScalarNode, key):
		s.decodeScalar(v, n.Value, key, tag)
	}
}

func (s *source) expect(n *yaml.Node, kind yaml.Kind, key string) bool {
	if n.Kind != kind {
		s.errorf(key, "must be %s", map[yaml.Kind]string{
			yaml.MappingNode:  "keys and values, as {key: value}",
			yaml.SequenceNode: "a list, as [first, second]",
			yaml.ScalarNode:   "a single value; quote it if it starts with [ or { or holds a colon and a space",
		}[kind])
	}
	return n.Kind == kind
}

func join(parent, key string) string {
	if parent == "" {
		return key
	}
	return parent + "." + key
}

// pairs calls f for each key of a mapping, and refuses repeats.
func (s *source) pairs(n *yaml.Node, parent string, f func(name, key string, value *yaml.Node)) {
	for i := 0; i < len(n.Content); i += 2 {
		name := strings.TrimSpace(n.Content[i].Value)
		key := join(parent, name)
		first, repeated := s.lines[key]
		s.lines[key] = n.Content[i].Line
		if repeated && name != "" {
			s.errorf(key, "also given on line %d; keep one", first)
			continue
		}
		f(name, key, n.Content[i+1])
	}
}

func (s *source) decodeStruct(v reflect.Value, n *yaml.Node, parent string) {
	fields := reflect.VisibleFields(v.Type())
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Tag.Get("key")
	}
	given := make([]bool, len(fields))
	s.pairs(n, parent, func(name, key string, value *yaml.Node) {
		i := slices.Index(names, name)
		switch {
		case i < 0:
			s.errorf(key, "unknown key; %s", suggestKey(name, names))
		case isNull(value):
			delete(s.lines, key)
		default:
			given[i] = true
			s.decode(v.Field(i), value, key, fields[i].Tag)
		}
	})
	for i, f := range fields {
		key := join(parent, names[i])
		switch {
		case given[i]:
		case f.Tag.Get("required") != "" && f.Tag.Get("enum") != "":
			s.errorf(key, "missing; add the line %s: %s", names[i], f.Tag.Get("enum"))
		case f.Tag.Get("required") != "":
			s.errorf(key, "missing. %s", f.Tag.Get("doc"))
		case f.Tag.Get("default") != "":
			s.decodeScalar(v.Field(i), f.Tag.Get("default"), key, f.Tag)
		case f.Type.Kind() == reflect.Struct && f.Type != nodeType:
			s.decodeStruct(v.Field(i), &yaml.Node{}, key)
		}
	}
}

func (s *source) decodeMap(v reflect.Value, n *yaml.Node, parent string, tag reflect.StructTag) {
	v.Set(reflect.MakeMap(v.Type()))
	s.pairs(n, parent, func(name, key string, value *yaml.Node) {
		if f, ok := formats[tag.Get("keys")]; ok && !f.pattern.MatchString(name) {
			s.errorf(key, "is not %s", f.want)
		}
		element := reflect.New(v.Type().Elem()).Elem()
		s.decode(element, value, key, tag)
		v.SetMapIndex(reflect.ValueOf(name), element)
	})
}

func (s *source) decodeScalar(v reflect.Value, text, key string, tag reflect.StructTag) {
	trimmed := strings.TrimSpace(text)
	switch {
	case v.Kind() == reflect.Bool:
		lower := strings.ToLower(trimmed)
		v.SetBool(slices.Contains([]string{"true", "yes", "on"}, lower))
		if !v.Bool() && !slices.Contains([]string{"false", "no", "off"}, lower) {
			s.errorf(key, "%q is neither true nor false", text)
		}
	case v.Kind() == reflect.Int:
		low, high := bounds(tag)
		n, err := strconv.Atoi(trimmed)
		if err != nil || n < low || n > high {
			s.errorf(key, "%q is not a whole number from %d to %d", text, low, high)
		}
		v.SetInt(int64(n))
	case tag.Get("enum") != "":
		choices := strings.Split(tag.Get("enum"), ",")
		i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, trimmed) })
		if i < 0 {
			s.errorf(key, "%q is not known; use %s", text, strings.Join(choices, ", "))
			return
		}
		v.SetString(choices[i])
	case tag.Get("format") != "":
		v.SetString(s.formatted(trimmed, key, tag.Get("format")))
	default:
		// Free text, such as an environment variable's value, keeps its spaces.
		v.SetString(text)
		s.noteUse(text, key, "")
	}
}

func (s *source) formatted(text, key, name string) string {
	f := formats[name]
	switch {
	case f.variables && s.noteUse(text, key, name):
	case !f.pattern.MatchString(text) && name == "secret":
		// It may well be the secret itself.
		s.errorf(key, "must be %s", f.want)
	case !f.pattern.MatchString(text):
		s.errorf(key, "%q is not %s", text, f.want)
	case name == "size":
		return quantity(text)
	}
	return text
}

func (s *source) noteUse(text, key, format string) bool {
	found := len(variablesIn(text)) > 0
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

// bounds reads a field's range tag.
func bounds(tag reflect.StructTag) (low, high int) {
	from, to, _ := strings.Cut(tag.Get("range"), "-")
	low, _ = strconv.Atoi(from)
	high, _ = strconv.Atoi(to)
	return low, high
}

func suggestKey(name string, known []string) string {
	if best := nearest(name, known); best != "" {
		return "did you mean " + best + "?"
	}
	return "the keys here are " + strings.Join(known, ", ")
}

// nearest is the known name that name most looks like a slip for, or "".
func nearest(name string, known []string) string {
	if len(known) == 0 || len(name) > 64 {
		return ""
	}
	distance := func(k string) int { return levenshtein.Distance(strings.ToLower(name), strings.ToLower(k), nil) }
	best := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(best) > len(name)/3+1 {
		return ""
	}
	return best
}
