package build

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"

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
