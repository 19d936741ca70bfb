package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var syntaxError = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)

// Documents returns a file's documents that are not empty, up to the first that cannot be read. Aliases and
// merge keys are replaced by what they stand for; maxValues stops a few of them from expanding without end.
func Documents(data []byte, maxValues int) ([]*yaml.Node, *Problem) {
	var roots []*yaml.Node
	budget := maxValues
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			m := syntaxError.FindStringSubmatch(err.Error())
			line, _ := strconv.Atoi(m[1]) // The parser leaves the first line's number out.
			return roots, &Problem{Line: max(line, 1), Message: "not valid YAML: " + m[2] +
				"; indent with spaces, put a plain space after each colon, and quote a ${VARIABLE} inside [ ] or { }"}
		}
		root := expand(document.Content[0], &budget)
		if budget < 0 {
			return roots, &Problem{Line: document.Line, Message: fmt.Sprintf("more than %d values once aliases are expanded; use fewer YAML aliases", maxValues)}
		}
		if !IsEmpty(root) {
			roots = append(roots, root)
		}
	}
}

// Inline reads a list or a mapping that is written in brackets. Any other text is a single value.
func Inline(text string) *yaml.Node {
	if strings.IndexAny(text, "[{") == 0 {
		if roots, problem := Documents([]byte(text), 2*len(text)); problem == nil {
			return roots[0]
		}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
}

func expand(n *yaml.Node, budget *int) *yaml.Node {
	if *budget--; *budget < 0 {
		return &yaml.Node{}
	}
	if n.Kind == yaml.AliasNode {
		return expand(n.Alias, budget)
	}
	out := *n
	out.Content = nil
	for i := 0; i < len(n.Content) && *budget >= 0; i++ {
		out.Content = append(out.Content, expand(n.Content[i], budget))
	}
	if out.Kind == yaml.MappingNode && *budget >= 0 {
		out.Content = merge(out.Content)
	}
	return &out
}

func merge(pairs []*yaml.Node) []*yaml.Node {
	var own, merged []*yaml.Node
	taken := map[string]bool{}
	for i := 0; i < len(pairs); i += 2 {
		key, value := pairs[i], pairs[i+1]
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.MappingNode:
			merged = append(merged, value)
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		default:
			own, taken[key.Value] = append(own, key, value), true
		}
	}
	for _, m := range merged {
		for i := 0; m.Kind == yaml.MappingNode && i < len(m.Content); i += 2 {
			if key := m.Content[i]; !taken[key.Value] {
				own, taken[key.Value] = append(own, key, m.Content[i+1]), true
			}
		}
	}
	return own
}
