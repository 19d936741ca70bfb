package render

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"coldstart/internal/yamltext"
)

var (
	// remoteURL matches everything that kustomize would download or clone.
	remoteURL = regexp.MustCompile(`(?i)^(git::|(https?|ssh|file):|[a-z][a-z0-9-]*@|github\.com[/:])`)
	// httpURL matches what it would download in place of a single file.
	httpURL     = regexp.MustCompile(`(?i)^https?:`)
	credentials = regexp.MustCompile(`://[^/@\s]*@`)
)

// Redact removes the user and password from the URLs in a text.
func Redact(url string) string { return credentials.ReplaceAllString(url, "://") }

// takeOffline removes the URLs in every field but resources and components.
// kustomize has no switch for this: it downloads any path that is a URL.
func (p *plan) takeOffline(dir, file string, k *types.Kustomization) error {
	remote := func(name string) bool {
		url, included := name, false
		if !httpURL.MatchString(name) {
			if url, included = p.src.Elsewhere(path.Join(dir, name)); !included || name == "" || strings.Contains(name, "=") {
				return false
			}
		}
		p.remotes = append(p.remotes, Remote{URL: Redact(url), File: p.src.Origin(file), Included: included})
		return true
	}
	k.Crds = slices.DeleteFunc(k.Crds, remote)
	k.Configurations = slices.DeleteFunc(k.Configurations, remote)
	k.Replacements = slices.DeleteFunc(k.Replacements, func(r types.ReplacementField) bool { return remote(r.Path) })
	if remote(k.OpenAPI["path"]) {
		k.OpenAPI = nil
	}
	p.ownSchema = p.ownSchema || len(k.OpenAPI) > 0

	inputs := func(args *types.GeneratorArgs) {
		args.EnvSources = slices.DeleteFunc(args.EnvSources, remote)
		args.FileSources = slices.DeleteFunc(args.FileSources, func(entry string) bool {
			_, keyed, _ := strings.Cut(entry, "=")
			return remote(entry) || remote(keyed)
		})
	}
	for i := range k.ConfigMapGenerator {
		inputs(&k.ConfigMapGenerator[i].GeneratorArgs)
	}
	for i := range k.SecretGenerator {
		inputs(&k.SecretGenerator[i].GeneratorArgs)
	}

	for _, patches := range []*[]types.Patch{&k.Patches, &k.PatchesJson6902} { //nolint:staticcheck // Older trees use it.
		*patches = slices.DeleteFunc(*patches, func(patch types.Patch) bool { return remote(patch.Path) })
		for _, patch := range *patches {
			if err := yamltext.CheckAliases([]byte(patch.Patch)); err != nil {
				return &BuildError{File: file, Reason: "a patch " + err.Error()}
			}
		}
	}
	if p.lenient {
		k.Patches = p.withTargets(dir, k.Patches)
	}

	for _, plugins := range []*[]string{&k.Generators, &k.Transformers, &k.Validators} {
		var local []string
		for _, entry := range *plugins {
			config, err := p.pluginConfig(dir, file, entry)
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(pluginPaths(config), remote) && config != "" {
				local = append(local, config)
			}
		}
		*plugins = local
	}
	return nil
}

// pluginConfig returns the text of an entry of generators, transformers or
// validators. Handing kustomize that text means that it runs what was inspected.
func (p *plan) pluginConfig(dir, file, entry string) (string, error) {
	if isInline(entry) {
		if err := yamltext.CheckAliases([]byte(entry)); err != nil {
			return "", &BuildError{File: file, Reason: "a plugin's configuration " + err.Error()}
		}
		return entry, nil
	}
	local, err := p.bases(dir, p.folders[dir], []string{entry})
	if err != nil || len(local) == 0 {
		return "", err
	}
	name := path.Join(dir, entry)
	data, isFile := p.manifests[name]
	if !isFile {
		resources, err := p.kustomize(name, files{plan: p})
		if err != nil {
			return "", err
		}
		if data, err = resources.AsYaml(); err != nil {
			return "", err
		}
	}
	if _, err := parse(data); err != nil {
		return "", &BuildError{File: name, Reason: brief(err)}
	}
	return string(data), nil
}

// pluginPaths lists the files that built-in plugins would load.
func pluginPaths(config string) []string {
	var paths []string
	docs, _ := parse([]byte(config))
	for _, doc := range docs {
		doc.Walk(func(keys []string, value any) {
			name, _ := value.(string)
			switch strings.ToLower(keys[len(keys)-1]) {
			case "path", "paths", "files", "env", "envs", "targetfilepath":
				_, keyed, _ := strings.Cut(name, "=")
				paths = append(paths, name, keyed)
			}
		})
	}
	return paths
}

// withTargets gives each patch that has no target the one it implies. Only a
// patch with a target may match nothing.
func (p *plan) withTargets(dir string, patches []types.Patch) []types.Patch {
	var out []types.Patch
	for _, patch := range patches {
		text := []byte(patch.Patch)
		if patch.Path != "" {
			text, _ = p.src.ReadFile(path.Join(dir, patch.Path))
		}
		docs, err := parse(text)
		if patch.Target != nil || err != nil || len(docs) == 0 {
			out = append(out, patch)
			continue
		}
		for _, doc := range docs {
			var target types.Selector
			target.Kind, target.Name = doc.Text("kind"), regexp.QuoteMeta(doc.Text("metadata", "name"))
			text, _ := yaml.Marshal(doc)
			out = append(out, types.Patch{Patch: string(text), Target: &target})
		}
	}
	return out
}

// mount is where kustomize believes the repository is. It is not "/", so that a
// path with too many ".." leaves it instead of stopping at its root.
const mount = "/repository"

// files is a plan as kustomize's file system. Only what a build calls is
// implemented; anything else panics, which kustomize() reports as a failed build.
type files struct {
	filesys.FileSystem
	plan *plan
	// read receives each file that is opened, if it is not nil.
	read map[string][]byte
}

func inside(abs string) (string, error) {
	name, ok := strings.CutPrefix(path.Clean(filepath.ToSlash(abs))+"/", mount+"/")
	if !ok {
		return "", errors.New("a path leads outside the repository")
	}
	return path.Clean("./" + name), nil
}

func (f files) CleanedAbs(abs string) (filesys.ConfirmedDir, string, error) {
	name, err := inside(abs)
	if err != nil {
		return "", "", err
	}
	e, err := f.plan.src.lookup(name)
	if err != nil || e.dir {
		return filesys.ConfirmedDir(path.Join(mount, name)), "", err
	}
	return filesys.ConfirmedDir(path.Join(mount, path.Dir(name))), path.Base(name), nil
}

func (f files) ReadFile(abs string) (data []byte, err error) {
	if data, err = f.open(abs); f.read != nil {
		if f.read[abs] = nil; err == nil {
			f.read[abs] = append([]byte{}, data...)
		}
	}
	return data, err
}

func (f files) open(abs string) ([]byte, error) {
	name, err := inside(abs)
	if err != nil {
		return nil, err
	}
	if slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name)) {
		// kustomize sees planned kustomizations only, and each under one name.
		if planned := f.plan.folders[path.Dir(name)]; planned != nil && path.Base(name) == planned.name() {
			return planned.text, nil
		}
		return nil, fmt.Errorf("%s is not a kustomization of this tier", name)
	}
	if data, ok := f.plan.manifests[name]; ok {
		return data, nil
	}
	return f.plan.src.ReadFile(name)
}

func (f *folder) name() string {
	if name := path.Base(f.file); slices.Contains(konfig.RecognizedKustomizationFileNames(), name) {
		return name
	}
	return konfig.DefaultKustomizationFileName()
}

// ManifestURL matches a single file, which kustomize downloads without cloning anything.
var ManifestURL = regexp.MustCompile(`^https?://[^?]*\.(ya?ml|json)(\?.*)?$`)
