package tree

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"coldstart/components/fluxspec"
	"coldstart/internal/check/build"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/source"
)

// sources knows which Flux sources hold the repository that is being checked.
type sources struct {
	repo       *source.Source
	local      map[Ref]bool
	guessed    map[Ref]bool
	generators map[Ref]Placed
	contents   map[Ref]*source.Source
	// packaged is the folder of the repository that its OCI artifacts and buckets hold.
	packaged string
	// complete is set while no tier that is yet to be built can bring another source.
	complete bool
}

func newSources(repo *source.Source, known *knowledge.Base) sources {
	s := sources{
		repo: repo, packaged: ".", local: map[Ref]bool{}, guessed: map[Ref]bool{},
		generators: map[Ref]Placed{}, contents: map[Ref]*source.Source{},
	}
	for _, kind := range []string{"GitRepository", "OCIRepository", "Bucket"} {
		s.local[Ref{Kind: kind, Namespace: fluxspec.Namespace, Name: fluxspec.SourceName}] = true
	}
	for _, ref := range known.Before.Sources {
		s.local[ref] = true
	}
	return s
}

// guess takes a source for this repository when a Kustomization of the entry
// that reads it finds its path here, unless its URL says otherwise.
func (s sources) guess(entry []*build.Object) {
	urls, own := map[Ref]string{}, ""
	for _, o := range entry {
		ref := knowledge.RefTo(o.ID)
		if urls[ref] = o.Body.Text("spec", "url"); s.local[ref] && o.Kind == "GitRepository" {
			own = urls[ref]
		}
	}
	for _, o := range entry {
		ref, dir := sourceOf(o), source.Clean(o.Body.Text("spec", "path"))
		elsewhere := own != "" && urls[ref] != "" && !knowledge.SameRepository(own, urls[ref])
		if o.Type() == KustomizationType && ref.Kind != "ExternalArtifact" && !s.local[ref] && !elsewhere && dir != "." && s.repo.IsDir(s.inRepository(ref, dir)) {
			s.local[ref], s.guessed[ref] = true, true
		}
	}
}

// findPackaged looks above the entry for the folder from which the paths of its
// Kustomizations lead somewhere. An artifact is often pushed from a subfolder.
func (s *sources) findPackaged(entry string, objects []*build.Object) {
	for dir := entry; dir != "."; {
		dir = path.Dir(dir)
		if slices.ContainsFunc(objects, func(o *build.Object) bool {
			tier := source.Clean(o.Body.Text("spec", "path"))
			return o.Type() == KustomizationType && isPackage(sourceOf(o)) && tier != "." && s.repo.IsDir(path.Join(dir, tier))
		}) {
			s.packaged = dir
		}
	}
}

func isPackage(ref Ref) bool { return ref.Kind == "OCIRepository" || ref.Kind == "Bucket" }

// inRepository turns a path in a local source into one in the repository.
func (s sources) inRepository(ref Ref, dir string) string {
	if isPackage(ref) {
		return path.Join(s.packaged, source.Clean(dir))
	}
	return source.Clean(dir)
}

// view returns the files of a local source, which has the given ignore rules.
func (s sources) view(ref Ref, ignore string) *source.Source {
	switch root := s.inRepository(ref, "."); {
	case root != ".":
		return source.Assemble([]source.Copy{{Source: s.repo.Unfiltered(), From: root + "/**"}})
	case ignore != "":
		return s.repo.WithIgnore(ignore)
	default:
		return s.repo
	}
}

func (s sources) addGenerator(generator Placed) {
	for _, artifact := range generator.Body.Items("spec", "artifacts") {
		s.generators[Ref{Kind: "ExternalArtifact", Namespace: generator.Namespace, Name: artifact.Text("name")}] = generator
	}
}

// Bootstrapped reports whether ref is a source that Flux was started with.
func (t *Tree) Bootstrapped(ref Ref) bool { return t.sources.local[ref] && !t.sources.guessed[ref] }

// Guessed reports whether ref was taken for this repository only because its paths fit.
func (t *Tree) Guessed(ref Ref) bool { return t.sources.guessed[ref] }

// Generator returns the ArtifactGenerator that makes an ExternalArtifact.
func (t *Tree) Generator(ref Ref) (Placed, bool) {
	generator, ok := t.sources.generators[ref]
	return generator, ok
}

// contents returns the files of a source, or nil when they are not in this
// repository. decided is false while the source's own manifest has not been seen.
func (t *Tree) contents(ref Ref) (src *source.Source, decided bool) {
	if src, ok := t.sources.contents[ref]; ok {
		return src, true
	}
	if generator, ok := t.Generator(ref); ok {
		t.sources.contents[ref] = nil // Generators that read each other end here.
		if src, decided = t.assemble(generator.Object, ref.Name); !decided {
			delete(t.sources.contents, ref)
			return nil, false
		}
		t.sources.contents[ref] = src
		return src, true
	}
	placed := t.Find(ref)
	if len(placed) == 0 {
		if t.sources.local[ref] {
			t.sources.contents[ref] = t.sources.view(ref, "")
			return t.sources.contents[ref], true
		}
		return nil, false
	}
	if t.sources.local[ref] || t.isCopyOfLocal(placed[0].Object) {
		src = t.sources.view(ref, placed[0].Body.Text("spec", "ignore"))
	}
	t.sources.contents[ref] = src // Sources that include each other end here.
	if src, decided = t.withIncludes(placed[0].Object, src); !decided {
		delete(t.sources.contents, ref)
		return nil, false
	}
	t.sources.contents[ref] = src
	return src, true
}

// withIncludes adds what source-controller copies into a GitRepository's files, which are
// nil for another repository. What is not in this repository is known only by its URL.
func (t *Tree) withIncludes(repository *build.Object, own *source.Source) (src *source.Source, decided bool) {
	var copies []source.Copy
	var mounts []source.Mount
	if own == nil {
		mounts = append(mounts, source.Mount{Dir: ".", URL: repository.Body.Text("spec", "url")})
	} else if repository.Body.Get("spec", "recurseSubmodules") == true {
		mounts = own.Submodules()
	}
	for _, include := range repository.Body.Items("spec", "include") {
		ref := Ref{Kind: "GitRepository", Namespace: repository.Namespace, Name: include.Text("repository", "name")}
		from, to := source.Clean(include.Text("fromPath")), source.Clean(cmp.Or(include.Text("toPath"), ref.Name))
		other, decided := t.contents(ref)
		switch found := t.Find(ref); {
		case !decided && !t.sources.complete:
			return nil, false
		case other != nil && other.IsFile(from):
			copies = append(copies, source.Copy{Source: other, From: from, To: to})
		case other != nil:
			copies = append(copies, source.Copy{Source: other, From: from + "/**", To: to})
		case len(found) > 0:
			mounts = append(mounts, source.Mount{Dir: to, URL: strings.TrimSuffix(found[0].Body.Text("spec", "url")+"/"+from, "/.")})
		default:
			mounts = append(mounts, source.Mount{Dir: to, URL: ref.String()})
		}
	}
	if len(copies) > 0 {
		if own != nil {
			copies = slices.Insert(copies, 0, source.Copy{Source: own, From: "**"})
		}
		own = source.Assemble(copies)
	}
	if own == nil {
		return nil, true
	}
	return own.WithMounts(mounts), true
}

// Revision is the commit, tag, branch or range of versions that a tier's source follows, or "".
func (t *Tree) Revision(tier *Tier) string {
	found := t.Find(tier.Source())
	if len(found) == 0 {
		return ""
	}
	ref := found[0].Body.Map("spec", "ref")
	return cmp.Or(ref.Text("commit"), ref.Text("digest"), ref.Text("name"), ref.Text("semver"), ref.Text("tag"), ref.Text("branch"))
}

// OwnURL is the URL of the repository that is being checked, or "".
func (t *Tree) OwnURL() (url string) {
	for ref := range t.sources.local {
		for _, placed := range t.Find(ref) {
			url = max(url, placed.Body.Text("spec", "url"))
		}
	}
	return url
}

// Files returns the files of a source, or nil when they are not in this repository.
func (t *Tree) Files(ref Ref) *source.Source {
	src, _ := t.contents(ref)
	return src
}

func (t *Tree) isCopyOfLocal(o *build.Object) bool {
	for ref, local := range t.sources.local {
		if local && slices.ContainsFunc(t.Find(ref), func(p Placed) bool {
			return knowledge.SameRepository(p.Body.Text("spec", "url"), o.Body.Text("spec", "url"))
		}) {
			return true
		}
	}
	return false
}

func (t *Tree) assemble(generator *build.Object, name string) (src *source.Source, decided bool) {
	var spec struct {
		Sources []struct {
			Reference
			Alias string `json:"alias"`
		} `json:"sources"`
		Artifacts []struct {
			Name string `json:"name"`
			Copy []struct {
				From, To, Strategy string
				Exclude            []string
			} `json:"copy"`
		} `json:"artifacts"`
	}
	if generator.Body.Map("spec").Decode(&spec) != nil {
		return nil, true
	}
	aliases := map[string]Ref{}
	for _, s := range spec.Sources {
		aliases["@"+s.Alias] = s.In(generator.Namespace)
	}
	var copies []source.Copy
	for _, artifact := range spec.Artifacts {
		if artifact.Name != name {
			continue
		}
		for _, c := range artifact.Copy {
			alias, from, _ := strings.Cut(c.From, "/")
			input, decided := t.contents(aliases[alias])
			// Merging and extracting change files, which a view of the repository cannot show.
			if input == nil || c.Strategy != "" && c.Strategy != "Overwrite" {
				return nil, decided
			}
			copies = append(copies, source.Copy{Source: input, From: from, To: strings.TrimPrefix(c.To, "@artifact/"), Exclude: c.Exclude})
		}
	}
	if len(copies) == 0 {
		return nil, true
	}
	return source.Assemble(copies), true
}
