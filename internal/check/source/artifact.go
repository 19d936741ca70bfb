package source

import (
	"path"
	"slices"
	"strings"
)

// Copy is one copy operation of an ArtifactGenerator, without its "@alias/" prefixes.
type Copy struct {
	Source *Source
	// From is a file, a folder or a glob. To is a folder when it ends in a slash.
	From, To string
	Exclude  []string
}

// Assemble returns the ExternalArtifact that source-watcher would make from
// copies, which must not be empty and must all read the same repository.
func Assemble(copies []Copy) *Source {
	out := &Source{disk: copies[0].Source.disk, folders: map[string]*folder{".": {entries: map[string]entry{}}}}
	for _, c := range copies {
		c.into(out)
	}
	return out
}

func (c Copy) into(out *Source) {
	from, to := Clean(c.From), Clean(c.To)
	if c.Source.IsFile(from) {
		if c.To == "" || strings.HasSuffix(c.To, "/") || out.IsDir(to) {
			to = path.Join(to, path.Base(from))
		}
		out.add(to, c.Source.Origin(from))
		return
	}
	base, glob := from, "**"
	if i := strings.IndexAny(from, "*?["); i >= 0 {
		cut := strings.LastIndex(from[:i], "/") + 1
		base, glob = Clean(from[:cut]), from[cut:]
	} else {
		// Like cp -r, a folder is copied under its own name.
		to = path.Join(to, path.Base(from))
	}
	c.Source.Walk(base, func(name string, isDir bool) bool {
		relative := strings.TrimPrefix(name, base+"/")
		excluded := slices.ContainsFunc(c.Exclude, func(p string) bool {
			return Match(p, name) || Match(p, relative) || Match(p, path.Base(name))
		})
		if !isDir && !excluded && Match(glob, relative) {
			out.add(path.Join(to, relative), c.Source.Origin(name))
		}
		return !excluded
	})
}

func (s *Source) add(name, origin string) {
	for e := (entry{origin: origin}); name != "."; name, e = path.Dir(name), (entry{dir: true}) {
		dir := path.Dir(name)
		if s.folders[dir] == nil {
			s.folders[dir] = &folder{entries: map[string]entry{}}
		}
		s.folders[dir].entries[path.Base(name)] = e
	}
}

// Clean turns a path from a Flux object into one inside a Source. As in Flux, ".." stops at the root.
func Clean(name string) string {
	return path.Clean("./" + path.Clean("/"+name))
}

// Match is path.Match in which "**" stands for any number of folders.
func Match(pattern, name string) bool {
	parts := strings.Split(name, "/")
	// matched[i] says that the pattern so far matches parts[:i].
	matched := make([]bool, len(parts)+1)
	matched[0] = true
	for segment := range strings.SplitSeq(pattern, "/") {
		next := make([]bool, len(matched))
		for i := range next {
			if segment == "**" {
				next[i] = matched[i] || i > 0 && next[i-1]
			} else if i > 0 && matched[i-1] {
				next[i], _ = path.Match(segment, parts[i-1])
			}
		}
		matched = next
	}
	return matched[len(parts)]
}
