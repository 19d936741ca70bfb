package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// Limits on one file. The second stops a few aliases from expanding without end.
const (
	maxFileBytes = 256 << 10
	maxNodes     = 50_000
)

var yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

// parse reads every definition in a file. One with mistakes is returned too,
// so that the apps which depend on it are not blamed as well.
func parse(file string, data []byte, problems *Problems) []*app {
	fail := func(line int, message string) {
		*problems = append(*problems, Problem{File: file, Line: line, Message: message})
	}
	if len(data) > maxFileBytes {
		fail(0, fmt.Sprintf("larger than %d KiB; split it into several files", maxFileBytes>>10))
		return nil
	}
	if len(bytes.TrimSpace(data)) == 0 {
		// More likely a failed save than a wish to stop the app.
		fail(0, "the file is empty; restore it, or delete it to remove its app")
		return nil
	}
	var apps []*app
	budget := maxNodes
	documents := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			return apps
		}
		if err != nil {
			line, message := 1, err.Error()
			if m := yamlError.FindStringSubmatch(message); m != nil {
				n, _ := strconv.Atoi(m[1])
				line, message = max(n, 1), m[2]
			}
			fail(line, "not valid YAML: "+message+" (indent with spaces, and quote a ${VARIABLE} inside [ ] or { })")
			return apps
		}
		root := expand(document.Content[0], &budget)
		if budget < 0 {
			fail(document.Line, fmt.Sprintf("more than %d values once aliases are expanded; write fewer", maxNodes))
			return apps
		}
		if isNull(root) {
			continue
		}
		a := &app{source: source{file: file, lines: map[string]int{"": root.Line}, problems: problems}}
		before := len(*problems)
		a.decode(reflect.ValueOf(&a.Definition).Elem(), root, "", "")
		if len(*problems) == before {
			a.validate()
		}
		apps = append(apps, a)
	}
}

// expand copies n with aliases and merge keys replaced by what they stand for.
func expand(n *yaml.Node, budget *int) *yaml.Node {
	if *budget--; *budget < 0 {
		return &yaml.Node{}
	}
	if n.Kind == yaml.AliasNode {
		return expand(n.Alias, budget)
	}
	out := *n
	out.Anchor, out.Content = "", make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		out.Content[i] = expand(child, budget)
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

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }
