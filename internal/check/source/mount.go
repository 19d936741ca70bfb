package source

import (
	"path"
	"regexp"
	"strings"
)

// Mount is a folder that another repository fills, through a source's include or a submodule.
type Mount struct{ Dir, URL string }

// WithMounts returns the same files, with folders whose contents cannot be read.
func (s *Source) WithMounts(mounts []Mount) *Source {
	mounted := *s
	mounted.mounts = mounts
	return &mounted
}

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

// Submodules lists the repository's git submodules.
func (s *Source) Submodules() (mounts []Mount) {
	text, _ := s.Unfiltered().ReadFile(".gitmodules") // Without the file there are none.
	for section := range strings.SplitSeq(string(text), "[submodule") {
		fields := map[string]string{}
		for _, m := range submoduleField.FindAllStringSubmatch(section, -1) {
			fields[m[1]] = m[2]
		}
		if fields["path"] != "" {
			mounts = append(mounts, Mount{Dir: Clean(fields["path"]), URL: fields["url"]})
		}
	}
	return mounts
}
