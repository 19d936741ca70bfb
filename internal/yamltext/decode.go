// Package yamltext reads the YAML that users write, and carries their text through Flux's substitution.
//
// Unlike a plain Unmarshal, its Decoder refuses unknown keys, carries on after a mistake,
// names each by its full key and line, and accepts ordinary spellings.
//
// A field's `key` tag is its name in the file. The tags `required`, `default` (as a user would write
// it), `enum` (a,b), `range` (1-9), `format`, `keys` (the format of a map's keys) and `doc` are optional.
package yamltext

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// Decoder fills structs from the nodes that Documents returns.
type Decoder struct {
	Report
	// Unknown is what is said of a key that no field has. It defaults to "unknown key".
	Unknown string
	// Formats are those that the tags format and keys can name.
	Formats map[string]Format
	// Custom, if set, sees every value first, and reports whether it has dealt with it.
	Custom func(key string, n *yaml.Node, v reflect.Value, tag reflect.StructTag) bool
}

// Format is a kind of text value.
type Format struct {
	Pattern *regexp.Regexp
	// MaxLength, if set, is a limit that the pattern cannot express.
	MaxLength int
	// Want completes "is not".
	Want string
	// Tidy, if set, turns the other spellings of a value into the one that is kept.
	Tidy func(string) string
	// Private keeps a value that does not fit out of the message, since it may be a secret.
	Private bool
	// Variables lets the value hold them. It can then be matched only once they are filled in.
	Variables bool
}

func (d Decoder) formatted(key, written string, f Format) string {
	text := strings.TrimSpace(written)
	if f.Variables && Variables(text) != nil {
		return text
	}
	if f.Tidy != nil {
		text = f.Tidy(text)
	}
	switch {
	case f.Pattern.MatchString(text) && (f.MaxLength == 0 || len(text) <= f.MaxLength):
	case f.Private:
		d.Reject(key, "must be %s", f.Want)
	default:
		d.Reject(key, "%s is not %s", Quote(strings.TrimSpace(written)), f.Want)
	}
	return text
}

// Decode fills the struct that into points to.
func (d Decoder) Decode(root *yaml.Node, into any) {
	v := reflect.ValueOf(into).Elem()
	d.lines[""] = root.Line
	d.setDefaults(v)
	d.value("", root, v, "")
}

// Defaults returns a struct with the values of its default tags.
func Defaults[T any]() (section T) {
	Decoder{}.setDefaults(reflect.ValueOf(&section).Elem())
	return section
}

// Fields returns the tagged fields of a struct type, with embedded structs flattened. Other types have none.
func Fields(t reflect.Type) []reflect.StructField {
	if t.Kind() != reflect.Struct {
		return nil
	}
	fields, known := fieldsOf.Load(t)
	if !known {
		fields = slices.Clip(slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Tag.Get("key") == "" }))
		fieldsOf.Store(t, fields)
	}
	return fields.([]reflect.StructField)
}

// fieldsOf spares Fields the reflection, which is a third of the time of decoding.
var fieldsOf sync.Map

// Field finds a struct's field by its key.
func Field(t reflect.Type, key string) (reflect.StructField, bool) {
	for _, f := range Fields(t) {
		if f.Tag.Get("key") == key {
			return f, true
		}
	}
	return reflect.StructField{}, false
}

// IsSection tells a struct of keys from a value that happens to be a struct.
func IsSection(t reflect.Type) bool { return len(Fields(t)) > 0 }

// IsEmpty reports whether n is null or blank, which leaves a key to its default.
func IsEmpty(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && (n.Tag == "!!null" || strings.TrimSpace(n.Value) == "")
}

func (d Decoder) setDefaults(v reflect.Value) {
	for _, f := range Fields(v.Type()) {
		field, text := v.FieldByIndex(f.Index), f.Tag.Get("default")
		if text == "" {
			d.setDefaults(field)
			continue
		}
		d.Report = NewReport("", new(Problems))
		if d.value(f.Name, Inline(text), field, f.Tag); *d.Problems != nil {
			panic(fmt.Sprint("default of ", d.Problems.Err()))
		}
	}
}

func (d Decoder) value(key string, n *yaml.Node, v reflect.Value, tag reflect.StructTag) {
	switch {
	case d.Custom != nil && d.Custom(key, n, v, tag):
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.setDefaults(v.Elem())
		d.value(key, n, v.Elem(), tag)
	case v.Kind() == reflect.Slice:
		d.list(key, n, v, tag)
	case v.Kind() != reflect.Map && !IsSection(v.Type()):
		if n.Kind != yaml.ScalarNode {
			d.Reject(key, "must be a single value; quote it if it starts with [ or { or holds a colon and a space")
		} else if f, ok := d.Formats[tag.Get("format")]; ok {
			v.SetString(d.formatted(key, n.Value, f))
		} else if err := scalar(n.Value, v, tag); err != nil {
			d.Reject(key, "%s %v", Quote(n.Value), err)
		}
	case n.Kind != yaml.MappingNode:
		d.Reject(key, "must be a mapping of keys to values, as {key: value}")
	case v.Kind() == reflect.Map:
		d.dictionary(key, n, v, tag)
	default:
		d.section(key, n, v)
	}
}

// pairs yields a mapping's trimmed keys and their values, records their lines and refuses repeats.
func (d Decoder) pairs(path string, n *yaml.Node, yield func(name, key string, value *yaml.Node)) {
	for pair := range slices.Chunk(n.Content, 2) {
		name := strings.TrimSpace(pair[0].Value)
		key := Join(path, name)
		first, repeated := d.lines[key]
		if d.lines[key] = pair[0].Line; repeated {
			d.Errorf(key, "is given twice, here and on line %d; keep one", first)
		} else {
			yield(name, key, pair[1])
		}
	}
}

// section fills the fields in their own order, so that Custom can rely on the earlier ones.
func (d Decoder) section(path string, n *yaml.Node, v reflect.Value) {
	fields, given := Fields(v.Type()), map[string]*yaml.Node{}
	var known []string
	for _, f := range fields {
		known = append(known, f.Tag.Get("key"))
	}
	d.pairs(path, n, func(name, key string, value *yaml.Node) {
		if given[name] = value; slices.Contains(known, name) {
			return
		}
		d.Errorf(key, "%s; %s", cmp.Or(d.Unknown, "unknown key"), Suggest(name, known, "the keys here are "+strings.Join(known, ", ")))
	})
	for i, f := range fields {
		key, field := Join(path, known[i]), v.FieldByIndex(f.Index)
		switch value := given[known[i]]; {
		case value != nil && !IsEmpty(value):
			d.value(key, value, field, f.Tag)
			continue
		case f.Tag.Get("required") != "" && f.Tag.Get("enum") != "":
			d.Reject(key, "is missing; add the line %s: %s", known[i], f.Tag.Get("enum"))
		case f.Tag.Get("required") != "":
			d.Reject(key, "%s", strings.TrimSpace("is missing; set it. "+f.Tag.Get("doc")))
		case IsSection(f.Type):
			d.section(key, &yaml.Node{}, field)
		}
		delete(d.lines, key)
	}
}

func (d Decoder) list(path string, n *yaml.Node, v reflect.Value, tag reflect.StructTag) {
	items := n.Content
	if n.Kind == yaml.ScalarNode { // One item needs no brackets.
		items = []*yaml.Node{n}
	} else if n.Kind != yaml.SequenceNode {
		d.Reject(path, "must be a list; start each item with a dash")
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		d.lines[Item(path, i)] = item.Line
		d.setDefaults(v.Index(i))
		d.value(Item(path, i), item, v.Index(i), tag)
	}
}

// dictionary merges over what the map already holds, in a copy.
func (d Decoder) dictionary(path string, n *yaml.Node, v reflect.Value, tag reflect.StructTag) {
	merged := reflect.MakeMap(v.Type())
	for name, value := range v.Seq2() {
		merged.SetMapIndex(name, value)
	}
	d.pairs(path, n, func(name, key string, value *yaml.Node) {
		index, item := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if f, ok := d.Formats[tag.Get("keys")]; ok {
			index.SetString(d.formatted(key, name, f))
		} else if err := scalar(name, index, ""); err != nil {
			d.Reject(key, "%v", err)
		}
		if d.setDefaults(item); !IsEmpty(value) || item.Kind() == reflect.String {
			d.value(key, value, item, tag)
		}
		merged.SetMapIndex(index, item)
	})
	v.Set(merged)
}

// Switches are the spellings of true and false, in lower case.
var Switches = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func scalar(text string, v reflect.Value, tag reflect.StructTag) error {
	text = strings.TrimSpace(text)
	switch target := v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *int:
		var err error
		*target, err = strconv.Atoi(strings.TrimSuffix(text, ".0"))
		if low, high, bounded := Bounds(tag); bounded && (err != nil || *target < low || *target > high) {
			return fmt.Errorf("is not a whole number from %d to %d", low, high)
		} else if err != nil {
			return errors.New("is not a whole number; write digits only")
		}
	case *bool:
		var known bool
		if *target, known = Switches[strings.ToLower(text)]; !known {
			return errors.New("is not a switch; write true or false")
		}
	default:
		if choices := strings.Split(tag.Get("enum"), ","); choices[0] != "" {
			i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, text) })
			if i < 0 {
				return errors.New("is not known; use " + strings.Join(choices, ", "))
			}
			text = choices[i]
		}
		v.SetString(text)
	}
	return nil
}

// Bounds reads a field's range tag.
func Bounds(tag reflect.StructTag) (low, high int, ok bool) {
	_, err := fmt.Sscanf(tag.Get("range"), "%d-%d", &low, &high)
	return low, high, err == nil
}
