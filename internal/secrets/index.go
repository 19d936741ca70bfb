package secrets

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/atomicfile"
	"coldstart/internal/catalog"
	"coldstart/internal/secrets/needs"
)

const (
	foundationNamespaces = "gitops/foundation/namespaces.yaml"
	// namespacesFile makes the namespaces of the owner's Secrets that no earlier tier makes.
	namespacesFile = "namespaces.yaml"
)

type kustomization struct {
	APIVersion string   `yaml:"apiVersion"`
	Kind       string   `yaml:"kind"`
	Resources  []string `yaml:"resources"`
}

// header is the part of a manifest that SOPS leaves readable.
type header struct {
	APIVersion string   `yaml:"apiVersion"`
	Kind       string   `yaml:"kind"`
	Metadata   metadata `yaml:"metadata"`
}

type metadata struct {
	Name        string            `yaml:"name"`
	Namespace   string            `yaml:"namespace,omitempty"`
	Labels      map[string]string `yaml:"labels,omitempty"`
	Annotations map[string]string `yaml:"annotations,omitempty"`
}

// headers returns a file's, up to the first document that cannot be read. coldstart check reports such a file.
func headers(text []byte) (all []header) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var h header
		if decoder.Decode(&h) != nil {
			return all
		}
		all = append(all, h)
	}
}

// addIndexes lists the files that Flux applies, each in the tier that follows its namespace.
// A removed app's file is kept, as its volume is, but left out: a rebuilt cluster has no namespace for it.
func (v *Vault) addIndexes(batch atomicfile.Batch) error {
	folder, appsFolder := needs.Folder(v.stack, false), needs.Folder(v.stack, true)
	files, errFiles := v.filesAfter(batch, false)
	appFiles, errAppFiles := v.filesAfter(batch, true)
	ofApps, errApps := catalog.Namespaces(v.dir)
	existing, errExisting := v.earlyNamespaces()
	if err := errors.Join(errFiles, errAppFiles, errApps, errExisting); err != nil {
		return err
	}
	var platform, apps []string
	for _, file := range appFiles {
		if _, needed := v.envelopes[file]; needed {
			apps = append(apps, path.Base(file))
		}
	}
	missing := map[string]bool{}
	for _, file := range files {
		namespaces, err := v.ownNamespaces(batch, file)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(namespaces, func(name string) bool { return slices.Contains(ofApps, name) }) {
			apps = append(apps, "../"+path.Base(file))
		} else {
			platform = append(platform, path.Base(file))
		}
		for _, name := range namespaces {
			if !slices.Contains(ofApps, name) && !slices.Contains(existing, name) {
				missing[name] = true
			}
		}
	}
	if err := v.addNamespaces(batch, slices.Sorted(maps.Keys(missing))); err != nil {
		return err
	}
	if len(missing) > 0 {
		platform = append(platform, namespacesFile)
	}
	index := func(folder, what string, resources []string) (err error) {
		batch[path.Join(folder, "kustomization.yaml")], err = commented(writtenBy+what, kustomization{"kustomize.config.k8s.io/v1beta1", "Kustomization", resources})
		return err
	}
	return errors.Join(index(folder, "every *.sops.yaml in this folder.", platform), index(appsFolder, "the files that the stack's apps need.", apps))
}

const writtenBy = "Written by `coldstart secrets`: "

// filesAfter is encryptedFiles as it will be once batch is written.
func (v *Vault) filesAfter(batch atomicfile.Batch, apps bool) ([]string, error) {
	files, err := v.encryptedFiles(apps)
	for file := range batch {
		if path.Dir(file) == needs.Folder(v.stack, apps) && file != v.rulesFile() {
			files = append(files, file)
		}
	}
	slices.Sort(files)
	return slices.Compact(files), err
}

// ownNamespaces lists those that a file of the owner's puts Secrets in.
func (v *Vault) ownNamespaces(batch atomicfile.Batch, file string) (names []string, err error) {
	if _, ours := v.envelopes[file]; ours {
		return nil, nil
	}
	text, written := batch[file]
	if !written {
		text, err = os.ReadFile(filepath.Join(v.dir, file))
	}
	for _, h := range headers(text) {
		if namespacePattern.MatchString(h.Metadata.Namespace) {
			names = append(names, h.Metadata.Namespace)
		}
	}
	return names, err
}

// earlyNamespaces exist before the tier secrets is applied.
func (v *Vault) earlyNamespaces() ([]string, error) {
	names := []string{"default", "kube-system", "kube-public", "kube-node-lease", "flux-system"}
	text, err := os.ReadFile(filepath.Join(v.dir, foundationNamespaces))
	if errors.Is(err, fs.ErrNotExist) {
		return names, nil
	}
	for _, h := range headers(text) {
		names = append(names, h.Metadata.Name)
	}
	return names, err
}

// addNamespaces lets a Secret arrive before the tier that needs it, which then takes the namespace over.
func (v *Vault) addNamespaces(batch atomicfile.Batch, names []string) error {
	file := path.Join(needs.Folder(v.stack, false), namespacesFile)
	var documents []any
	for _, name := range names {
		documents = append(documents, header{"v1", "Namespace", metadata{Name: name, Annotations: map[string]string{
			"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent", "kustomize.toolkit.fluxcd.io/prune": "disabled",
		}}})
	}
	old, err := os.ReadFile(filepath.Join(v.dir, file))
	switch foreign := err == nil && !bytes.Contains(old, []byte(writtenBy)); {
	case foreign && len(names) > 0:
		return errors.New(file + " is not one that `coldstart secrets` wrote, and it needs the name; move your manifests to a tier of your own")
	case len(names) > 0:
		batch[file], err = commented(writtenBy+"the namespaces of your own Secrets, unless they exist.", documents...)
		return err
	case err == nil && !foreign:
		batch[file] = nil
	}
	return nil
}
