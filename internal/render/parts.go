package render

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
)

// partSize is about how many documents are built at a time. kustomize's time grows with the square of that.
const partSize = 48

// inParts builds a large tier a few resources at a time. It gives up, and leaves
// the tier to one build, wherever one part could change what another holds.
func (p *plan) inParts(dir string) (objects []*Object, ok bool) {
	root := p.folders[dir]
	if root.documents < 4*partSize || !p.treatsObjectsAlone(dir) {
		return nil, false
	}
	defer func(text []byte) { root.text = text }(root.text)
	var parts [][]*Object
	part := *root.kustomization
	for rest := part.Resources; len(rest) > 0; {
		n := 0
		for documents := 0; n < len(rest) && documents < partSize; n++ {
			if documents++; p.folders[path.Join(dir, rest[n])] != nil {
				documents += p.folders[path.Join(dir, rest[n])].documents
			}
		}
		part.Resources, rest = rest[:n], rest[n:]
		root.text, _ = json.Marshal(part) // The whole was marshalled a moment ago.
		built, err := p.objects(dir)
		if err != nil {
			return nil, false
		}
		parts = append(parts, built)
	}
	return slices.Concat(parts...), p.independent(parts)
}

// treatsObjectsAlone reports whether a folder, with its components, does to each object what it would do to it alone.
func (p *plan) treatsObjectsAlone(dir string) bool {
	k := *p.folders[dir].kustomization
	if k.Kind == types.ComponentKind && len(k.Resources) > 0 ||
		slices.ContainsFunc(k.Patches, func(patch types.Patch) bool { return patch.Target == nil || patch.Options != nil }) ||
		slices.ContainsFunc(k.Components, func(component string) bool { return !p.treatsObjectsAlone(path.Join(dir, component)) }) {
		return false
	}
	k.TypeMeta, k.MetaData, k.BuildMetadata = types.TypeMeta{}, nil, nil
	k.Resources, k.Components, k.Patches, k.Images, k.Labels, k.CommonAnnotations = nil, nil, nil, nil, nil, nil
	text, _ := json.Marshal(k)
	return string(text) == "{}"
}

// independent reports whether one build of all the parts would give the same objects.
// It would refuse a repeated object, and point references at objects that were renamed or moved.
func (p *plan) independent(parts [][]*Object) bool {
	var renames, moves bool
	for _, f := range p.folders {
		k := f.kustomization
		if len(k.Vars)+len(k.Configurations)+len(k.Crds)+len(k.Transformers)+len(k.Generators) > 0 || len(k.OpenAPI) > 0 { //nolint:staticcheck // Older trees use vars.
			return false
		}
		moves = moves || k.Namespace != ""
		renames = renames || k.NamePrefix+k.NameSuffix != "" || len(k.ConfigMapGenerator)+len(k.SecretGenerator)+len(k.Replacements) > 0 ||
			slices.ContainsFunc(k.Patches, func(patch types.Patch) bool { return patch.Options != nil })
	}
	seen, owners := map[ID]bool{}, map[string]int{}
	for i, part := range parts {
		for _, o := range part {
			// Only these kinds refer to objects in other namespaces.
			crosses := o.Group == "rbac.authorization.k8s.io" || o.Group == "admissionregistration.k8s.io" ||
				o.Group == "apiregistration.k8s.io" || o.Group == "storage.k8s.io" || o.Group == "scheduling.k8s.io" || o.Kind == "PersistentVolume"
			if seen[o.ID] || crosses && (renames || moves) {
				return false
			}
			seen[o.ID] = true
			// kustomize knows no reference to or from Flux's image kinds, which many apps keep in one namespace.
			if !renames || o.Kind == "Namespace" || o.Group == "image.toolkit.fluxcd.io" {
				continue
			}
			namespace := cmp.Or(o.Namespace, "default")
			if owner, taken := owners[namespace]; taken && owner != i {
				return false
			}
			owners[namespace] = i
		}
	}
	return true
}

// salvage builds what it can of a tier that does not build.
func salvage(src *Source, spec Overlay, failure *BuildError) Built {
	p := newPlan(src, true)
	p.salvaging = true
	objects, err := p.run(spec)
	if err != nil {
		objects = p.tiersAsWritten(p.folders[Clean(spec.Path)])
	}
	return Built{Objects: objects, Remotes: p.remotes, Failure: failure, Lost: p.lost.String()}
}

// tiersAsWritten gives up on building. It keeps the manifests that lead to other tiers, if the build would not have changed them.
func (p *plan) tiersAsWritten(root *folder) (objects []*Object) {
	unchanged, seen := root != nil && root.text != nil && !p.changesTiers(), map[ID]bool{}
	for _, name := range slices.Sorted(maps.Keys(p.manifests)) {
		docs, _ := parse(p.manifests[name])
		complete := true
		for _, doc := range docs {
			if o := NewObject(doc, p.src.Origin(name)); !unchanged || !leadsToTiers(o) {
				complete = false
			} else if !seen[o.ID] {
				seen[o.ID], objects = true, append(objects, o)
			}
		}
		if !complete {
			p.lose(name)
		}
	}
	for _, f := range p.folders {
		p.lose(f.file)
	}
	return objects
}

var reshaping = regexp.MustCompile(`(?i)namespace\s*:|patch|component|prefix|suffix|generator|replacement|transformer|\.\./|://`)

// onlyLists reports whether a kustomization that cannot be parsed seems to do no more than list what is in its folder.
func onlyLists(text []byte) bool { return len(text) > 0 && !reshaping.Match(text) }

// leadsToTiers reports whether o is a tier, or something that a tier reads.
func leadsToTiers(o *Object) bool {
	return o.Namespace != "" && (o.Group == "kustomize.toolkit.fluxcd.io" || o.Group == "source.toolkit.fluxcd.io" || o.Type() == "ConfigMap" || o.Type() == "Secret")
}

// changesTiers reports whether the build could make a Flux Kustomization differ from its manifest.
func (p *plan) changesTiers() bool {
	for _, f := range p.folders {
		k := f.kustomization
		if k.Namespace != "" || k.NamePrefix != "" || k.NameSuffix != "" || len(k.Replacements)+len(k.Transformers) > 0 ||
			slices.ContainsFunc(k.Patches, func(patch types.Patch) bool {
				return patch.Target == nil || patch.Target.Kind == "" || strings.Contains(patch.Target.Kind, "Kustomization")
			}) {
			return true
		}
	}
	return false
}

// lose records a file or folder that is left out.
func (p *plan) lose(name string) {
	note := func(name string, _ bool) bool {
		text, _ := p.src.ReadFile(name) // A missing file has only its name.
		if p.lost.Len() < MaxTierSize {
			p.lost.WriteString(name + "\n" + string(text) + "\n")
		}
		return true
	}
	note(name, false)
	if p.folders[name] == nil || p.folders[name].text == nil {
		p.src.Walk(name, note)
	}
}
