package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/yamltext"
)

// decoder reads what is particular to a stack file.
type decoder struct {
	yamltext.Report
	s *Settings
	// unread repeats the problems that only the file shows.
	unread Problems
}

func newDecoder(stack string) *decoder {
	return &decoder{Report: yamltext.NewReport("", new(Problems)), s: &Settings{Stack: stack}}
}

// lose reports something that Pulumi would drop or rewrite.
func (d *decoder) lose(p Problem) {
	*d.Problems, d.unread = append(*d.Problems, p), append(d.unread, p)
}

func (d *decoder) custom(key string, n *yaml.Node, v reflect.Value, tag reflect.StructTag) bool {
	target := v.Addr().Interface()
	secret, isSecret := target.(*Secret)
	text, encrypted := secureValue(n)
	switch {
	case isSecret && encrypted:
		*secret = NewSecret(strings.TrimSpace(yamltext.Plain(text)))
	case isSecret:
		d.Reject(key, "is stored as plain text; set it again with `pulumi config set --secret %s`", key)
	case encrypted:
		d.Reject(key, "is encrypted, but holds no secret and must be readable offline; set it again without --secret")
	case n.Kind == yaml.ScalarNode && rewritten(n, v) != "":
		before := len(*d.Problems)
		d.Reject(key, "%s %s", quote(n.Value), rewritten(n, v))
		d.unread = append(d.unread, (*d.Problems)[before:]...)
	case n.Kind == yaml.ScalarNode:
		done, err := d.scalar(key, n, target, tag)
		if err != nil {
			d.Reject(key, "%s %v", quote(n.Value), err)
		}
		return done
	default:
		if node, ok := target.(*Node); ok {
			node.Machine = d.s.NodeDefaults
			node.Disks = slices.Clone(node.Disks)
		}
		return false
	}
	return true
}

// rewritten says how Pulumi, which reads an unquoted value as a number or a date if it can, would change n.
func rewritten(n *yaml.Node, v reflect.Value) string {
	var read any
	switch isText := v.Kind() == reflect.String; {
	case n.Style != 0 || n.Tag == "" || n.Tag == "!!str" || n.Tag == "!!null" || v.Kind() == reflect.Slice:
	case !isText && len(n.Value) > 1 && n.Value[0] == '0' && strings.Trim(n.Value, "0123456789") == "":
		return "starts with a zero, which YAML reads as octal; drop the zero"
	case isText && n.Decode(&read) == nil:
		if text, err := json.Marshal(read); err != nil || string(text) != n.Value {
			return fmt.Sprintf("would reach the cluster as %v; put it in quotes", read)
		}
	}
	return ""
}

func (d *decoder) scalar(key string, n *yaml.Node, target any, tag reflect.StructTag) (done bool, err error) {
	text := strings.TrimSpace(n.Value)
	switch target := target.(type) {
	case *netip.Addr:
		*target, err = parseHost(text, d.s.Network.CIDR)
	case *netip.Prefix:
		*target, err = parsePrefix(text)
	case *time.Duration:
		if *target, err = parseDuration(text); err == nil && tag.Get("unit") == "second" && (*target < time.Second || *target%time.Second != 0) {
			err = errors.New("is not valid; use a whole number of seconds, at least 1s")
		}
	case *string:
		if n.Tag == "!!null" {
			n.Value = ""
		}
		// A variable is free text, and keeps its spaces. The line break that ends a block is not part of it.
		if strings.HasPrefix(key, "apps.vars.") && !strings.ContainsAny(n.Value, "\r\n") {
			*target = n.Value
			return true, nil
		}
		return false, nil
	default:
		return false, nil
	}
	return true, err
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
