package render

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// fileCopy is one copy operation of an ArtifactGenerator or an include.
type fileCopy struct {
	source *Source
	// from is a file, a folder or a glob. to is a folder when it ends in a slash.
	from, to string
	exclude  []string
}

// assemble returns the files that copies bring together, or nil for none. They must all read the same repository.
func assemble(copies []fileCopy) *Source {
	if len(copies) == 0 {
		return nil
	}
	out := &Source{disk: copies[0].source.disk, folders: map[string]*listing{".": {entries: map[string]entry{}}}}
	for _, c := range copies {
		c.into(out)
	}
	return out
}

func (c fileCopy) into(out *Source) {
	from, to := Clean(c.from), Clean(c.to)
	if c.source.IsFile(from) {
		if c.to == "" || strings.HasSuffix(c.to, "/") || out.IsDir(to) {
			to = path.Join(to, path.Base(from))
		}
		out.add(to, c.source.Origin(from))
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
	c.source.Walk(base, func(name string, isDir bool) bool {
		relative := strings.TrimPrefix(name, base+"/")
		excluded := slices.ContainsFunc(c.exclude, func(p string) bool {
			return matches(p, name) || matches(p, relative) || matches(p, path.Base(name))
		})
		if !isDir && !excluded && matches(glob, relative) {
			out.add(path.Join(to, relative), c.source.Origin(name))
		}
		return !excluded
	})
}

func (s *Source) add(name, origin string) {
	for e := (entry{origin: origin}); name != "."; name, e = path.Dir(name), (entry{dir: true}) {
		dir := path.Dir(name)
		if s.folders[dir] == nil {
			s.folders[dir] = &listing{entries: map[string]entry{}}
		}
		s.folders[dir].entries[path.Base(name)] = e
	}
}

// Clean turns a path from a Flux object into one inside a Source. As in Flux, ".." stops at the root.
func Clean(name string) string {
	return path.Clean("./" + path.Clean("/"+name))
}

// matches is path.Match in which "**" stands for any number of folders. A malformed pattern matches nothing.
func matches(pattern, name string) bool { return doublestar.MatchUnvalidated(pattern, name) }

// submount is a folder that another repository fills, through a source's include or a submodule.
type submount struct{ Dir, URL string }

// Elsewhere returns the URL of a file or folder that is not here because another repository holds it.
func (s *Source) Elsewhere(name string) (url string, ok bool) {
	if len(s.mounts) == 0 || s.IsFile(name) || len(s.folder(name).entries) > 0 {
		return "", false
	}
	for _, m := range s.mounts {
		if rest, inside := below(m.Dir, name); inside {
			url, ok = strings.TrimSuffix(m.URL+"/"+rest, "/."), true
		} else if _, above := below(name, m.Dir); above && !ok {
			url, ok = m.URL, true
		}
	}
	return url, ok
}

// MountedUnder lists the URLs of what a scan of dir would find, but is not here.
func (s *Source) MountedUnder(dir string) (urls []string) {
	for _, m := range s.mounts {
		if _, under := below(dir, m.Dir); under && (m.Dir == "." || len(s.folder(m.Dir).entries) == 0) {
			urls = append(urls, m.URL)
		}
	}
	return urls
}

func below(dir, name string) (rest string, ok bool) {
	if dir == "." {
		return name, !strings.HasPrefix(name, "..")
	}
	rest, ok = strings.CutPrefix(name+"/", dir+"/")
	return path.Clean(rest), ok
}

var submoduleField = regexp.MustCompile(`(?m)^\s*(path|url)\s*=\s*(\S+)`)

// submodules lists the repository's git submodules.
func (s *Source) submodules() (mounts []submount) {
	text, _ := s.Unfiltered().ReadFile(".gitmodules") // Without the file there are none.
	for section := range strings.SplitSeq(string(text), "[submodule") {
		fields := map[string]string{}
		for _, m := range submoduleField.FindAllStringSubmatch(section, -1) {
			fields[m[1]] = m[2]
		}
		if fields["path"] != "" {
			mounts = append(mounts, submount{Dir: Clean(fields["path"]), URL: fields["url"]})
		}
	}
	return mounts
}
