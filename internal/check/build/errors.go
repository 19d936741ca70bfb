package build

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/provider"

	"coldstart/internal/check/source"
)

// Error says why a tier does not build.
type Error struct {
	// File is empty when the fault is in the Flux Kustomization itself.
	File, Reason string
	// Unsure means that the build may only have failed for want of a remote base.
	Unsure bool
}

func (e *Error) Error() string { return e.Reason }

var noTarget = regexp.MustCompile(`no matches for|no resource matches|nothing selected|unable to find|does not exist; cannot merge|cannot be mapped`)

// explain finds the file to blame, since kustomize's errors repeat the whole chain of folders instead.
func (p *plan) explain(err error, dir string) *Error {
	var known *Error
	if errors.As(err, &known) {
		if known.File != "" {
			known.File = p.src.Origin(known.File)
		}
		return known
	}
	for _, name := range slices.Sorted(maps.Keys(p.manifests)) {
		if _, err := parse(p.manifests[name]); err != nil {
			return &Error{File: p.src.Origin(name), Reason: brief(err)}
		}
	}
	return &Error{
		File: p.src.Origin(p.folders[dir].file), Reason: brief(err),
		Unsure: len(p.remotes) > 0 && noTarget.MatchString(err.Error()),
	}
}

var (
	// quoted matches the places where an error repeats its input, which may be a Secret.
	quoted = regexp.MustCompile("(?s)" + strings.Join([]string{
		"`.*`", `\[patch: ".*"\]`, `map\[.*\]`, `\{.*\}`, `(literal sources?|value:?|from) [\["].*[\]"]`,
		`invalid literal source [^,]*`, `line \[.*invalid utf8.*`,
	}, "|"))
	chain = regexp.MustCompile(`(?s)^.*(recursed accumulation of path '[^']*': |accumulating resources: |accumulation err='|loading KV pairs: file sources: \[[^\]]*\]: )`)
)

// brief returns the innermost cause of a parser's or kustomize's error, without the input it quotes.
func brief(err error) string {
	const limit = 300
	text := quoted.ReplaceAllString(chain.ReplaceAllString(err.Error(), ""), "…")
	// After any fault in a file, kustomize tries it as a folder, and reports that too.
	text, _, _ = strings.Cut(text, "': must build at directory")
	text = strings.NewReplacer(
		mount+"/", "", "././", "", "error unmarshaling JSON: while decoding JSON: json: ", "", "MalformedYAMLError: ", "", "error converting YAML to JSON: ", "",
		"missing Resource metadata", "this file is not a Kubernetes manifest",
	).Replace(text)
	text = Redact(strings.Join(strings.Fields(text), " "))
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return text
}

// parse reads manifests as kustomize does.
func parse(data []byte) (docs []Fields, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("it is not a Kubernetes manifest")
		}
	}()
	nodes, err := provider.NewDefaultDepProvider().GetResourceFactory().RNodesFromBytes(data)
	for _, n := range nodes {
		if body, ok := plain(n.YNode()).(map[string]any); ok {
			docs = append(docs, body)
		}
	}
	return docs, err
}

// Loose returns the objects in whichever manifests under dir can be read and
// hold the given text, as written, without building anything.
func Loose(src *source.Source, dir, holding string) []*Object {
	var objects []*Object
	src.Walk(dir, func(name string, isDir bool) bool {
		if isDir || !source.IsYAML(name) || len(objects) > MaxDocuments {
			return isDir
		}
		data, err := src.ReadFile(name)
		if text := string(data); err != nil || !strings.Contains(text, holding) || strings.Count(text, "\n---") > MaxDocuments {
			return false
		}
		docs, _ := parse(data)
		for _, doc := range docs {
			objects = append(objects, NewObject(doc, src.Origin(name)))
		}
		return false
	})
	return objects
}
