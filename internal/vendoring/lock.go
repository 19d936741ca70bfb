package vendoring

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"
)

// LockFile records where each copy came from, relative to the project's root.
const LockFile = "gitops/vendor.lock.yaml"

// Lock is the content of LockFile.
type Lock struct {
	Files []File `json:"files"`
}

// File is one copied manifest.
type File struct {
	// URL is upstream's, whichever mirror served it.
	URL string `json:"url"`
	// Path is the copy's, from the project's root.
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
}

// ReadLock returns an empty Lock for a project that has vendored nothing.
func ReadLock(projectDir string) (Lock, error) {
	var lock Lock
	text, err := os.ReadFile(filepath.Join(projectDir, LockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return lock, nil
	} else if err != nil {
		return lock, err
	}
	if err := yaml.UnmarshalStrict(text, &lock); err != nil {
		return Lock{}, fmt.Errorf("%s cannot be read; restore it from git: %w", LockFile, err)
	}
	return lock, nil
}

func (l Lock) text() ([]byte, error) {
	text, err := yaml.Marshal(l)
	const header = "# Written by `coldstart vendor`, which checks each copy against its checksum.\n"
	return append([]byte(header), text...), err
}

func checksum(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
