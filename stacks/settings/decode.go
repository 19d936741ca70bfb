package settings

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agext/levenshtein"
	"go.yaml.in/yaml/v3"
)

// maxValues bounds the work that YAML aliases can multiply.
const maxValues = 200_000

// decoder fills the settings from YAML. Unlike a plain Unmarshal it carries on
// after a mistake, names each by its full key, and accepts ordinary spellings.
type decoder struct {
	*report
	s      *Settings
	values int
}

// entry is one key of a mapping.
type entry struct{ key, value *yaml.Node }

// fields returns the tagged fields of a struct type, with embedded structs flattened.
func fields(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Tag.Get("key") == "" })
}

// isSection tells a struct of settings from a value that happens to be a struct.
func isSection(t reflect.Type) bool { return t.Kind() == reflect.Struct && len(fields(t)) > 0 }

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func isEmpty(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && (n.Tag == "!!null" || strings.TrimSpace(n.Value) == "")
}

// setDefaults gives a section the values of its `default` tags.
func setDefaults(v reflect.Value) {
	for _, f := range fields(v.Type()) {
		field := v.FieldByIndex(f.Index)
		text := f.Tag.Get("default")
		if text == "" {
			if isSection(f.Type) {
				setDefaults(field)
			}
			continue
		}
		n := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
		if kind := f.Type.Kind(); kind == reflect.Slice || kind == reflect.Map {
			var doc yaml.Node
			if err := yaml.Unmarshal([]byte(text), &doc); err != nil {
				panic(fmt.Sprintf("default of %s: %v", f.Name, err))
			}
			n = doc.Content[0]
		}
		d := decoder{report: newReport()}
		d.value(f.Name, n, field)
		if err := d.problems.Err(); err != nil {
			panic(fmt.Sprintf("default of %v", err))
		}
	}
}

func (d *decoder) value(path string, n *yaml.Node, v reflect.Value) {
	if !d.spend() {
		return
	}
	secret, isSecret := v.Addr().Interface().(*Secret)
	text, encrypted := secureValue(n)
	switch {
	case isSecret && encrypted:
		*secret = NewSecret(strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")))
	case isSecret:
		d.reject(path, "is stored as plain text; set it again with `pulumi config set --secret %s`", path)
	case encrypted:
		d.reject(path, "is encrypted, but holds no secret and must be readable offline; set it again without --secret")
	case isSection(v.Type()):
		d.section(path, n, v)
	case v.Kind() == reflect.Slice:
		d.list(path, n, v)
	case v.Kind() == reflect.Map:
		d.dictionary(path, n, v)
	case n.Kind != yaml.ScalarNode:
		d.reject(path, "must be a single value, not a list or a mapping")
	default:
		if err := parseScalar(n, v); err != nil {
			d.reject(path, "%s %v", quote(n.Value), err)
		}
	}
}

func (d *decoder) spend() bool {
	if d.values++; d.values == maxValues {
		d.errorf("config", "expands to more than %d values; use fewer YAML aliases", maxValues)
	}
	return d.values < maxValues
}

func (d *decoder) section(path string, n *yaml.Node, v reflect.Value) {
	given, ok := d.entries(path, n)
	if !ok {
		return
	}
	var known []string
	for _, f := range fields(v.Type()) {
		name := f.Tag.Get("key")
		key := join(path, name)
		known = append(known, name)
		e, present := given[name]
		delete(given, name)
		if present {
			d.lines[key] = e.key.Line
		}
		switch {
		case present && !isEmpty(e.value):
			d.value(key, e.value, v.FieldByIndex(f.Index))
		case f.Tag.Get("required") != "":
			d.reject(key, "is missing; set it. %s", f.Tag.Get("doc"))
		case isSection(f.Type):
			d.section(key, &yaml.Node{Kind: yaml.MappingNode}, v.FieldByIndex(f.Index))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		key := join(path, printable(name))
		d.lines[key] = given[name].key.Line
		d.errorf(key, "is not a setting; %s", suggest(name, known))
	}
}

func (d *decoder) list(path string, n *yaml.Node, v reflect.Value) {
	items := n.Content
	switch n.Kind {
	case yaml.ScalarNode: // one item needs no brackets
		items = []*yaml.Node{n}
	case yaml.SequenceNode:
	default:
		d.reject(path, "must be a list; start each item with a dash")
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if d.values >= maxValues {
			return
		}
		key := fmt.Sprintf("%s[%d]", path, i)
		d.lines[key] = item.Line
		if isSection(v.Type().Elem()) {
			setDefaults(v.Index(i))
		}
		if node, ok := v.Index(i).Addr().Interface().(*Node); ok {
			node.Machine = d.s.NodeDefaults
			node.Disks = slices.Clone(node.Disks)
		}
		d.value(key, resolve(item), v.Index(i))
	}
}

// dictionary merges over what the map already holds, in a copy.
func (d *decoder) dictionary(path string, n *yaml.Node, v reflect.Value) {
	given, ok := d.entries(path, n)
	if !ok {
		return
	}
	merged := reflect.MakeMap(v.Type())
	for key, value := range v.Seq2() {
		if !d.spend() {
			return
		}
		merged.SetMapIndex(key, value)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		item := reflect.New(v.Type().Elem()).Elem()
		if !isEmpty(given[name].value) {
			d.value(join(path, printable(name)), given[name].value, item)
		}
		merged.SetMapIndex(reflect.ValueOf(name), item)
	}
	v.Set(merged)
}

// entries returns a mapping's keys, with aliases and merge keys resolved.
func (d *decoder) entries(path string, n *yaml.Node) (map[string]entry, bool) {
	if n.Kind != yaml.MappingNode {
		d.reject(path, "must be a mapping of keys to values")
		return nil, false
	}
	given := map[string]entry{}
	for queue, own := []*yaml.Node{n}, true; len(queue) > 0; queue, own = queue[1:], false {
		from := resolve(queue[0])
		if !d.spend() {
			return nil, false
		}
		if from.Kind == yaml.SequenceNode {
			queue = append(queue, from.Content...)
			continue
		}
		for i := 0; i+1 < len(from.Content) && d.spend(); i += 2 {
			key, value := from.Content[i], resolve(from.Content[i+1])
			name := strings.TrimSpace(key.Value)
			_, seen := given[name]
			switch {
			case key.Tag == "!!merge":
				queue = append(queue, value)
			case !seen:
				given[name] = entry{key, value}
			case own:
				d.lines[join(path, name)] = key.Line
				d.errorf(join(path, printable(name)), "is given twice; keep one")
			}
		}
	}
	return given, d.values < maxValues
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// decryptedTag marks a value that Pulumi has decrypted. It is not valid YAML, so no file can carry it.
const decryptedTag = "decrypted secret"

// secureValue recognises a Pulumi secret, and returns its text if it has been decrypted.
func secureValue(n *yaml.Node) (text string, ok bool) {
	if n.Tag == decryptedTag {
		return n.Value, true
	}
	return "", n.Kind == yaml.MappingNode && len(n.Content) == 2 && n.Content[0].Value == "secure"
}

var daysPattern = regexp.MustCompile(`^\d{1,5}d$`)

func parseScalar(n *yaml.Node, v reflect.Value) (err error) {
	text := strings.TrimSpace(n.Value)
	if n.Style == 0 && len(text) > 1 && text[0] == '0' && strings.Trim(text, "0123456789") == "" {
		return errors.New("starts with a zero, which YAML reads as octal; drop the zero")
	}
	switch target := v.Addr().Interface().(type) {
	case *netip.Addr:
		*target, err = parseAddr(text)
	case *netip.Prefix:
		*target, err = parsePrefix(text)
	case *time.Duration:
		*target, err = parseDuration(text)
	case encoding.TextUnmarshaler:
		err = target.UnmarshalText([]byte(text))
	case *int:
		if *target, err = strconv.Atoi(strings.TrimSuffix(text, ".0")); err != nil {
			err = errors.New("is not a whole number; write digits only")
		}
	case *bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			*target = true
		case "false", "no", "off":
			*target = false
		default:
			err = errors.New("is not a switch; write true or false")
		}
	default:
		v.SetString(text)
	}
	return err
}

func parseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if days, err := strconv.Atoi(strings.TrimSuffix(text, "d")); err == nil && daysPattern.MatchString(text) {
		return time.Duration(days) * 24 * time.Hour, nil
	}
	if strings.Trim(text, "0123456789") == "" {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, errors.New("is not a length of time; write it as 90s, 15m, 12h or 30d")
	}
	return duration, nil
}

func suggest(name string, known []string) string {
	best, least := "", len(name)/2+2
	for _, k := range known {
		if len(name) > 64 {
			break
		}
		if distance := levenshtein.Distance(strings.ToLower(name), strings.ToLower(k), nil); distance < least {
			best, least = k, distance
		}
	}
	if best == "" {
		return "the keys here are " + strings.Join(known, ", ")
	}
	return "did you mean " + best + "?"
}

// printable keeps a key that a user typed to one short line.
func printable(name string) string {
	if quoted := quote(name); quoted != `"`+name+`"` {
		return quoted
	}
	return name
}
