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
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/yamltext"
)

// Problem is one thing wrong with a stack's configuration: its Key, a Message with the
// way out, its Line in the stack file or 0, and whether it is only a Warning.
type Problem = yamltext.Problem

// Problems is every problem found. Err joins those that are not warnings, and Warnings returns the others.
type Problems = yamltext.Problems

// MaxFileSize is the largest stack file that is read.
const MaxFileSize = 1 << 20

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
		// Pulumi.dev.deploy.yaml and an editor's copies are not stacks.
		if f.Name() == FileName(name) && StackNamePattern.MatchString(name) && !f.IsDir() {
			stacks = append(stacks, name)
		}
	}
	return stacks, nil
}

// CheckStackName refuses a name that no stack can have.
func CheckStackName(stack string) Problems {
	if StackNamePattern.MatchString(stack) {
		return nil
	}
	return Problems{{Key: "stack", Message: quote(stack) + " cannot name a stack; use up to 30 lower-case letters, digits and dashes"}}
}

// LoadAll reads every stack's file. After an error, it still returns the stacks that are valid.
func LoadAll(projectDir string) (stacks []*Settings, err error) {
	names, err := Stacks(projectDir)
	for _, name := range names {
		if s, problems := LoadFile(projectDir, name); s != nil {
			stacks = append(stacks, s)
		} else if err == nil {
			err = fmt.Errorf("stack %s: %w", name, problems.Err())
		}
	}
	return stacks, err
}

// LoadFile reads a stack's file without Pulumi, so secrets are set but empty.
// The settings are nil unless every problem is a warning.
func LoadFile(projectDir, stack string) (*Settings, Problems) {
	if problems := CheckStackName(stack); problems != nil {
		return nil, problems
	}
	data, err := readFile(projectDir, stack)
	if errors.Is(err, fs.ErrNotExist) {
		remedy := "run this from the project's folder"
		if stacks, _ := Stacks(projectDir); len(stacks) > 0 {
			remedy = "the stacks here are " + strings.Join(stacks, ", ")
		}
		return nil, Problems{{Key: FileName(stack), Message: "does not exist; " + remedy}}
	}
	if err != nil {
		return nil, Problems{{Key: FileName(stack), Message: err.Error()}}
	}
	return Parse(stack, data)
}

func readFile(projectDir, stack string) ([]byte, error) {
	f, err := os.Open(filepath.Join(projectDir, FileName(stack)))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, MaxFileSize+1))
	return data, errors.Join(err, f.Close())
}

// Parse is LoadFile for a file that is already in memory.
func Parse(stack string, data []byte) (*Settings, Problems) {
	d := newDecoder(stack)
	d.file(data)
	return d.result()
}

// Unread lists what a stack's file says that Pulumi drops or rewrites before a
// program sees it, and that FromConfig therefore cannot report.
func Unread(projectDir, stack string) Problems {
	d := newDecoder(stack)
	// Without a file, Pulumi took the configuration from elsewhere.
	if data, err := readFile(projectDir, stack); err == nil {
		d.file(data)
	}
	return d.unread
}

// FromConfig reads the configuration that Pulumi hands a program: full keys,
// with lists and mappings as JSON. secretKeys are those stored encrypted.
func FromConfig(stack string, config map[string]string, secretKeys []string) (*Settings, Problems) {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		value := &yaml.Node{Kind: yaml.ScalarNode, Tag: decryptedTag, Value: config[key]}
		if !slices.Contains(secretKeys, key) {
			value = yamltext.Inline(config[key])
		}
		root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	}
	d := newDecoder(stack)
	d.config(root)
	s, problems := d.result()
	for i := range problems {
		problems[i].Line = 0 // lines of Pulumi's JSON, not of the file
	}
	return s, problems
}

// pulumiKeys are the keys that Pulumi reads at the top of a stack file. It passes over any other.
var pulumiKeys = []string{"config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment"}

// file reads a stack file.
func (d *decoder) file(data []byte) {
	name := FileName(d.s.Stack)
	if len(data) > MaxFileSize {
		d.Errorf(name, "is larger than the limit of %d bytes", MaxFileSize)
		return
	}
	documents, problem := yamltext.Documents(data)
	if problem != nil {
		problem.Key, problem.Message = name, fmt.Sprintf("line %d: %s", problem.Line, problem.Message)
		*d.Problems = append(*d.Problems, *problem)
		return
	}
	var config *yaml.Node
	if len(documents) > 1 {
		d.lose(Problem{Key: name, Line: documents[1].Line, Message: "has a second YAML document, which Pulumi ignores; remove the --- above this line, and keep one `config:`"})
	}
	for i := 0; len(documents) > 0 && documents[0].Kind == yaml.MappingNode && i < len(documents[0].Content); i += 2 {
		key, value := documents[0].Content[i], documents[0].Content[i+1]
		stray := Problem{Key: yamltext.Join("", key.Value), Line: key.Line, Message: "is outside `config:`, so Pulumi ignores it; indent it under `config:`, or remove it"}
		switch {
		case key.Value == "config" && config == nil:
			config = value
		case key.Value == "config":
			stray.Message = "is given twice; keep one"
			d.lose(stray)
		case strings.Contains(key.Value, ":") || isSetting(key.Value) && value.Anchor == "" || yamltext.Nearest(key.Value, pulumiKeys[:1]) != "":
			d.lose(stray)
		case !slices.Contains(pulumiKeys, key.Value) && value.Anchor == "" && !strings.HasPrefix(key.Value, "x-"):
			stray.Warning = true
			d.lose(stray)
		}
	}
	if config == nil || config.Kind != yaml.MappingNode {
		d.Errorf(name, "has no `config:` mapping; put the %s: keys under one", Project)
		return
	}
	d.config(config)
}

func isSetting(name string) bool {
	_, found := yamltext.Field(reflect.TypeFor[Settings](), name)
	return found
}

// config reads the project's keys. Pulumi gives a key without a namespace to the project too.
func (d *decoder) config(config *yaml.Node) {
	*d.Problems = append(*d.Problems, CheckStackName(d.s.Stack)...)
	root := &yaml.Node{Kind: yaml.MappingNode}
	for pair := range slices.Chunk(config.Content, 2) {
		key := strings.TrimSpace(pair[0].Value)
		namespace, name, prefixed := strings.Cut(key, ":")
		foreign := Problem{Key: yamltext.Join("", key), Line: pair[0].Line, Message: "is not in the namespace " + Project + ", so it is not read; "}
		switch {
		case !prefixed || namespace == Project:
			root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: strings.TrimPrefix(key, Project+":"), Line: pair[0].Line}, pair[1])
		case yamltext.Nearest(namespace, []string{Project}) != "" || isSetting(name):
			// A provider's own key may have the name of one of ours.
			foreign.Warning = yamltext.Nearest(namespace, []string{Project}) == ""
			foreign.Message += "did you mean " + Project + ":" + yamltext.Join("", name) + "?"
			*d.Problems = append(*d.Problems, foreign)
		case isSetting(namespace):
			foreign.Warning, foreign.Message = true, foreign.Message+"put "+yamltext.Join("", name)+" under "+Project+":"+namespace
			*d.Problems = append(*d.Problems, foreign)
		}
	}
	yamltext.Decoder{Report: d.Report, Unknown: "is not a setting", Formats: formats, Custom: d.custom}.Decode(root, d.s)
	(&validator{d.Report, d.s}).all()
}

func (d *decoder) result() (*Settings, Problems) {
	if d.Problems.Err() != nil {
		return nil, *d.Problems
	}
	return d.s, *d.Problems
}
