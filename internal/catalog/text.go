package catalog

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// In a definition, ${NAME} in capitals is a variable and $${NAME} is the text
// ${NAME}. Every other $ is text.
var (
	tokenPattern = regexp.MustCompile(`\$?\$\{([A-Z][A-Z0-9_]*)\}`)
	dollarRun    = regexp.MustCompile(`\$\$+`)
)

// rewrite maps the text and the variables of s separately.
func rewrite(s string, text, variable func(string) string) string {
	var out, pending strings.Builder
	end := 0
	for _, m := range tokenPattern.FindAllStringSubmatchIndex(s, -1) {
		pending.WriteString(s[end:m[0]])
		end = m[1]
		if s[m[0]+1] == '$' {
			pending.WriteString(s[m[0]+1 : end])
			continue
		}
		out.WriteString(text(pending.String()))
		out.WriteString(variable(s[m[2]:m[3]]))
		pending.Reset()
	}
	return out.String() + text(pending.String()+s[end:])
}

func same(s string) string { return s }

func token(name string) string { return "${" + name + "}" }

// variablesIn lists the variables that s uses.
func variablesIn(s string) []string {
	if !strings.Contains(s, "${") {
		return nil
	}
	var names []string
	rewrite(s, same, func(name string) string {
		names = append(names, name)
		return ""
	})
	return names
}

// resolve is s as a stack with these variables sees it.
func resolve(s string, vars map[string]string) string {
	return rewrite(s, same, func(name string) string { return vars[name] })
}

// literal keeps Flux's substitution from reading anything in s.
func literal(s string) string { return strings.ReplaceAll(s, "$", "$$") }

// forFlux is s as a manifest must hold it.
func forFlux(s string) string { return rewrite(s, literal, token) }

// stringToken is a variable that stays a string whatever its value.
//
// Flux substitutes in YAML that kustomize has written, and kustomize drops
// quotes that look needless, so "${PORT}" would become a number and a value
// with ": " a mapping. The line break in this suffix, which matches nothing,
// makes kustomize write a block scalar instead.
func stringToken(name string) string {
	if name == "DOMAIN" {
		return token(name) // the commonest by far, and always plain text
	}
	return "${" + name + "%as-text\n}"
}

// asString is forFlux for fields that accept only strings.
func asString(s string) string { return rewrite(s, literal, stringToken) }

// forContainer is asString for a container's command and environment, where
// the kubelet also reads $$ as $. Its $(NAME) references still work.
func forContainer(s string) string {
	return rewrite(s, func(text string) string {
		return literal(dollarRun.ReplaceAllStringFunc(text, func(run string) string { return run + run[1:] }))
	}, stringToken)
}

func each(list []string, f func(string) string) []string {
	var out []string
	for _, s := range list {
		out = append(out, f(s))
	}
	return out
}

// nodeForFlux copies a user's own YAML with forFlux applied throughout.
func nodeForFlux(n *yaml.Node) *yaml.Node { return copyNode(n, forFlux) }

// copyNode leaves comments behind, so that editing one does not make the rendered files stale.
func copyNode(n *yaml.Node, text func(string) string) *yaml.Node {
	out := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Value: text(n.Value)}
	if n.Kind == yaml.ScalarNode {
		out.Style = n.Style
	}
	for _, child := range n.Content {
		out.Content = append(out.Content, copyNode(child, text))
	}
	return out
}

// lookup follows keys through mappings, and returns nil where one is missing.
func lookup(n *yaml.Node, keys ...string) *yaml.Node {
	if len(keys) == 0 || n == nil {
		return n
	}
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == keys[0] {
			return lookup(n.Content[i+1], keys[1:]...)
		}
	}
	return nil
}

// textAt is the scalar that lookup finds, or "".
func textAt(n *yaml.Node, keys ...string) string {
	if found := lookup(n, keys...); found != nil {
		return found.Value
	}
	return ""
}
