package render

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// Bootstrapped reports whether ref is a source that Flux was started with.
func (t *Tree) Bootstrapped(ref Ref) bool { return t.local[ref] && !t.guessed[ref] }

// Guessed reports whether ref was taken for this repository only because its paths fit.
func (t *Tree) Guessed(ref Ref) bool { return t.guessed[ref] }

// findOwnSources takes a source for this repository when a Kustomization of the entry
// that reads it finds its path here, unless its URL says otherwise.
func (t *Tree) findOwnSources(entry string, objects []*Object) {
	urls, own, paths := map[Ref]string{}, "", map[Ref][]string{}
	for _, o := range objects {
		if urls[o.Ref()] = o.Spec().Text("url"); t.local[o.Ref()] && o.Kind == "GitRepository" {
			own = urls[o.Ref()]
		}
		if dir := Clean(o.Spec().Text("path")); o.Type() == KustomizationType && dir != "." && sourceOf(o).Kind != "ExternalArtifact" {
			paths[sourceOf(o)] = append(paths[sourceOf(o)], dir)
		}
	}
	fits := func(ref Ref, root string) bool {
		return slices.ContainsFunc(paths[ref], func(dir string) bool { return t.Repo.IsDir(path.Join(root, dir)) })
	}
	// An artifact is often pushed from a folder above the entry, and not from the root.
	for dir := entry; dir != "."; {
		dir = path.Dir(dir)
		for ref := range paths {
			if isPackage(ref) && fits(ref, dir) {
				t.packaged = dir
			}
		}
	}
	for ref := range paths {
		if !t.local[ref] && (own == "" || urls[ref] == "" || sameRepository(own, urls[ref])) && fits(ref, t.inRepository(ref, ".")) {
			t.local[ref], t.guessed[ref] = true, true
		}
	}
}

func sourceOf(o *Object) Ref {
	ref := o.Spec().Map("sourceRef")
	return Ref{ref.Text("kind"), cmp.Or(ref.Text("namespace"), o.Namespace), ref.Text("name")}
}

func isPackage(ref Ref) bool { return ref.Kind == "OCIRepository" || ref.Kind == "Bucket" }

// inRepository turns a path in a local source into one in the repository.
func (t *Tree) inRepository(ref Ref, dir string) string {
	if isPackage(ref) {
		return path.Join(t.packaged, Clean(dir))
	}
	return Clean(dir)
}

// OwnURLs are those under which Flux knows the repository that is being checked.
func (t *Tree) OwnURLs() (urls []string) {
	for ref := range t.local {
		urls = append(urls, t.Find(ref).Spec().Text("url"))
	}
	return urls
}

// Revision is the commit, tag, branch or range of versions that a tier's source follows, or "".
func (t *Tree) Revision(tier *Tier) string {
	ref := t.Find(tier.Source()).Spec().Map("ref")
	return cmp.Or(ref.Text("commit"), ref.Text("digest"), ref.Text("name"), ref.Text("semver"), ref.Text("tag"), ref.Text("branch"))
}

// Inputs returns the sources that a GitRepository includes or an ArtifactGenerator reads, by the names that it knows them by.
func Inputs(source *Object) map[string]Ref {
	inputs := map[string]Ref{}
	for _, include := range source.Spec().Items("include") {
		name := include.Text("repository", "name")
		inputs[name] = Ref{"GitRepository", source.Namespace, name}
	}
	for _, s := range source.Spec().Items("sources") {
		inputs["@"+s.Text("alias")] = Ref{s.Text("kind"), cmp.Or(s.Text("namespace"), source.Namespace), s.Text("name")}
	}
	return inputs
}

// knowsSource reports whether every manifest that decides the files of a source has been seen.
func (t *Tree) knowsSource(ref Ref, seen map[Ref]bool) bool {
	known := t.local[ref] || t.Find(ref) != nil
	seen[ref] = true
	for _, input := range Inputs(t.Find(ref)) {
		known = known && (seen[input] || t.knowsSource(input, seen))
	}
	return known
}

// Files returns the files of a source, or nil when they are not in this repository.
func (t *Tree) Files(ref Ref) *Source {
	src, asked := t.contents[ref]
	o := t.Find(ref)
	if asked || o == nil && !t.local[ref] {
		return src
	}
	switch root, spec := t.inRepository(ref, "."), o.Spec(); {
	case !t.local[ref] && !slices.ContainsFunc(t.OwnURLs(), func(url string) bool { return sameRepository(url, spec.Text("url")) }):
	case root != ".":
		src = assemble([]fileCopy{{source: t.Repo.Unfiltered(), from: root + "/**"}})
	case spec.Text("ignore") != "":
		src = t.Repo.WithIgnore(spec.Text("ignore"))
	default:
		src = t.Repo
	}
	t.contents[ref] = src // Sources that read each other end here.
	if o != nil && o.Type() == GeneratorType {
		t.contents[ref] = t.generated(o, ref.Name)
	} else if o != nil {
		t.contents[ref] = t.withIncludes(o, src)
	}
	return t.contents[ref]
}

// withIncludes adds what source-controller copies into a GitRepository's files, which are
// nil for another repository. What is not in this repository is known only by its URL.
func (t *Tree) withIncludes(repository *Object, own *Source) *Source {
	var copies []fileCopy
	var mounts []submount
	if own == nil {
		mounts = append(mounts, submount{".", repository.Spec().Text("url")})
	} else if repository.Spec().On("recurseSubmodules") {
		mounts = own.submodules()
	}
	for _, include := range repository.Spec().Items("include") {
		ref := Inputs(repository)[include.Text("repository", "name")]
		from, to := Clean(include.Text("fromPath")), Clean(cmp.Or(include.Text("toPath"), ref.Name))
		switch other := t.Files(ref); {
		case other == nil:
			mounts = append(mounts, submount{to, strings.TrimSuffix(cmp.Or(t.Find(ref).Spec().Text("url"), ref.String())+"/"+from, "/.")})
		case other.IsFile(from):
			copies = append(copies, fileCopy{source: other, from: from, to: to})
		default:
			copies = append(copies, fileCopy{source: other, from: from + "/**", to: to})
		}
	}
	if len(copies) > 0 && own != nil {
		copies = slices.Insert(copies, 0, fileCopy{source: own, from: "**"})
	}
	if own = cmp.Or(assemble(copies), own); own == nil {
		return nil
	}
	mounted := *own
	mounted.mounts = mounts
	return &mounted
}

// generated returns the ExternalArtifact that source-watcher would make, or nil.
func (t *Tree) generated(generator *Object, name string) *Source {
	var copies []fileCopy
	for _, artifact := range generator.Spec().Items("artifacts") {
		if artifact.Text("name") != name {
			continue
		}
		for _, c := range artifact.Items("copy") {
			alias, from, _ := strings.Cut(c.Text("from"), "/")
			input := t.Files(Inputs(generator)[alias])
			// Merging and extracting change files, which a view of the repository cannot show.
			if input == nil || cmp.Or(c.Text("strategy"), "Overwrite") != "Overwrite" {
				return nil
			}
			copies = append(copies, fileCopy{input, from, strings.TrimPrefix(c.Text("to"), "@artifact/"), c.Strings("exclude")})
		}
	}
	return assemble(copies)
}
