package vendoring

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// kustomization is edited as text, so that its comments and layout survive.
type kustomization struct {
	path      string // from the project's root
	lines     []string
	resources []yaml.Node
}

func readKustomizations(projectDir string) ([]*kustomization, error) {
	var all []*kustomization
	project := os.DirFS(projectDir)
	err := fs.WalkDir(project, "gitops", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("%w; run this in the project's folder, or name it with --dir", err)
		}
		if entry.IsDir() || !slices.Contains([]string{"kustomization.yaml", "kustomization.yml", "Kustomization"}, entry.Name()) {
			return nil
		}
		text, err := fs.ReadFile(project, path)
		if err != nil {
			return err
		}
		var parsed struct{ Resources []yaml.Node }
		if err := yaml.Unmarshal(text, &parsed); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, &kustomization{path, strings.SplitAfter(string(text), "\n"), parsed.Resources})
		return nil
	})
	return all, err
}

// replace puts local in the place of a resource, and reports whether it could.
func (k *kustomization) replace(resource yaml.Node, local string) bool {
	if resource.Line > len(k.lines) {
		return false
	}
	line := &k.lines[resource.Line-1]
	before, after, found := strings.Cut(*line, resource.Value)
	if found {
		*line = before + local + after
	}
	return found
}

func (k *kustomization) text() []byte { return []byte(strings.Join(k.lines, "")) }
