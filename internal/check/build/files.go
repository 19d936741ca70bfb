package build

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// mount is where kustomize believes the repository is. It is not "/", so that a
// path with too many ".." leaves it instead of stopping at its root.
const mount = "/repository"

// files is a plan as kustomize's file system. Only what a build calls is
// implemented; anything else panics, which kustomize() reports as a failed build.
type files struct {
	filesys.FileSystem
	plan *plan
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
	isDir, err := f.plan.src.Stat(name)
	if err != nil || isDir {
		return filesys.ConfirmedDir(path.Join(mount, name)), "", err
	}
	return filesys.ConfirmedDir(path.Join(mount, path.Dir(name))), path.Base(name), nil
}

func (f files) ReadFile(abs string) ([]byte, error) {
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
