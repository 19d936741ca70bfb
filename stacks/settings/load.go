package settings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxFileSize is the largest stack file that is read.
const MaxFileSize = 1 << 20

var stackName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,28}[a-z0-9])?$`)

// FileName is the name of a stack's file.
func FileName(stack string) string { return "Pulumi." + stack + ".yaml" }

// Stacks lists the stacks that have a file in projectDir, sorted.
func Stacks(projectDir string) ([]string, error) {
	files, err := os.ReadDir(projectDir)
	if err != nil {
		return nil, err
	}
	var stacks []string
	for _, f := range files {
		name := strings.TrimSuffix(strings.TrimPrefix(f.Name(), "Pulumi."), ".yaml")
		if f.Name() == FileName(name) {
			stacks = append(stacks, name)
		}
	}
	return stacks, nil
}

// LoadFile reads a stack's file without Pulumi, so secrets are set but empty.
// The settings are nil unless every problem is a warning.
func LoadFile(projectDir, stack string) (*Settings, Problems) {
	if !stackName.MatchString(stack) {
		return nil, Problems{badStackName(stack)}
	}
	f, err := os.Open(filepath.Join(projectDir, FileName(stack)))
	if errors.Is(err, fs.ErrNotExist) {
		remedy := "run this from the project's folder"
		if stacks, _ := Stacks(projectDir); len(stacks) > 0 {
			remedy = "the stacks here are " + strings.Join(stacks, ", ")
		}
		return nil, Problems{{Key: FileName(stack), Message: "does not exist; " + remedy}}
	}
	var data []byte
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(f, MaxFileSize+1))
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		return nil, Problems{{Key: FileName(stack), Message: err.Error()}}
	}
	return Parse(stack, data)
}

// Parse is LoadFile for a file that is already in memory.
func Parse(stack string, data []byte) (*Settings, Problems) {
	if len(data) > MaxFileSize {
		return nil, Problems{{Key: FileName(stack), Message: fmt.Sprintf("is larger than the limit of %d bytes", MaxFileSize)}}
	}
	var file struct {
		Config yaml.Node `yaml:"config"`
	}
	if err := yaml.Unmarshal(data, &file); err != nil {
		return nil, Problems{{Key: FileName(stack), Message: "is not a valid stack file: " + err.Error() + "; indent with spaces, and put a plain space after each colon"}}
	}
	if file.Config.Kind != yaml.MappingNode {
		return nil, Problems{{Key: FileName(stack), Message: "has no `config:` mapping; put the " + Project + ": keys under one"}}
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	for pair := range slices.Chunk(file.Config.Content, 2) {
		if name, ours := ownKey(pair[0].Value); ours {
			root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: name, Line: pair[0].Line}, pair[1])
		}
	}
	return load(stack, root)
}

// FromConfig reads the configuration that Pulumi hands a program: full keys,
// with lists and mappings as JSON. secretKeys are those stored encrypted.
func FromConfig(stack string, config map[string]string, secretKeys []string) (*Settings, Problems) {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		name, ours := ownKey(key)
		if !ours {
			continue
		}
		value := &yaml.Node{Kind: yaml.ScalarNode, Value: config[key]}
		var doc yaml.Node
		if slices.Contains(secretKeys, key) {
			value.Tag = decryptedTag
		} else if strings.IndexAny(config[key], "[{") == 0 && yaml.Unmarshal([]byte(config[key]), &doc) == nil {
			value = doc.Content[0]
		}
		root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: name}, value)
	}
	s, problems := load(stack, root)
	for i := range problems {
		problems[i].Line = 0 // lines of Pulumi's JSON, not of the file
	}
	return s, problems
}

// ownKey strips the project's prefix. Pulumi gives a key without one to the project too.
func ownKey(key string) (name string, ours bool) {
	namespace, name, prefixed := strings.Cut(strings.TrimSpace(key), ":")
	if !prefixed {
		return namespace, true
	}
	return name, namespace == Project
}

func load(stack string, root *yaml.Node) (*Settings, Problems) {
	s := &Settings{Stack: stack}
	d := decoder{report: newReport(), s: s}
	if !stackName.MatchString(stack) {
		d.problems = append(d.problems, badStackName(stack))
	}
	setDefaults(reflect.ValueOf(s).Elem())
	d.section("", root, reflect.ValueOf(s).Elem())
	if d.values < maxValues {
		(&validator{report: d.report, s: s}).all()
	}
	if d.problems.Err() != nil {
		return nil, d.problems
	}
	return s, d.problems
}

func badStackName(stack string) Problem {
	return Problem{Key: "stack", Message: quote(stack) + " cannot name a stack; use up to 30 lower-case letters, digits and dashes"}
}
