package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"coldstart/internal/yamltext"
)

// Fields is part of a manifest, of any kind, holding what encoding/json would: numbers are json.Number.
type Fields map[string]any

// ParseFields reads one YAML mapping the way Flux and Helm do, unless its aliases expand too far.
func ParseFields(text []byte) (Fields, error) {
	f, err := converted(text, parseFields)
	if f == nil {
		return nil, err
	}
	return clone(map[string]any(f)).(map[string]any), err
}

func parseFields(text []byte) (f Fields, err error) {
	if err = yamltext.CheckAliases(text); err == nil {
		err = yaml.Unmarshal(text, &f, func(d *json.Decoder) *json.Decoder { d.UseNumber(); return d })
	}
	return f, err
}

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
func (f Fields) Items(keys ...string) (items []Fields) {
	list, _ := f.Get(keys...).([]any)
	for _, v := range list {
		if m, ok := v.(map[string]any); ok {
			items = append(items, m)
		}
	}
	return items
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

// Walk visits every value, in key order, with the keys that lead to it. A list
// adds no key. visit must not keep keys.
func (f Fields) Walk(visit func(keys []string, value any)) {
	var walk func(keys []string, v any)
	walk = func(keys []string, v any) {
		if list, isList := v.([]any); isList {
			for _, item := range list {
				walk(keys, item)
			}
			return
		}
		if len(keys) > 0 {
			visit(keys, v)
		}
		if m, isMap := v.(map[string]any); isMap {
			for _, key := range slices.Sorted(maps.Keys(m)) {
				walk(append(keys, key), m[key])
			}
		}
	}
	walk(make([]string, 0, 16), map[string]any(f))
}

// Parts visits every mapping in a chart's values that is not switched off, with the keys that lead to it. It enters no list.
func (f Fields) Parts(visit func(keys []string, part Fields), keys ...string) {
	if f == nil || f.Get("enabled") == false {
		return
	}
	visit(keys, f)
	for _, key := range slices.Sorted(maps.Keys(f)) {
		f.Map(key).Parts(visit, append(slices.Clip(keys), key)...)
	}
}

// Differences visits each place below path at which two values of Fields differ, and returns a copy of
// now in which what visit returned stands in those places. Lists of different lengths differ as a whole.
func Differences(path string, old, now any, visit func(path string, old, now any) any) any {
	switch now := now.(type) {
	case map[string]any:
		if old, isMap := old.(map[string]any); isMap {
			out := Merge(old, now)
			for _, key := range slices.Sorted(maps.Keys(out)) {
				out[key] = Differences(strings.TrimPrefix(path+"."+key, "."), old[key], now[key], visit)
			}
			return out
		}
	case []any:
		if old, _ := old.([]any); len(old) == len(now) {
			out := make([]any, len(now))
			for i := range now {
				out[i] = Differences(fmt.Sprintf("%s[%d]", path, i), old[i], now[i], visit)
			}
			return out
		}
	}
	if reflect.DeepEqual(old, now) {
		return now
	}
	return visit(path, old, now)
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

var quantity = regexp.MustCompile(`^([0-9.]+(?:[eE]\+?\d+)?)(?:(m)|([kKMGTPE])(i?))?$`)

// Quantity reads a Kubernetes quantity, in bytes or cores. It is 0 for anything else.
func Quantity(value any) float64 {
	m := quantity.FindStringSubmatch(fmt.Sprint(value))
	if m == nil {
		return 0
	}
	n, _ := strconv.ParseFloat(m[1], 64) // Zero if it is no number.
	switch power := float64(1 + strings.Index("KMGTPE", strings.ToUpper(m[3]))); {
	case m[2] != "":
		return n / 1000
	case m[3] == "":
		return n
	case m[4] == "":
		return n * math.Pow(1000, power)
	default:
		return n * math.Pow(1024, power)
	}
}
