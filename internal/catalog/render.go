package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/yamltext"
)

const header = "# Written by `coldstart apps`. Edit the app's definition, not this file.\n"

// renderer collects files, and the first failure to encode one.
type renderer struct {
	files files
	err   error
}

func add[T any](r *renderer, name string, documents ...T) {
	out := bytes.NewBufferString(header)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	var err error
	for _, d := range documents {
		err = errors.Join(err, encoder.Encode(d))
	}
	if err = errors.Join(err, encoder.Close()); err != nil && r.err == nil {
		r.err = fmt.Errorf("rendering %s: %w", name, err)
	}
	r.files[name] = out.Bytes()
}

// render returns every generated file. A tier's folder is there even when it has no app.
func render(apps []*app, waves int) (files, error) {
	schema, err := Schema()
	r := &renderer{files: files{schemaFile: schema}, err: err}
	resources := map[string][]string{namespacesFolder: nil, loginFolder: nil, vmsFolder: nil}
	for wave := range waves {
		resources[waveFolder(wave)] = nil
	}
	for _, a := range apps {
		file := a.Name + ".yaml"
		// An app called kustomization must not take the place of the folder's own.
		if file == kustomizationFile {
			file = "_" + file
		}
		add(r, path.Join(namespacesFolder, file), a.namespace())
		resources[namespacesFolder] = append(resources[namespacesFolder], file)
		if a.usesKeycloak() {
			job, err := a.clientJob()
			if err != nil {
				return nil, err
			}
			add(r, path.Join(loginFolder, file), job)
			resources[loginFolder] = append(resources[loginFolder], file)
		}
		r.app(a)
		resources[a.folder()] = append(resources[a.folder()], a.Name)
	}
	for folder, list := range resources {
		add(r, path.Join(folder, kustomizationFile), newKustomization(list...))
	}
	for _, p := range parts {
		add(r, path.Join(withoutFolder, p.name, kustomizationFile), without(p))
	}
	return r.files, r.err
}

// manifest is one file of an app's folder.
type manifest struct {
	file    string
	objects []object
}

func (a *app) manifests() []manifest {
	var workload, storage []object
	switch {
	case a.Chart != nil:
		workload = a.release()
	case a.VM != nil:
		workload, storage = []object{a.machine()}, []object{a.disk()}
	case a.Schedule != "":
		workload, storage = []object{a.cronJob()}, a.claims()
	default:
		workload, storage = []object{a.deployment()}, a.claims()
	}
	return []manifest{
		{"workload.yaml", workload},
		{storageFile, storage},
		{"service.yaml", a.services()},
		{"route.yaml", a.route()},
		{"policy.yaml", []object{a.policy()}},
		{"login.yaml", a.proxy()},
		{"update.yaml", a.imagePolicy()},
	}
}

func (r *renderer) app(a *app) {
	folder := path.Join(a.folder(), a.Name)
	k := newKustomization()
	k.Metadata.Annotations = a.memos()
	var rendered []string
	for _, m := range a.manifests() {
		if len(m.objects) > 0 {
			add(r, path.Join(folder, m.file), m.objects...)
			k.Resources = append(k.Resources, m.file)
		}
		for _, o := range m.objects {
			rendered = append(rendered, o.Kind+"/"+o.Metadata.Name)
		}
	}
	a.checkOwnObjects(rendered)
	if len(a.Manifests) > 0 {
		r.extras(a, path.Join(folder, "extra"))
		k.Resources = append(k.Resources, "extra")
	}
	for i := range a.Patches {
		n, file := &a.Patches[i], fmt.Sprintf("patch-%d.yaml", i)
		add(r, path.Join(folder, file), ownYAML{root: n, patch: true}.forFlux())
		k.Patches = append(k.Patches, patch{Path: file, Target: target{Kind: textAt(n, "kind"), Name: regexp.QuoteMeta(textAt(n, "metadata", "name"))}})
	}
	if marks := a.needLabels(); len(marks) > 0 {
		k.Labels = []labelPairs{{marks}}
	}
	if a.updates() {
		k.Images = a.imageTags()
	}
	add(r, path.Join(folder, kustomizationFile), k)
}

// extras have a kustomization of their own, which knows which kinds take a namespace.
func (r *renderer) extras(a *app, folder string) {
	documents := make([]*yaml.Node, len(a.Manifests))
	for i := range a.Manifests {
		documents[i] = ownYAML{root: &a.Manifests[i]}.forFlux()
	}
	add(r, path.Join(folder, "manifests.yaml"), documents...)
	k := newKustomization("manifests.yaml")
	k.Namespace, k.Patches = a.Name, append(a.podLabelPatches(), keepData(pruneAnnotation, "disabled")...)
	add(r, path.Join(folder, kustomizationFile), k)
}

// checkOwnObjects catches a manifest that kustomize would refuse as a duplicate,
// and a patch that it would skip without a word.
func (a *app) checkOwnObjects(rendered []string) {
	known := map[string]bool{}
	for _, id := range rendered {
		known[id] = true
	}
	id := func(n *yaml.Node) string { return textAt(n, "kind") + "/" + textAt(n, "metadata", "name") }
	for i := range a.Patches {
		if name := id(&a.Patches[i]); !known[name] {
			a.Errorf(yamltext.Item("patches", i), "the catalog renders no %s; this app has %s", name, strings.Join(rendered, ", "))
		}
	}
	for i := range a.Manifests {
		name := id(&a.Manifests[i])
		if known[name] {
			a.Errorf(yamltext.Item("manifests", i), "the app already has %s; rename this, or change that one under patches", name)
		}
		known[name] = true
	}
}
