package render

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v6/plumbing/format/gitignore"

	"coldstart/internal/yamltext"
)

// MaxFileSize is the largest file that is read.
const MaxFileSize = 16 << 20

// defaultIgnore is what source-controller leaves out when neither the source nor any .sourceignore file has a rule.
var defaultIgnore = gitignore.NewMatcher(patterns(strings.Fields(`.gitignore .gitmodules .gitattributes

	*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip
	.github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml
	codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml`), nil))

// Source shows a folder as Flux's source-controller would archive it: regular files only, without those that
// its ignore rules exclude. Every path is resolved through directory listings, so nothing outside the folder is read.
// Paths are clean, relative and slash-separated; the root is ".". It is not safe for concurrent use.
type Source struct {
	disk fs.FS
	// last are the ignore rules that rank above those in .sourceignore files.
	last []gitignore.Pattern
	// usesDefaults reports whether defaultIgnore applies. It is nil when the source has rules of its own.
	usesDefaults func() bool
	folders      map[string]*listing
	// mounts are the folders that another repository fills.
	mounts []submount
}

type listing struct {
	entries map[string]entry
	ignore  []gitignore.Pattern
}

type entry struct {
	dir bool
	// origin is the file's path on disk, which differs in an assembled artifact.
	origin string
	// hidden says why Flux would not see the file.
	hidden string
	// hiddenByDefault is settled only when the file is wanted, since that takes a search of every folder.
	hiddenByDefault bool
}

// NewSource returns the contents of disk under Flux's default ignore rules.
func NewSource(disk fs.FS) *Source {
	s := &Source{disk: disk, folders: map[string]*listing{}}
	s.usesDefaults = sync.OnceValue(func() bool { return !s.hasIgnoreFile() })
	return s
}

// hasIgnoreFile reports whether any folder has a .sourceignore with a rule in it.
func (s *Source) hasIgnoreFile() (found bool) {
	s.Unfiltered().Walk(".", func(name string, _ bool) bool {
		found = found || path.Base(name) == ".sourceignore" && len(s.rulesIn(name, nil)) > 0
		return !found
	})
	return found
}

func (s *Source) rulesIn(file string, domain []string) []gitignore.Pattern {
	text, _ := s.read(file) // An unreadable file has none.
	return patterns(strings.Split(string(text), "\n"), domain)
}

// WithIgnore returns the same files under a source's spec.ignore.
func (s *Source) WithIgnore(rules string) *Source {
	return &Source{disk: s.disk, last: patterns(strings.Split(rules, "\n"), nil), folders: map[string]*listing{}}
}

// Unfiltered returns the same files under no ignore rules.
func (s *Source) Unfiltered() *Source { return s.WithIgnore("!*") }

func patterns(lines, domain []string) []gitignore.Pattern {
	var ps []gitignore.Pattern
	for _, line := range lines {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			ps = append(ps, gitignore.ParsePattern(line, domain))
		}
	}
	return ps
}

func (s *Source) folder(dir string) *listing {
	if f, ok := s.folders[dir]; ok {
		return f
	}
	f := &listing{entries: map[string]entry{}}
	var domain []string
	if dir != "." {
		if e, err := s.lookup(dir); err != nil || !e.dir {
			return f
		}
		domain, f.ignore = strings.Split(dir, "/"), s.folder(path.Dir(dir)).ignore
	}
	s.folders[dir] = f
	// An unreadable folder is an empty one: whatever refers to its files then names them.
	list, _ := fs.ReadDir(s.disk, dir)
	if slices.ContainsFunc(list, func(d fs.DirEntry) bool { return d.Name() == ".sourceignore" && d.Type().IsRegular() }) {
		f.ignore = slices.Concat(f.ignore, s.rulesIn(path.Join(dir, ".sourceignore"), domain))
	}
	ignored := gitignore.NewMatcher(slices.Concat(f.ignore, s.last))
	for _, d := range list {
		e := entry{dir: d.IsDir(), origin: path.Join(dir, d.Name())}
		switch {
		case d.Name() == ".git":
			continue
		case !e.dir && !d.Type().IsRegular():
			e.hidden = "is a symbolic link or special file, which Flux leaves out of its copy of the repository"
		case !e.dir && ignored.Match(append(slices.Clip(domain), d.Name()), false):
			e.hidden = "is left out by the source's ignore rules"
		case !e.dir && s.usesDefaults != nil:
			e.hiddenByDefault = defaultIgnore.Match(append(slices.Clip(domain), d.Name()), false)
		}
		f.entries[d.Name()] = e
	}
	return f
}

func (s *Source) lookup(name string) (entry, error) {
	if name == "." {
		return entry{dir: true, origin: "."}, nil
	}
	if !fs.ValidPath(name) {
		return entry{}, fmt.Errorf("%s is outside the repository", name)
	}
	if _, listed := s.folders[path.Dir(name)]; !listed {
		if _, err := s.lookup(path.Dir(name)); err != nil && !errors.Is(err, errMissing) {
			return entry{}, err
		}
	}
	e, ok := s.folder(path.Dir(name)).entries[path.Base(name)]
	switch {
	case !ok:
		return e, fmt.Errorf("%s %w", name, errMissing)
	case s.hides(e) != "":
		return e, fmt.Errorf("%s %s", name, s.hides(e))
	}
	return e, nil
}

// IsDir reports whether name is a folder.
func (s *Source) IsDir(name string) bool {
	e, err := s.lookup(name)
	return err == nil && e.dir
}

// IsFile reports whether name is a file.
func (s *Source) IsFile(name string) bool {
	e, err := s.lookup(name)
	return err == nil && !e.dir
}

// Origin is where name lies in the repository.
func (s *Source) Origin(name string) string {
	if e, err := s.lookup(name); err == nil && e.origin != "" {
		return e.origin
	}
	return name
}

// Walk visits everything under dir in lexical order. It enters a folder when visit returns true.
func (s *Source) Walk(dir string, visit func(name string, isDir bool) bool) {
	entries := s.folder(dir).entries
	for _, base := range slices.Sorted(maps.Keys(entries)) {
		e, name := entries[base], path.Join(dir, base)
		if s.hides(e) == "" && visit(name, e.dir) && e.dir {
			s.Walk(name, visit)
		}
	}
}

// ReadFile returns a file's contents, unless it is too large or its YAML aliases expand too far.
func (s *Source) ReadFile(name string) ([]byte, error) {
	e, err := s.lookup(name)
	if err != nil {
		return nil, err
	}
	if e.dir {
		return nil, fmt.Errorf("%s is a folder", name)
	}
	data, err := s.read(e.origin)
	if err != nil {
		return nil, err
	}
	if err := yamltext.CheckAliases(data); err != nil {
		return nil, fmt.Errorf("%s %w", e.origin, err)
	}
	return data, nil
}

func (s *Source) read(origin string) ([]byte, error) {
	if info, err := fs.Stat(s.disk, origin); err == nil && info.Size() > MaxFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB; split it", origin, MaxFileSize>>20)
	}
	return fs.ReadFile(s.disk, origin)
}

// ownFile reads one of the checker's own files, which is empty if it does not exist.
// A repository may well hide it from Flux, which must not hide it from us.
func (s *Source) ownFile(name string) ([]byte, error) {
	data, err := s.Unfiltered().ReadFile(name)
	if errors.Is(err, errMissing) {
		return nil, nil
	}
	return data, err
}

// IsYAML reports whether Flux takes name for a manifest when it scans a folder.
func IsYAML(name string) bool {
	return path.Ext(name) == ".yaml" || path.Ext(name) == ".yml"
}

// hides says why Flux would not see a file, or returns "".
func (s *Source) hides(e entry) string {
	if e.hiddenByDefault && s.usesDefaults() {
		return "is left out by Flux's default ignore rules, which a .sourceignore file replaces"
	}
	return e.hidden
}

var errMissing = errors.New("does not exist")
