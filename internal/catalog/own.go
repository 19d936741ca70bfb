package catalog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"coldstart/internal/yamltext"
)

func asString(s string) string { return yamltext.String(s, yamltext.Text) }

func forContainer(s string) string { return yamltext.String(s, yamltext.Container) }

func each(list []string, f func(string) string) []string {
	var out []string
	for _, s := range list {
		out = append(out, f(s))
	}
	return out
}

// ownYAML copies what a user wrote under patches, manifests or chart.values for Flux.
// It leaves comments behind, so that editing one does not make the rendered files stale.
type ownYAML struct {
	root *yaml.Node
	// values marks Helm values, and patch a strategic merge patch.
	values, patch bool
}

func (o ownYAML) forFlux() *yaml.Node { return o.copy(o.root, nil) }

// listItem stands for any index in a path of keys.
const listItem = "[]"

func (o ownYAML) copy(n *yaml.Node, path []string) *yaml.Node {
	if n.Kind == yaml.ScalarNode {
		return o.scalar(n, path)
	}
	out := &yaml.Node{Kind: n.Kind, Tag: n.Tag}
	for i, child := range n.Content {
		switch {
		case n.Kind == yaml.SequenceNode:
			child = o.copy(child, append(path, listItem))
		case i%2 == 1:
			child = o.copy(child, append(path, n.Content[i-1].Value))
		case o.patch && child.Value == "$patch":
			// Kustomize reads this before Flux substitutes.
			child = stringNode(child.Value)
		default:
			child = stringNode(o.text(child.Value))
		}
		out.Content = append(out.Content, child)
	}
	return out
}

func stringNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

func (o ownYAML) substituted() bool { return o.values || !substitutionOff(o.root) }

func (o ownYAML) text(s string) string {
	if !o.substituted() {
		return s
	}
	return asString(s)
}

// scalar gives a value the type of its field where Kubernetes's schema knows it. Elsewhere quotes make it a string.
func (o ownYAML) scalar(n *yaml.Node, path []string) *yaml.Node {
	out := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Style: n.Style, Value: n.Value}
	names := yamltext.Variables(n.Value)
	on, isSwitch := yamltext.Switches[strings.ToLower(n.Value)]
	switch {
	case n.Tag == "!!timestamp":
		// Kustomize would add a time of day.
		out.Tag = "!!str"
	case n.Tag != "!!str" && n.Tag != "!!null" && (o.fieldType(path) == "string" || o.isVersion(n, path)):
		out.Tag = "!!str"
	case n.Tag != "!!str":
	case isSwitch && n.Style == 0 && (o.inValues(path) || o.fieldType(path) == "boolean"):
		// Helm and kubectl read yes, no, on and off as switches. Kustomize does not.
		out.Tag, out.Value = "!!bool", strconv.FormatBool(on)
	case names == nil || !o.substituted():
		out.Value = o.text(n.Value)
	default:
		whole, field := n.Value == yamltext.Variable(names[0]), o.fieldType(path)
		switch {
		case field == "name" || field == "integer" || field == "number" || field == "boolean":
			out.Value = yamltext.Raw(n.Value)
		case whole && (yamltext.BringsQuotes(names[0]) || field != "string" && field != "quantity" && (field != "" || n.Style == 0)):
			out.Value = yamltext.Typed(names[0])
		default:
			out.Value = asString(n.Value)
		}
	}
	return out
}

var versionKey = regexp.MustCompile(`(?i)(tag|version)$`)

// isVersion spots Helm values such as tag: 1.20, which as a number would name another release.
func (o ownYAML) isVersion(n *yaml.Node, path []string) bool {
	return o.inValues(path) && n.Tag == "!!float" && strings.HasSuffix(n.Value, "0") && versionKey.MatchString(strings.Join(path, "."))
}

func (o ownYAML) inValues(path []string) bool {
	return o.values || textAt(o.root, "kind") == "HelmRelease" && len(path) > 2 && path[0] == "spec" && path[1] == "values"
}

// fieldType is a type of OpenAPI's, "int-or-string", "quantity", "name" for what identifies the object, or "" if it is not known.
func (o ownYAML) fieldType(path []string) string {
	switch joined := strings.Join(path, "."); {
	case o.values:
		return ""
	case slices.Contains([]string{"apiVersion", "kind", "metadata.name", "metadata.namespace"}, joined):
		return "name"
	case strings.HasPrefix(joined, "metadata.labels.") || strings.HasPrefix(joined, "metadata.annotations."):
		return "string"
	}
	field := openapi.SchemaForResourceType(kyaml.TypeMeta{APIVersion: textAt(o.root, "apiVersion"), Kind: textAt(o.root, "kind")})
	for i := 0; i < len(path) && field != nil; i++ {
		if path[i] == listItem {
			field = field.Elements()
		} else {
			field = field.Field(path[i])
		}
	}
	switch {
	case field == nil || len(field.Schema.Type) == 0:
		return ""
	case field.Schema.Format == "int-or-string":
		return field.Schema.Format
	case strings.HasPrefix(field.Schema.Description, "Quantity is"):
		return "quantity"
	}
	return field.Schema.Type[0]
}

// textAt follows keys through mappings to a scalar. It returns "" where one is missing.
func textAt(n *yaml.Node, keys ...string) string {
	if len(keys) == 0 {
		return n.Value
	}
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == keys[0] {
			return textAt(n.Content[i+1], keys[1:]...)
		}
	}
	return ""
}

// walk visits n and everything below it, in the order written.
func walk(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		walk(child, visit)
	}
}
