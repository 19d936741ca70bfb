package yamltext

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var syntaxError = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)

// Documents returns a file's documents that are not empty, up to the first that cannot be read. Aliases and
// merge keys are replaced by what they stand for, within the limit of CheckAliases.
func Documents(data []byte) ([]*yaml.Node, *Problem) {
	var roots []*yaml.Node
	aliases := newMeasure()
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
		if aliases.size(&document); aliases.growth > maxAliasGrowth {
			return roots, &Problem{Line: document.Line, Message: errAliases.Error()}
		}
		if root := expand(document.Content[0]); !IsEmpty(root) {
			roots = append(roots, root)
		}
	}
}

// Inline reads a list or a mapping that is written in brackets. Any other text is a single value.
func Inline(text string) *yaml.Node {
	if strings.IndexAny(text, "[{") == 0 {
		if roots, problem := Documents([]byte(text)); problem == nil {
			return roots[0]
		}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
}

func expand(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return expand(n.Alias)
	}
	out := *n
	out.Content = nil
	for _, child := range n.Content {
		out.Content = append(out.Content, expand(child))
	}
	if out.Kind == yaml.MappingNode {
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

// Plain is a file's text without what Windows adds to it: a byte order mark, and a carriage return before each line feed.
func Plain[T string | []byte](text T) T {
	return T(strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r\n", "\n"))
}
