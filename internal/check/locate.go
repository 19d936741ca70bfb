package check

import (
	"bytes"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/check/source"
)

// document is where one manifest starts in its file.
type document struct {
	kind, name string
	line       int
}

// locate gives each finding the line on which its object is written. kustomize
// keeps no lines, so the few files that have findings are read again.
func locate(repo *source.Source, findings Findings) Findings {
	files := map[string][]document{}
	for i, f := range findings {
		if f.Line > 0 || f.Object == "" || !repo.IsFile(f.File) {
			continue
		}
		if _, read := files[f.File]; !read {
			files[f.File] = documents(repo, f.File)
		}
		kind, _, _ := strings.Cut(f.Object, "/")
		name := f.Object[strings.LastIndex(f.Object, "/")+1:]
		for _, d := range files[f.File] {
			// A prefix or a variable may have changed the name, so the first of its kind is the fallback.
			if d.kind == kind && d.name != "" && (d.name == name || findings[i].Line == 0) {
				findings[i].Line = d.line
			}
		}
	}
	return findings
}

func documents(repo *source.Source, file string) (docs []document) {
	data, _ := repo.ReadFile(file) // A finding in an unreadable file has no line.
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var manifest struct {
			Kind     yaml.Node `yaml:"kind"`
			Metadata struct {
				Name string `yaml:"name"`
			} `yaml:"metadata"`
		}
		if decoder.Decode(&manifest) != nil {
			return docs
		}
		docs = append(docs, document{manifest.Kind.Value, manifest.Metadata.Name, manifest.Kind.Line})
	}
}
