package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// Overlay is the part of a Flux Kustomization that shapes its build.
type Overlay struct {
	Path                    string        `json:"path"`
	TargetNamespace         string        `json:"targetNamespace"`
	NamePrefix              string        `json:"namePrefix"`
	NameSuffix              string        `json:"nameSuffix"`
	Components              []string      `json:"components"`
	IgnoreMissingComponents bool          `json:"ignoreMissingComponents"`
	Patches                 []types.Patch `json:"patches"`
	Images                  []types.Image `json:"images"`

	// API versions before v1 have these as well.
	PatchesStrategicMerge []json.RawMessage `json:"patchesStrategicMerge"`
	PatchesJSON6902       []struct {
		Patch  json.RawMessage `json:"patch"`
		Target *types.Selector `json:"target"`
	} `json:"patchesJson6902"`
}

// Remote is a URL that a kustomization refers to and the build left out.
type Remote struct {
	URL string
	// File is the kustomization that names it.
	File string
	// Base is true for resources and components, and false for patches and generator inputs.
	Base bool
	// Included is true when the source brings it in, through spec.include or a submodule.
	Included bool
}

// Built is what a tier applies, as far as it can be seen offline.
type Built struct {
	Objects []*Object
	Remotes []Remote
	// Failure is why it does not build. Objects then holds what builds without the broken files,
	// so that one of them does not hide all the rest, and Lost the names and the text of those.
	Failure *BuildError
	Lost    string
}

// Build turns a folder into objects as kustomize-controller does, but in process and offline.
func Build(src *Source, spec Overlay) Built {
	p := newPlan(src, false)
	objects, err := p.run(spec)
	if err != nil && len(p.remotes) > 0 {
		// A patch may be meant for an object in a remote base.
		p = newPlan(src, true)
		objects, err = p.run(spec)
	}
	if err != nil {
		return salvage(src, spec, p.explain(err, Clean(spec.Path)))
	}
	return Built{Objects: objects, Remotes: p.remotes}
}

func (p *plan) run(spec Overlay) ([]*Object, error) {
	dir := Clean(spec.Path)
	if err := p.addRoot(dir, spec); err != nil {
		return nil, err
	}
	if objects, ok := p.inParts(dir); ok {
		return objects, nil
	}
	return p.objects(dir)
}

func (p *plan) objects(dir string) (objects []*Object, err error) {
	bodies, err := p.bodies(dir)
	if err != nil {
		return nil, err
	}
	for _, body := range bodies {
		o := NewObject(body, p.src.Origin(p.takeOrigin(body, dir)))
		if o.Name == "" || o.Kind == "" || o.Version == "" {
			return nil, &BuildError{File: o.File, Reason: "an object lacks apiVersion, kind or metadata.name"}
		}
		objects = append(objects, o)
	}
	return objects, nil
}

// kustomize keeps its OpenAPI schema in unguarded globals.
var kustomizeLock sync.Mutex

func (p *plan) kustomize(dir string, disk files) (resources resmap.ResMap, err error) {
	kustomizeLock.Lock()
	defer kustomizeLock.Unlock()
	defer func() {
		if recover() != nil {
			err = errors.New("kustomize crashed on a malformed manifest or patch")
		}
		// Parsing the built-in schema costs more than most builds. It is parsed
		// only when a patch asks for it, and kept unless a tier brought its own.
		if p.ownSchema {
			openapi.ResetOpenAPI()
		}
	}()
	return krusty.MakeKustomizer(&krusty.Options{
		LoadRestrictions: types.LoadRestrictionsNone,
		PluginConfig:     types.DisabledPluginConfig(),
	}).Run(disk, path.Join(mount, dir))
}

// takeOrigin removes the annotation in which kustomize names an object's file, and returns that file.
func (p *plan) takeOrigin(body Fields, dir string) string {
	const key = "config.kubernetes.io/origin"
	annotations := body.Map("metadata", "annotations")
	origin := annotations.Text(key)
	delete(annotations, key)
	if len(annotations) == 0 {
		delete(body.Map("metadata"), "annotations")
	}
	for line := range strings.Lines(origin) {
		if field, file, _ := strings.Cut(line, ": "); field == "path" || field == "configuredIn" {
			return path.Join(dir, strings.Trim(file, "'\"\n"))
		}
	}
	return p.folders[dir].file
}

// plain converts YAML to the values of Fields.
func plain(n *kyaml.Node) any {
	switch n.Kind {
	case kyaml.MappingNode:
		m := make(map[string]any, len(n.Content)/2)
		for i := 0; i+1 < len(n.Content); i += 2 {
			m[n.Content[i].Value] = plain(n.Content[i+1])
		}
		return m
	case kyaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			list[i] = plain(item)
		}
		return list
	case kyaml.AliasNode:
		return plain(n.Alias)
	}
	switch n.ShortTag() {
	case kyaml.NodeTagNull:
		return nil
	case kyaml.NodeTagBool:
		return strings.EqualFold(n.Value, "true")
	case kyaml.NodeTagInt, kyaml.NodeTagFloat:
		var number any
		if n.Decode(&number) == nil && json.Valid(fmt.Append(nil, number)) {
			return json.Number(fmt.Sprint(number))
		}
	}
	return n.Value
}

// BuildError says why a tier does not build.
type BuildError struct {
	// File is empty when the fault is in the Flux Kustomization itself.
	File, Reason string
	// Unsure means that the build may only have failed for want of a remote base.
	Unsure bool
}

func (e *BuildError) Error() string { return e.Reason }

var noTarget = regexp.MustCompile(`no matches for|no resource matches|nothing selected|unable to find|does not exist; cannot merge|cannot be mapped`)

// explain finds the file to blame, since kustomize's errors repeat the whole chain of folders instead.
func (p *plan) explain(err error, dir string) *BuildError {
	if known, ok := errors.AsType[*BuildError](err); ok {
		known.File = p.src.Origin(known.File)
		return known
	}
	for _, name := range slices.Sorted(maps.Keys(p.manifests)) {
		if _, err := parse(p.manifests[name]); err != nil {
			return &BuildError{File: p.src.Origin(name), Reason: brief(err)}
		}
	}
	return &BuildError{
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
	text := quoted.ReplaceAllString(chain.ReplaceAllString(err.Error(), ""), "…")
	// After any fault in a file, kustomize tries it as a folder, and reports that too.
	text, _, _ = strings.Cut(text, "': must build at directory")
	text = strings.NewReplacer(
		mount+"/", "", "././", "", "error unmarshaling JSON: while decoding JSON: json: ", "", "MalformedYAMLError: ", "", "error converting YAML to JSON: ", "",
		"missing Resource metadata", "this file is not a Kubernetes manifest",
	).Replace(text)
	const limit = 300
	if text = Redact(strings.Join(strings.Fields(text), " ")); len(text) > limit {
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
func Loose(src *Source, dir, holding string) []*Object {
	var objects []*Object
	src.Walk(dir, func(name string, isDir bool) bool {
		if isDir || !IsYAML(name) || len(objects) > MaxDocuments {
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
