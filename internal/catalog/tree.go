package catalog

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/stacks/settings"
)

// Root is the catalog's folder, from the project's root.
const Root = "gitops/apps"

const (
	servicesFolder   = "services"
	namespacesFolder = "namespaces"
	loginFolder      = "login"
	vmsFolder        = "vms"
	withoutFolder    = "without"
	schemaFile       = "service.schema.json"
)

var (
	renderedPath = regexp.MustCompile(`^(namespaces|login|vms|without|wave-(\d+))/`)
	appFolder    = regexp.MustCompile(`^(vms|wave-\d+)/[^/]+$`)
)

func isAppFolder(folder string) bool { return appFolder.MatchString(folder) }

// files holds contents by their path from Root.
type files map[string][]byte

func (f files) names() []string { return slices.Sorted(maps.Keys(f)) }

// waves counts the wave folders. None is ever removed: a cluster's tier may still read it.
func (f files) waves() int {
	n := 0
	for name := range f {
		if m := renderedPath.FindStringSubmatch(name); m != nil {
			if wave, err := strconv.Atoi(m[2]); err == nil && wave < settings.MaxWaves {
				n = max(n, wave+1)
			}
		}
	}
	return n
}

// tree is what Root holds now.
type tree struct {
	dir                   string
	definitions, rendered files
}

// readTree takes every YAML file outside the rendered folders for definitions.
func readTree(projectDir string) (*tree, error) {
	t := &tree{dir: filepath.Join(projectDir, Root), definitions: files{}, rendered: files{}}
	folder := os.DirFS(t.dir)
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name != "." && strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() || strings.HasPrefix(entry.Name(), "."):
		case name == schemaFile:
			t.rendered[name], err = fs.ReadFile(folder, name)
		case !slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(path.Ext(name))):
		case renderedPath.MatchString(name):
			t.rendered[name], err = fs.ReadFile(folder, name)
		default:
			t.definitions[name], err = fs.ReadFile(folder, name)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) && !exists(t.dir) {
		return t, nil
	}
	return t, err
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// inUse is false in a project that writes its app tiers by hand.
func (t *tree) inUse() bool {
	return t.rendered[schemaFile] != nil || exists(filepath.Join(t.dir, servicesFolder))
}

// Changes are the rendered files that differ from the definitions, by their path from the project's root.
type Changes struct {
	Write, Remove []string
}

// compare lists the changes that would make the tree hold want. A file that
// someone else put among the rendered ones is a problem, and is never removed.
func (t *tree) compare(want files, problems *Problems) Changes {
	var c Changes
	for _, name := range want.names() {
		if !sameContent(name, t.rendered[name], want[name]) {
			c.Write = append(c.Write, path.Join(Root, name))
		}
	}
	for _, name := range t.rendered.names() {
		switch {
		case want[name] != nil:
		case bytes.Contains(t.rendered[name], []byte(strings.TrimSpace(header))):
			c.Remove = append(c.Remove, path.Join(Root, name))
		default:
			*problems = append(*problems, Problem{File: path.Join(Root, name), Message: "this folder is rendered, so nothing applies this file; move a definition to " +
				path.Join(Root, servicesFolder) + ", and other objects under an app's manifests"})
		}
	}
	return c
}

func sameContent(name string, have, want []byte) bool {
	// Git on Windows may check the files out with CRLF.
	have = bytes.ReplaceAll(have, []byte("\r\n"), []byte("\n"))
	if bytes.Equal(have, want) {
		return true
	}
	if path.Base(name) != kustomizationFile {
		return false
	}
	// Image automation writes the whole file out again, in its own layout.
	var a, b yaml.Node
	return yaml.Unmarshal(have, &a) == nil && yaml.Unmarshal(want, &b) == nil && sameNode(&a, &b)
}

func sameNode(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Value == b.Value && a.ShortTag() == b.ShortTag() && a.LineComment == b.LineComment &&
		slices.EqualFunc(a.Content, b.Content, sameNode)
}

// apply writes before it removes, so that an interrupted run loses nothing that recall needs.
func (t *tree) apply(want files, c Changes) error {
	for _, name := range c.Write {
		name = strings.TrimPrefix(name, Root+"/")
		file := filepath.Join(t.dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(file, want[name], 0o644); err != nil {
			return err
		}
	}
	for _, name := range c.Remove {
		// Each folder above goes too, until one is not empty.
		file := filepath.Join(t.dir, strings.TrimPrefix(name, Root+"/"))
		if err := os.Remove(file); err != nil {
			return err
		}
		for folder := filepath.Dir(file); os.Remove(folder) == nil; {
			folder = filepath.Dir(folder)
		}
	}
	return nil
}
