// Package bootstrap finds what a repository installs outside Flux, which is how most
// home labs get their CNI, their first CRDs and their first Secrets. Most such files
// are templates, so they are searched and not parsed.
package bootstrap

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/source"
)

var (
	script    = regexp.MustCompile(`(?i)(\.sh|\.just|justfile|makefile|taskfile\.ya?ml|\.taskfiles/.*\.ya?ml)$`)
	helmfile  = regexp.MustCompile(`helmfile.*\.ya?ml(\.gotmpl)?$`)
	ansible   = regexp.MustCompile(`(ansible|playbooks?|tasks)/.*\.ya?ml$`)
	terraform = regexp.MustCompile(`\.tf$`)
	talos     = regexp.MustCompile(`(talos|talconfig)[^/]*\.ya?ml(\.j2)?$|(^|/)talos/.*\.ya?ml(\.j2)?$`)
	template  = regexp.MustCompile(`bootstrap.*\.(ya?ml|j2|tpl|gotmpl)$`)
	manual    = regexp.MustCompile(`(?i)(readme|bootstrap|install|setup)[^/]*\.md$`)

	helmCommand    = regexp.MustCompile(`(?m)^[^#\n]*\bhelm (?:install|upgrade|template)(.*)`)
	kubectlApply   = regexp.MustCompile(`\bkubectl .*\bapply\b`)
	kubectlCommand = regexp.MustCompile(`(?m)^[^#\n]*\bkubectl .*?\b(?:apply|create) .*?((?:https://|github\.com/)\S+)`)
)

// installers pair each kind of file with the text in it that names a chart or a URL.
var installers = []struct{ file, names *regexp.Regexp }{
	{helmfile, regexp.MustCompile(`(?m)^\s*(?:-\s+name|-?\s*chart):(.*)`)},
	{ansible, regexp.MustCompile(`(?m)^\s*chart_ref:(.*)`)},
	{terraform, regexp.MustCompile(`(?m)^\s*chart\s*=(.*)`)},
	{talos, regexp.MustCompile(`extraManifests:(.*(?:\n\s*[-#].*)*)`)},
	{template, regexp.MustCompile(`(?m)^\s*-\s+(https://\S+)`)},
	{script, helmCommand}, {script, kubectlCommand},
	{manual, helmCommand}, {manual, kubectlCommand},
}

// File is one that installs things outside Flux.
type File struct {
	Name string
	text string
	// kinds are those of the known charts and URLs that it installs, and named all the charts and URLs.
	kinds knowledge.Kinds
	named []string
}

// Certain reports whether the file's name says that it runs before Flux.
func (f *File) Certain() bool {
	return strings.Contains(strings.ToLower(f.Name), "bootstrap") && !manual.MatchString(f.Name)
}

// Files are a repository's, the certain ones first.
type Files []*File

// Find reads the files that install things. applied tells those that Flux applies itself.
func Find(repo *source.Source, known *knowledge.Base, applied func(name string) bool) Files {
	var certain, others Files
	repo.Walk(".", func(name string, isDir bool) bool {
		if isDir {
			base := path.Base(name)
			return base == ".taskfiles" || !strings.HasPrefix(base, ".") && base != "node_modules"
		}
		if applied(name) {
			return false
		}
		f := &File{Name: name}
		for _, installer := range installers {
			if !installer.file.MatchString(name) {
				continue
			}
			if f.text == "" {
				data, _ := repo.ReadFile(name) // An unreadable file supports no assumption.
				f.text = strings.NewReplacer("\\\r\n", " ", "\\\n", " ").Replace(string(data))
			}
			for _, m := range installer.names.FindAllStringSubmatch(f.text, -1) {
				f.note(m[1], known)
			}
		}
		if f.text != "" && f.Certain() {
			certain = append(certain, f)
		} else if f.text != "" {
			others = append(others, f)
		}
		return false
	})
	return append(certain, others...)
}

func (f *File) note(words string, known *knowledge.Base) {
	for word := range strings.FieldsSeq(words) {
		word = strings.Trim(word, "\"'`")
		f.named = append(f.named, strings.ToLower(word))
		if name, _, _ := strings.Cut(path.Base(word), ":"); known.Chart(name, word) != nil {
			f.kinds = append(f.kinds, known.KindsOfChart(name)...)
		} else if remote := known.Remote(word); remote != nil {
			f.kinds = append(f.kinds, remote.Kinds...)
		}
	}
}

// Defining returns a file that installs the CRD of a kind, or nil. isAbout tells the
// URLs and unknown charts that are named after the kind.
func (files Files) Defining(group, kind string, isAbout func(name string) bool) *File {
	for _, f := range files {
		if f.kinds.Has(group, kind) || slices.ContainsFunc(f.named, func(name string) bool { return strings.Contains(name, "/") && isAbout(name) }) {
			return f
		}
	}
	return nil
}

// Making returns a file that creates an object, or nil.
func (files Files) Making(ref knowledge.Ref) *File {
	var command, field *regexp.Regexp
	for _, f := range files {
		if !strings.Contains(f.text, ref.Name) {
			continue
		}
		if command == nil {
			name := `["']?` + regexp.QuoteMeta(ref.Name) + `($|[^\w-])`
			command = regexp.MustCompile(`(?m)\b(create|apply)\b.*[ /]` + name + `|[ /]` + name + `.*\|.*\bapply\b`)
			field = regexp.MustCompile(`(?m)\bname\s*[:=]\s*` + name)
			if ref.Kind == "Namespace" {
				command = regexp.MustCompile(`(?m)\bcreate (ns|namespace) ` + name + `|--create-namespace.*[ =]` + name + `|[ =]` + name + `.*--create-namespace`)
				field = regexp.MustCompile(`(?m)\b(release_)?name(space)?\s*[:=]\s*` + name)
			}
		}
		if script.MatchString(f.Name) || manual.MatchString(f.Name) {
			if command.MatchString(f.text) {
				return f
			}
		} else if f.creates(ref.Kind) && field.MatchString(f.text) {
			return f
		}
	}
	return nil
}

// Applying returns a script that applies manifests and names this one, or nil. The start of its path is often a variable.
func (files Files) Applying(manifest string) *File {
	tail := path.Join(path.Base(path.Dir(manifest)), path.Base(manifest))
	for _, f := range files {
		if script.MatchString(f.Name) && strings.Contains(f.text, tail) && kubectlApply.MatchString(f.text) {
			return f
		}
	}
	return nil
}

// creates reports whether a declarative file creates objects of a kind, and does not merely refer to them.
func (f *File) creates(kind string) bool {
	if kind == "Namespace" && helmfile.MatchString(f.Name) {
		return true
	}
	text := strings.ToLower(strings.ReplaceAll(f.text, "_", ""))
	kind = strings.ToLower(kind)
	return !strings.Contains(text, "kustomize.toolkit.fluxcd.io") && strings.Contains(text, "kind: "+kind) ||
		strings.Contains(text, `"kubernetes`+kind) || strings.Contains(text, "create"+kind) ||
		strings.Contains(text, "\nkind: "+kind+"\n")
}
