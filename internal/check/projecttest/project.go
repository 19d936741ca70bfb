// Package projecttest gives tests a copy of the project to edit.
package projecttest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/fixture"
)

// Project is a folder that holds a copy of the project's stack files and manifests.
type Project string

// Copy copies the project at root.
func Copy(t testing.TB, root string) Project {
	t.Helper()
	p := Project(t.TempDir())
	require.NoError(t, os.CopyFS(p.Path("gitops"), os.DirFS(filepath.Join(root, "gitops"))))
	for _, name := range []string{"Pulumi.dev.yaml", "Pulumi.prod.yaml"} {
		require.NoError(t, fixture.Files{name: Project(root).Read(t, name)}.Write(string(p)))
	}
	return p
}

// Path is the place of one of the project's files.
func (p Project) Path(name string) string { return filepath.Join(string(p), name) }

// Read returns a file's contents.
func (p Project) Read(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(p.Path(name))
	require.NoError(t, err)
	return string(data)
}

// Write replaces or adds a file.
func (p Project) Write(t testing.TB, name, content string) {
	t.Helper()
	require.NoError(t, fixture.Files{name: content}.Write(string(p)))
}

// Replace changes the first place in a file that has old, which must exist.
func (p Project) Replace(t testing.TB, name, old, replacement string) {
	t.Helper()
	text := p.Read(t, name)
	require.Contains(t, text, old, name)
	p.Write(t, name, strings.Replace(text, old, replacement, 1))
}

// Add writes a manifest, and lists it in the kustomization beside it.
func (p Project) Add(t testing.TB, name, content string) {
	t.Helper()
	p.Write(t, name, content)
	p.Replace(t, filepath.Join(filepath.Dir(name), "kustomization.yaml"), "resources:\n", "resources:\n  - "+filepath.Base(name)+"\n")
}

// Remove deletes a manifest, and its line in the kustomization beside it. It returns the manifest.
func (p Project) Remove(t testing.TB, name string) string {
	t.Helper()
	content := p.Read(t, name)
	require.NoError(t, os.Remove(p.Path(name)))
	p.Replace(t, filepath.Join(filepath.Dir(name), "kustomization.yaml"), "  - "+filepath.Base(name)+"\n", "")
	return content
}
