// Package build turns a folder into objects as kustomize-controller does, but
// in process and offline, and applies Flux's variable substitution to them.
package build

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"coldstart/internal/check/source"
)

// Spec is the part of a Flux Kustomization that shapes its build.
type Spec struct {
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

// Result is what a tier applies, as far as it can be seen offline.
type Result struct {
	Objects []*Object
	Remotes []Remote
	// Lost is the names and the text of the files that a failed build left out.
	Lost string
}

// Run builds one tier. Its error is always an *Error. The result then holds what
// builds without the broken files, so that one of them does not hide all the rest.
func Run(src *source.Source, spec Spec) (Result, error) {
	p := newPlan(src, false)
	result, err := p.run(spec)
	if err != nil && len(p.remotes) > 0 {
		// A patch may be meant for an object in a remote base.
		p = newPlan(src, true)
		result, err = p.run(spec)
	}
	if err != nil {
		return salvage(src, spec), p.explain(err, source.Clean(spec.Path))
	}
	return result, nil
}

func (p *plan) run(spec Spec) (Result, error) {
	dir := source.Clean(spec.Path)
	if err := p.addRoot(dir, spec); err != nil {
		return Result{}, err
	}
	objects, ok := p.inParts(dir)
	if !ok {
		var err error
		if objects, err = p.objects(dir); err != nil {
			return Result{}, err
		}
	}
	return Result{Objects: objects, Remotes: p.remotes}, nil
}

func (p *plan) objects(dir string) (objects []*Object, err error) {
	resources, err := p.kustomize(dir)
	if err != nil {
		return nil, err
	}
	for _, r := range resources.Resources() {
		body, _ := plain(r.YNode()).(map[string]any)
		o := NewObject(body, p.src.Origin(p.takeOrigin(body, dir)))
		if o.Name == "" || o.Kind == "" || o.Version == "" {
			return nil, &Error{File: o.File, Reason: "an object lacks apiVersion, kind or metadata.name"}
		}
		objects = append(objects, o)
	}
	return objects, nil
}

// kustomize keeps its OpenAPI schema in unguarded globals.
var kustomizeLock sync.Mutex

func (p *plan) kustomize(dir string) (resources resmap.ResMap, err error) {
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
	}).Run(files{plan: p}, path.Join(mount, dir))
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
