package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"
)

// Limits of one tier. A base that is included twice counts twice, so a few
// folders that multiply each other are refused before anything is built.
const (
	MaxDocuments = 10_000
	MaxTierSize  = 64 << 20
)

// plan holds every kustomization of one tier, read ahead of kustomize and
// rewritten so that none of them leads to the network.
type plan struct {
	src     *Source
	folders map[string]*folder
	// manifests are the files listed as resources.
	manifests map[string][]byte
	remotes   []Remote
	// lenient lets a patch match nothing.
	lenient   bool
	ownSchema bool
	// salvaging leaves out the resources that cannot be read, and collects their names and text in lost.
	salvaging bool
	lost      strings.Builder
}

type folder struct {
	// file is its kustomization, or the folder itself when Flux would generate one.
	file string
	// text is nil until everything that the folder includes is planned.
	text            []byte
	kustomization   *types.Kustomization
	documents, size int
}

func newPlan(src *Source, lenient bool) *plan {
	return &plan{src: src, lenient: lenient, folders: map[string]*folder{}, manifests: map[string][]byte{}}
}

// include plans a folder that the kustomization from refers to.
func (p *plan) include(dir, from string) (*folder, error) {
	file := p.kustomizationIn(dir)
	switch f := p.folders[dir]; {
	case f != nil && f.text == nil:
		return nil, &BuildError{File: from, Reason: "the folder " + dir + " includes itself"}
	case f != nil:
		return f, nil
	case file == "":
		return nil, &BuildError{File: from, Reason: "the folder " + dir + " has no kustomization.yaml"}
	}
	var k types.Kustomization
	data, err := p.src.ReadFile(file)
	if err == nil {
		err = k.Unmarshal(data)
	}
	if err != nil {
		return nil, &BuildError{File: file, Reason: brief(err)}
	}
	err = p.add(dir, file, &k)
	return p.folders[dir], err
}

func (p *plan) add(dir, file string, k *types.Kustomization) error {
	f := &folder{file: file, kustomization: k, documents: 1}
	p.folders[dir] = f
	modernise(k)
	empty := k.CheckEmpty()
	var err error
	if k.Resources, err = p.bases(dir, f, k.Resources); err != nil {
		return err
	}
	if k.Components, err = p.bases(dir, f, k.Components); err != nil {
		return err
	}
	if err := p.takeOffline(dir, file, k); err != nil {
		return err
	}
	if empty == nil && len(k.BuildMetadata) == 0 {
		// Without its remote bases or with "resources: []", it would read as empty, which kustomize refuses.
		k.BuildMetadata = []string{types.OriginAnnotations}
	}
	f.text, err = json.Marshal(k)
	return err
}

// modernise rewrites deprecated fields, about which kustomize prints warnings, as their exact equivalents.
func modernise(k *types.Kustomization) {
	k.FixKustomization()
	if len(k.CommonLabels) > 0 { //nolint:staticcheck // Reading the deprecated field is the point.
		k.Labels = append(k.Labels, types.Label{Pairs: k.CommonLabels, IncludeSelectors: true}) //nolint:staticcheck // As above.
	}
	var patches []types.Patch
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // As above.
		if isInline(string(patch)) {
			patches = append(patches, types.Patch{Patch: string(patch)})
		} else {
			patches = append(patches, types.Patch{Path: string(patch)})
		}
	}
	k.Patches, k.CommonLabels, k.PatchesStrategicMerge = slices.Concat(patches, k.Patches), nil, nil //nolint:staticcheck // As above.
}

// isInline tells a manifest from a path, in the fields that take either.
func isInline(entry string) bool { return strings.ContainsAny(entry, "\n{") }

// bases plans the entries of resources or components, and returns the local ones.
func (p *plan) bases(dir string, f *folder, entries []string) ([]string, error) {
	var local []string
	for _, entry := range entries {
		isLocal, err := p.base(dir, f, entry)
		switch {
		case err != nil && p.salvaging:
			p.lose(path.Join(dir, entry))
		case err != nil:
			return nil, err
		case isLocal:
			// With this prefix kustomize cannot take a folder named user@host for a repository.
			local = append(local, "./"+entry)
		}
		if f.documents > MaxDocuments || f.size > MaxTierSize {
			return nil, &BuildError{File: f.file, Reason: fmt.Sprintf(
				"it includes more than the limit of %d documents or %d MiB for one tier", MaxDocuments, MaxTierSize>>20)}
		}
	}
	return local, nil
}

func (p *plan) base(dir string, f *folder, entry string) (isLocal bool, err error) {
	name := path.Join(dir, entry)
	found, err := p.src.lookup(name)
	url, elsewhere := p.src.Elsewhere(name)
	if err != nil && remoteURL.MatchString(entry) {
		url, elsewhere = entry, true
	}
	switch {
	case elsewhere:
		p.remotes = append(p.remotes, Remote{URL: Redact(url), File: p.src.Origin(f.file), Base: true, Included: url != entry})
		return false, nil
	case path.IsAbs(entry):
		return false, &BuildError{File: f.file, Reason: entry + " is outside the repository"}
	case err != nil:
		return false, &BuildError{File: f.file, Reason: err.Error()}
	case found.dir:
		child, err := p.include(name, f.file)
		if err != nil {
			return false, err
		}
		f.documents, f.size = f.documents+child.documents, f.size+child.size
		return true, nil
	}
	data, err := p.src.ReadFile(name)
	if err != nil {
		return false, &BuildError{File: name, Reason: err.Error()}
	}
	documents := 1 + bytes.Count(data, []byte("\n---"))
	if p.salvaging && documents <= MaxDocuments {
		if _, err := parse(data); err != nil {
			return false, err
		}
	}
	p.manifests[name] = data
	f.documents, f.size = f.documents+documents, f.size+len(data)
	return true, nil
}

// addRoot plans the kustomization that Flux writes at a tier's path: the one
// that is there, or one that lists every manifest, with the tier's spec on top.
func (p *plan) addRoot(dir string, spec Overlay) error {
	if found, err := p.src.lookup(dir); err != nil {
		return &BuildError{Reason: "its path " + err.Error()}
	} else if !found.dir {
		return &BuildError{Reason: "its path " + dir + " is a file, not a folder"}
	}
	var k types.Kustomization
	file := p.kustomizationIn(dir)
	if file == "" {
		file, k.Resources = dir, p.scan(dir)
		for _, url := range p.src.MountedUnder(dir) {
			p.remotes = append(p.remotes, Remote{URL: Redact(url), File: dir, Base: true, Included: true})
		}
	} else {
		data, err := p.src.ReadFile(file)
		if err == nil {
			// Unlike kustomize, Flux drops unknown keys in this one file.
			err = yaml.Unmarshal(data, &k)
		}
		if err != nil && p.salvaging && onlyLists(data) {
			k = types.Kustomization{Resources: slices.DeleteFunc(p.scan(dir), func(name string) bool { return path.Base(name) == path.Base(file) })}
		} else if err != nil {
			return &BuildError{File: file, Reason: brief(err)}
		}
	}
	if err := p.overlay(&k, dir, spec); err != nil {
		return err
	}
	k.BuildMetadata = []string{types.OriginAnnotations}
	return p.add(dir, file, &k)
}

func (p *plan) kustomizationIn(dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if file := path.Join(dir, name); p.src.IsFile(file) {
			return file
		}
	}
	return ""
}

// scan lists the manifests under dir, and the folders that have a kustomization of their own.
func (p *plan) scan(dir string) []string {
	var resources []string
	p.src.Walk(dir, func(name string, isDir bool) bool {
		if isDir && p.kustomizationIn(name) == "" {
			return true
		}
		if isDir || IsYAML(name) {
			if dir != "." {
				name = name[len(dir)+1:]
			}
			resources = append(resources, "./"+name)
		}
		return false
	})
	return resources
}

func (p *plan) overlay(k *types.Kustomization, dir string, spec Overlay) error {
	k.Namespace = cmp.Or(spec.TargetNamespace, k.Namespace)
	k.NamePrefix = cmp.Or(spec.NamePrefix, k.NamePrefix)
	k.NameSuffix = cmp.Or(spec.NameSuffix, k.NameSuffix)
	k.Patches = append(k.Patches, spec.Patches...)
	for _, patch := range spec.PatchesStrategicMerge {
		k.Patches = append(k.Patches, types.Patch{Patch: string(patch)})
	}
	for _, patch := range spec.PatchesJSON6902 {
		k.Patches = append(k.Patches, types.Patch{Patch: string(patch.Patch), Target: patch.Target})
	}
	for _, component := range spec.Components {
		if remoteURL.MatchString(component) || path.IsAbs(component) {
			return &BuildError{Reason: "its component " + Redact(component) + " must be a local, relative path"}
		}
		if !spec.IgnoreMissingComponents || p.src.IsDir(path.Join(dir, component)) {
			k.Components = append(k.Components, component)
		}
	}
	for _, image := range spec.Images {
		i := slices.IndexFunc(k.Images, func(other types.Image) bool { return other.Name == image.Name })
		if i < 0 {
			k.Images = append(k.Images, image)
			continue
		}
		k.Images[i].NewName = cmp.Or(image.NewName, k.Images[i].NewName)
		if image.NewTag != "" || image.Digest != "" {
			k.Images[i].NewTag, k.Images[i].Digest = image.NewTag, image.Digest
		}
	}
	return nil
}
