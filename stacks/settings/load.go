package settings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/strictyaml"
)

// MaxFileSize is the largest stack file that is read.
const MaxFileSize = 1 << 20

// maxValues bounds the work that YAML aliases can multiply.
const maxValues = 200_000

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
	documents, problem := strictyaml.Documents(data, maxValues)
	if problem != nil {
		problem.Key = FileName(stack)
		return nil, Problems{*problem}
	}
	var file struct {
		Config yaml.Node `yaml:"config"`
	}
	if len(documents) > 0 {
		if err := documents[0].Decode(&file); err != nil {
			return nil, Problems{{Key: FileName(stack), Message: "is not a valid stack file: " + err.Error()}}
		}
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
		value := &yaml.Node{Kind: yaml.ScalarNode, Tag: decryptedTag, Value: config[key]}
		if !slices.Contains(secretKeys, key) {
			value = strictyaml.Inline(config[key])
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
	s, r := &Settings{Stack: stack}, newReport()
	if !stackName.MatchString(stack) {
		*r.Problems = append(*r.Problems, badStackName(stack))
	}
	strictyaml.Decoder{Report: r.Report, Unknown: "is not a setting", Custom: decoder{r.Report, s}.custom}.Decode(root, s)
	(&validator{report: r, s: s}).all()
	if r.Problems.Err() != nil {
		return nil, *r.Problems
	}
	return s, *r.Problems
}

func badStackName(stack string) Problem {
	return Problem{Key: "stack", Message: quote(stack) + " cannot name a stack; use up to 30 lower-case letters, digits and dashes"}
}
