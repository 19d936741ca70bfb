package settings

import (
	"errors"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/strictyaml"
)

// decoder reads what is particular to a stack file.
type decoder struct {
	strictyaml.Report
	s *Settings
}

func (d decoder) custom(key string, n *yaml.Node, v reflect.Value, _ reflect.StructTag) bool {
	target := v.Addr().Interface()
	secret, isSecret := target.(*Secret)
	text, encrypted := secureValue(n)
	switch {
	case isSecret && encrypted:
		*secret = NewSecret(strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")))
	case isSecret:
		d.Reject(key, "is stored as plain text; set it again with `pulumi config set --secret %s`", key)
	case encrypted:
		d.Reject(key, "is encrypted, but holds no secret and must be readable offline; set it again without --secret")
	case n.Kind == yaml.ScalarNode:
		done, err := d.scalar(n, target)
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

func (d decoder) scalar(n *yaml.Node, target any) (done bool, err error) {
	text := strings.TrimSpace(n.Value)
	if n.Style == 0 && len(text) > 1 && text[0] == '0' && strings.Trim(text, "0123456789") == "" {
		return true, errors.New("starts with a zero, which YAML reads as octal; drop the zero")
	}
	switch target := target.(type) {
	case *netip.Addr:
		*target, err = parseAddr(text)
	case *netip.Prefix:
		*target, err = parsePrefix(text)
	case *time.Duration:
		*target, err = parseDuration(text)
	case *string:
		return n.Tag == "!!null", nil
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

var daysPattern = regexp.MustCompile(`^\d{1,5}d$`)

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
