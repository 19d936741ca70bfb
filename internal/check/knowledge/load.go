package knowledge

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/check/source"
)

// FileName is the user's own knowledge file, at the repository's root.
const FileName = ".coldstart-check.yaml"

//go:embed data/*.yaml
var builtin embed.FS

// Load returns the built-in knowledge under the entries of a user's file, which may be empty.
func Load(user []byte) (*Base, error) {
	base, err := parse(user)
	if err != nil {
		return nil, err
	}
	files, err := builtin.ReadDir("data")
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		data, err := builtin.ReadFile("data/" + f.Name())
		if err != nil {
			return nil, err
		}
		b, err := parse(data)
		if err != nil {
			return nil, fmt.Errorf("built-in %s: %w", f.Name(), err)
		}
		base.Before.Kinds = append(base.Before.Kinds, b.Before.Kinds...)
		base.Before.Objects = append(base.Before.Objects, b.Before.Objects...)
		base.Charts = append(base.Charts, b.Charts...)
		base.Remotes = append(base.Remotes, b.Remotes...)
		base.Operators = append(base.Operators, b.Operators...)
		base.ClusterScoped = append(base.ClusterScoped, b.ClusterScoped...)
	}
	return base, nil
}

var (
	unknownField = regexp.MustCompile(`field (\S+) not found in type \S+`)
	wrongType    = regexp.MustCompile("cannot unmarshal !!(\\w+)( `[^`]*`)? into \\S+")
)

func parse(data []byte) (*Base, error) {
	if err := source.CheckAliases(data); err != nil {
		return nil, fmt.Errorf("it %w", err)
	}
	var b Base
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&b); err != nil && !errors.Is(err, io.EOF) {
		if strings.HasPrefix(err.Error(), "yaml: line") {
			return nil, fmt.Errorf("%w; indent with spaces, and put a plain space after each colon", err)
		}
		text := unknownField.ReplaceAllString(err.Error(), `unknown key "$1"`)
		text = wrongType.ReplaceAllString(text, "this key does not take a $1")
		return nil, errors.New(strings.Join(strings.Fields(strings.TrimPrefix(text, "yaml: unmarshal errors:")), " "))
	}
	if rest := new(yaml.Node); decoder.Decode(rest) == nil && rest.Content[0].Tag != "!!null" {
		return nil, errors.New("it holds more than one YAML document; merge them")
	}
	for i, c := range b.Charts {
		if len(c.Names) == 0 {
			return nil, fmt.Errorf("charts[%d] has no names", i)
		}
	}
	if i := slices.IndexFunc(b.Remotes, func(r Remote) bool { return r.URL == "" }); i >= 0 {
		return nil, fmt.Errorf("remotes[%d] has no url", i)
	}
	if i := slices.IndexFunc(b.Operators, func(o Operator) bool { return !strings.Contains(o.Kind, "/") }); i >= 0 {
		return nil, fmt.Errorf("operators[%d].kind must be group/Kind", i)
	}
	return &b, nil
}

var kindPattern = regexp.MustCompile(`^(\*\.)?[a-z0-9.-]+$|^[a-z0-9.-]+/[A-Z][A-Za-z0-9]*$`)

// UnmarshalYAML takes one entry or a list, and refuses entries that could never match.
func (k *Kinds) UnmarshalYAML(n *yaml.Node) error {
	entries := n.Content
	if n.Kind != yaml.SequenceNode {
		entries = []*yaml.Node{n}
	}
	for _, entry := range entries {
		var kind string
		if err := entry.Decode(&kind); err != nil {
			return err
		}
		if kind = strings.TrimSpace(kind); !kindPattern.MatchString(kind) {
			return fmt.Errorf("line %d: %q must be an API group or group/Kind, such as cert-manager.io/Certificate", entry.Line, kind)
		}
		*k = append(*k, kind)
	}
	return nil
}

// UnmarshalYAML reads Kind/name or Kind/namespace/name.
func (r *Ref) UnmarshalYAML(n *yaml.Node) error {
	parts := strings.Split(strings.TrimSpace(n.Value), "/")
	if len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") || parts[0] == strings.ToLower(parts[0]) {
		return fmt.Errorf("line %d: %q must be Kind/name or Kind/namespace/name, such as Secret/flux-system/sops-age", n.Line, n.Value)
	}
	*r = Ref{Kind: parts[0], Name: parts[len(parts)-1]}
	if len(parts) == 3 {
		r.Namespace = parts[1]
	}
	return nil
}
