package build

import (
	"cmp"
	"path"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"coldstart/internal/check/source"
)

// addRoot plans the kustomization that Flux writes at a tier's path: the one
// that is there, or one that lists every manifest, with the tier's spec on top.
func (p *plan) addRoot(dir string, spec Spec) error {
	if isDir, err := p.src.Stat(dir); err != nil {
		return &Error{Reason: "its path " + err.Error()}
	} else if !isDir {
		return &Error{Reason: "its path " + dir + " is a file, not a folder"}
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
			return &Error{File: file, Reason: brief(err)}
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
		if isDir || source.IsYAML(name) {
			if dir != "." {
				name = name[len(dir)+1:]
			}
			resources = append(resources, "./"+name)
		}
		return false
	})
	return resources
}

func (p *plan) overlay(k *types.Kustomization, dir string, spec Spec) error {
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
			return &Error{Reason: "its component " + Redact(component) + " must be a local, relative path"}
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
