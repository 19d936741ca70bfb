package knowledge

import (
	"embed"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/yamltext"
)

// FileName is the user's own knowledge file, at the repository's root.
const FileName = ".coldstart-check.yaml"

//go:embed data/*.yaml
var builtin embed.FS

// Load returns the built-in knowledge under the entries of a user's file, which may be empty.
func Load(user []byte) (*Base, error) {
	base, err := parse(FileName, user)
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
		b, err := parse("built-in "+f.Name(), data)
		if err != nil {
			return nil, err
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

var kindPattern = regexp.MustCompile(`^(\*\.)?[a-z0-9.-]+$|^[a-z0-9.-]+/[A-Z][A-Za-z0-9]*$`)

func parse(file string, data []byte) (*Base, error) {
	var b Base
	var problems yamltext.Problems
	d := yamltext.Decoder{Report: yamltext.NewReport(file, &problems)}
	// Kinds that could never match are refused.
	d.Custom = func(key string, n *yaml.Node, v reflect.Value, tag reflect.StructTag) bool {
		switch name, kind := tag.Get("key"), strings.TrimSpace(n.Value); {
		case v.Kind() != reflect.String:
		case name == "kind" && !strings.Contains(kind, "/"):
			d.Reject(key, "must be group/Kind")
		case (name == "kinds" || name == "clusterScoped") && !kindPattern.MatchString(kind):
			d.Reject(key, "%q must be an API group or group/Kind, such as cert-manager.io/Certificate", kind)
		}
		return false
	}
	switch documents, problem := yamltext.Documents(data); {
	case problem != nil:
		problem.File = file
		return nil, *problem
	case len(documents) > 1:
		d.Errorf("", "it holds more than one YAML document; merge them")
	case len(documents) == 1:
		d.Decode(documents[0], &b)
	}
	return &b, problems.Sorted().Err()
}

// UnmarshalText reads Kind/name or Kind/namespace/name.
func (r *Ref) UnmarshalText(text []byte) error {
	parts := strings.Split(string(text), "/")
	if len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") || parts[0] == strings.ToLower(parts[0]) {
		return errors.New("must be Kind/name or Kind/namespace/name, such as Secret/flux-system/sops-age")
	}
	*r = Ref{Kind: parts[0], Name: parts[len(parts)-1]}
	if len(parts) == 3 {
		r.Namespace = parts[1]
	}
	return nil
}
