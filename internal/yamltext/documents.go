package yamltext

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var syntaxError = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)

// Documents returns a file's documents that are not empty, up to the first that cannot be read. Aliases and
// merge keys are replaced by what they stand for, within the limit of CheckAliases.
func Documents(data []byte) ([]*yaml.Node, *Problem) {
	if err := CheckAliases(data); err != nil {
		return nil, &Problem{Line: 1, Message: err.Error()}
	}
	var roots []*yaml.Node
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
		if root := expand(document.Content[0]); !IsEmpty(root) {
			roots = append(roots, root)
		}
	}
}

// Each yields the documents of a file that a program wrote, up to the first that cannot be read.
func Each[T any](data []byte) iter.Seq[T] {
	return func(yield func(T) bool) {
		for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
			var document T
			if decoder.Decode(&document) != nil || !yield(document) {
				return
			}
		}
	}
}

// Encode writes documents below a comment of one line.
func Encode[T any](comment string, documents ...T) (text []byte, err error) {
	out := bytes.NewBufferString("# " + comment + "\n")
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	for _, document := range documents {
		err = errors.Join(err, encoder.Encode(document))
	}
	err = errors.Join(err, encoder.Close())
	return out.Bytes(), err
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

// maxAliasGrowth is how many values a file's YAML aliases may add to it.
// A long value counts once for every 64 bytes.
const maxAliasGrowth = 100_000

// CheckAliases refuses YAML whose aliases expand beyond maxAliasGrowth, without
// expanding them: kustomize would, with no limit. Text that is not YAML passes, and the real parser reports it.
func CheckAliases(data []byte) error {
	if !bytes.ContainsRune(data, '&') || !bytes.ContainsRune(data, '*') {
		return nil
	}
	m := measure{sizes: map[*yaml.Node]int{}}
	for document := range Each[yaml.Node](data) {
		if m.size(&document); m.growth > maxAliasGrowth {
			return fmt.Errorf("has YAML aliases that expand beyond the limit of %d values; use fewer YAML aliases", maxAliasGrowth)
		}
	}
	return nil
}

type measure struct {
	sizes  map[*yaml.Node]int
	growth int
}

func (m *measure) size(n *yaml.Node) int {
	const tooLarge = maxAliasGrowth + 1
	if n.Kind == yaml.AliasNode {
		size, complete := m.sizes[n.Alias]
		if !complete {
			size = tooLarge // The alias is inside its own anchor.
		}
		m.growth += size
		return size
	}
	size := 1 + len(n.Value)/64
	for _, child := range n.Content {
		size = min(size+m.size(child), tooLarge)
	}
	if n.Anchor != "" {
		m.sizes[n] = size
	}
	return size
}
