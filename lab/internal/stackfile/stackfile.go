// Package stackfile edits the lab's copy of a Pulumi.<stack>.yaml.
package stackfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/settings"
)

var (
	keyPattern         = regexp.MustCompile(`^[\w-]+(\.[\w-]+|\[\d+\])*$`)
	stepPattern        = regexp.MustCompile(`[\w-]+|\[\d+\]`)
	placeholderPattern = regexp.MustCompile(`(?i)\bexample\.(com|org|net)\b`)
)

// Edit applies assignments of the form servers[0].memory=16GB. A value is YAML,
// and an empty one removes the key. An index one past the end adds an item.
func Edit(file []byte, assignments ...string) ([]byte, error) {
	return change(file, func(_, config *yaml.Node) error {
		for _, assignment := range assignments {
			key, text, assigns := strings.Cut(assignment, "=")
			if key = strings.TrimPrefix(strings.TrimSpace(key), settings.Project+":"); !assigns || !keyPattern.MatchString(key) {
				return fmt.Errorf("%q is not KEY=VALUE, such as servers[0].memory=16GB", assignment)
			}
			var document yaml.Node
			var value *yaml.Node
			if err := yaml.Unmarshal([]byte(text), &document); err != nil {
				return fmt.Errorf("%s: the value is not YAML: %w", key, err)
			} else if len(document.Content) > 0 {
				value = document.Content[0]
			}
			path := stepPattern.FindAllString(key, -1)
			// Pulumi lets a project's own keys go without the prefix.
			if find(config, path[0]) < 0 {
				path[0] = settings.Project + ":" + path[0]
			}
			if err := assign(config, path, value); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
		return nil
	})
}

// Disown removes the user's secrets and their key, which the lab must not need,
// and moves the example.com placeholders to a name that up accepts.
func Disown(file []byte) ([]byte, error) {
	return change(placeholderPattern.ReplaceAll(file, []byte("lab.test")), func(root, config *yaml.Node) error {
		for _, key := range []string{"encryptionsalt", "encryptedkey", "secretsprovider", "environment"} {
			_ = assign(root, []string{key}, nil)
		}
		for i := len(config.Content) - 2; i >= 0; i -= 2 {
			if value := config.Content[i+1]; value.Kind == yaml.MappingNode && find(value, "secure") >= 0 {
				config.Content = slices.Delete(config.Content, i, i+2)
			}
		}
		return nil
	})
}

func change(file []byte, edit func(root, config *yaml.Node) error) ([]byte, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(file, &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 || find(document.Content[0], "config") < 0 {
		return nil, errors.New("the stack file has no config section")
	}
	root := document.Content[0]
	if err := edit(root, root.Content[find(root, "config")+1]); err != nil {
		return nil, err
	}
	return yaml.Marshal(&document)
}

func find(mapping *yaml.Node, key string) int {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func assign(parent *yaml.Node, path []string, value *yaml.Node) error {
	kind, at, width := yaml.MappingNode, find(parent, path[0]), 2
	if index, isIndex := strings.CutPrefix(path[0], "["); isIndex {
		kind, width = yaml.SequenceNode, 1
		if at, _ = strconv.Atoi(strings.TrimSuffix(index, "]")); at > len(parent.Content) {
			return fmt.Errorf("%s is past the end of a list of %d", path[0], len(parent.Content))
		} else if at == len(parent.Content) {
			at = -1
		}
	}
	if parent.Kind == 0 || parent.Tag == "!!null" {
		*parent = yaml.Node{Kind: kind}
	}
	switch {
	case parent.Kind != kind:
		return fmt.Errorf("what is there cannot hold %s", path[0])
	case at < 0 && value == nil:
		return nil
	case at < 0:
		at = len(parent.Content)
		if kind == yaml.MappingNode {
			parent.Content = append(parent.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: path[0]})
		}
		parent.Content = append(parent.Content, &yaml.Node{})
	}
	switch slot := at + width - 1; {
	case len(path) > 1:
		return assign(parent.Content[slot], path[1:], value)
	case value == nil:
		parent.Content = slices.Delete(parent.Content, at, at+width)
	default:
		parent.Content[slot] = value
	}
	return nil
}
