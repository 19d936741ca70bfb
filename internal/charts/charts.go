// Package charts downloads what a repository refers to. It renders Helm charts with Helm's own library,
// records what they and the remote bases hold for the offline checker, and copies remote manifests into the repository.
//
// Only the command may import it: the Pulumi program stays free of Helm.
package charts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"sigs.k8s.io/yaml"

	"coldstart/internal/atomicfile"
	"coldstart/internal/render"
	"coldstart/internal/run"
	"coldstart/internal/settings"
)

// Reader reads charts and remote bases. It is not safe for concurrent use.
type Reader struct {
	// Cache is the folder that keeps what is pinned. Without one, nothing is kept.
	Cache string
	// KubeVersion is the cluster's. Without it, no chart is refused for the version that it asks for.
	KubeVersion string
	// Mirror serves remote manifests, unless it is empty.
	Mirror settings.Mirror
	// Transport is nil for the default one.
	Transport http.RoundTripper

	indexes map[string]func() (index, error)
}

// NewReader returns the reader for a stack, or for any Flux repository when s is nil.
func NewReader(s *settings.Settings) *Reader {
	r := &Reader{}
	if cache, err := os.UserCacheDir(); err == nil {
		r.Cache = filepath.Join(cache, "coldstart", "charts")
	}
	if s != nil {
		r.KubeVersion, r.Mirror = s.Versions.K3s, s.Mirrors.Manifests
	}
	return r
}

// ErrUnsupported marks what is left unread on purpose, and not through a failure.
var ErrUnsupported = errors.New("is not read")

// Record writes what a tree's charts and remote bases hold to a file, and returns that. There is
// a problem for each one that could not be read, which keeps the entry that the tree's inventory has.
func (r *Reader) Record(ctx context.Context, t *render.Tree, file string) (f render.Inventory, problems []error, err error) {
	for _, tier := range t.Tiers {
		if tier.Failure != nil {
			return f, nil, fmt.Errorf("tier %q does not build, so its charts would drop out of the record; run `coldstart check` and repair it first", tier.Name())
		}
	}
	f = render.Inventory{Releases: map[string]render.ChartRecord{}, Remotes: map[string]render.RemoteRecord{}, Schemas: map[string]string{}}
	crds := map[string]*render.Object{}
	for _, release := range t.Releases {
		version, objects, err := r.render(ctx, t, release)
		entry := render.ChartRecord{Chart: release.Chart, Version: version, Inputs: release.Inputs()}
		if refused, is := errors.AsType[refusal](err); is {
			entry.Refused, err = string(refused), nil
		} else if err == nil {
			entry.Contents = contentsOf(objects, crds)
		}
		if f.Releases[release.Key()] = entry; err != nil {
			problems = append(problems, keep(f.Releases, t.Inventory.Releases, release.Key(), release.String(), err))
		}
	}
	for _, base := range remoteBases(t) {
		objects, err := r.remote(ctx, base, 0)
		if f.Remotes[base.url] = (render.RemoteRecord{Revision: base.revision, Contents: contentsOf(objects, crds)}); err != nil {
			problems = append(problems, keep(f.Remotes, t.Inventory.Remotes, base.url, base.url, err))
		}
	}
	// Only the schemas of the kinds that the tiers use are kept, since all of them would be megabytes.
	for _, o := range t.Objects {
		switch key, crd := o.Type()+"/"+o.Version, crds[o.Type()]; {
		case f.Schemas[key] != "":
		case crd != nil && render.SchemaOf(crd, o.Version) != nil:
			text, _ := json.Marshal(render.SchemaOf(crd, o.Version)) // It came from JSON.
			f.Schemas[key] = string(text)
		case crd == nil && t.Inventory.Schemas[key] != "" && f.Scope(o.Type()) != "":
			f.Schemas[key] = t.Inventory.Schemas[key]
		}
	}
	text, err := yaml.Marshal(f)
	if err = cmp.Or(ctx.Err(), err, os.MkdirAll(filepath.Dir(file), 0o755)); err != nil {
		return f, nil, err
	}
	return f, problems, atomicfile.Write(file, append([]byte("# Written by `coldstart charts`. Commit it, and do not edit it.\n"), text...))
}

// keep puts back the earlier entry of something that could not be read, if it had one.
func keep[T any](entries, earlier map[string]T, key, name string, failure error) error {
	if old, recorded := earlier[key]; recorded {
		entries[key] = old
		return fmt.Errorf("%s keeps its earlier entry: %w", name, failure)
	}
	delete(entries, key)
	return fmt.Errorf("%s: %w", name, failure)
}

// referable are the kinds that the checker follows references to.
var referable = []string{"Namespace", "StorageClass", "ConfigMap", "Secret", "Kustomization", "HelmRelease", "GitRepository", "HelmRepository", "OCIRepository"}

// contentsOf lists what objects provide and need, and adds their CRDs to crds.
func contentsOf(objects []*render.Object, crds map[string]*render.Object) render.Contents {
	c := render.Contents{CRDs: map[string]string{}}
	for _, o := range objects {
		switch {
		case o.IsCRD():
			crds[o.Defines()] = o
			c.CRDs[o.Defines()] = strings.Join(render.Served(o), " ")
			if o.Body.Text("spec", "scope") == "Cluster" {
				c.ClusterScoped = append(c.ClusterScoped, o.Defines())
			}
		case o.Type() == "Service":
			c.Services = append(c.Services, render.ServiceOf(o))
		case slices.Contains(referable, o.Kind):
			c.Objects = append(c.Objects, o.Ref())
		case o.Group != "" && !builtIn(o.Group):
			c.Needs = append(c.Needs, o.Type())
		}
		c.HostAccess = append(c.HostAccess, render.HostAccess(o)...)
	}
	c.Needs = slices.DeleteFunc(c.Needs, func(kind string) bool { _, own := c.CRDs[kind]; return own })
	for _, list := range []*[]string{&c.ClusterScoped, &c.Needs, &c.HostAccess} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	slices.SortFunc(c.Objects, func(a, b render.Ref) int { return strings.Compare(a.String(), b.String()) })
	c.Objects = slices.Compact(c.Objects)
	slices.SortFunc(c.Services, func(a, b render.Service) int {
		return strings.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name)
	})
	return c
}

func builtIn(group string) bool {
	return group == "apiregistration.k8s.io" || slices.ContainsFunc(common.DefaultVersionSet, func(api string) bool { return path.Dir(api) == group })
}

// remoteBase is a file to download, or a folder of a git repository.
type remoteBase struct {
	// url is how the checker knows it.
	url string
	// repository is empty for a file.
	repository, ref string
	spec            render.Overlay
	// revision is that of the Flux source which holds it, if one does.
	revision string
	// unsupported says why it is not read.
	unsupported string
}

func remoteBases(t *render.Tree) (bases []remoteBase) {
	for _, tier := range t.Tiers {
		if source := t.Find(tier.Source()); tier.SourceURL != "" && source != nil {
			spec := source.Spec()
			base := remoteBase{url: tier.SourceURL, repository: render.Redact(spec.Text("url")), spec: tier.Spec.Overlay, revision: t.Revision(tier)}
			base.ref = base.revision
			if source.Kind != "GitRepository" || spec.Get("include") != nil || spec.Text("ref", "semver") != "" {
				base.unsupported = "its source is not a plain GitRepository at one revision"
			}
			bases = append(bases, base)
		}
		for _, remote := range tier.Remotes {
			if remote.Base && !remote.Included {
				bases = append(bases, parseRemote(remote.URL))
			}
		}
	}
	slices.SortStableFunc(bases, func(a, b remoteBase) int { return strings.Compare(a.url, b.url) })
	return slices.CompactFunc(bases, func(a, b remoteBase) bool { return a.url == b.url })
}

var (
	// gitURL splits a repository from its folder as kustomize does: at "//", after ".git", or after the owner and the name.
	gitURL = regexp.MustCompile(`^((?:\w+://)?[^/:]+(?::\d+)?[/:])(?:(.+?)//(.*)|(.+?\.git)(?:/(.*))?|([^/]+/[^/]+)(?:/(.*))?)$`)
	// pinned matches a version or a commit, under which the contents should never change.
	pinned = regexp.MustCompile(`(^|[/=v-])\d+\.\d+\.\d+($|[/&+-]|\.[a-z])|[0-9a-f]{40}`)
)

func parseRemote(address string) remoteBase {
	base := remoteBase{url: address}
	if render.ManifestURL.MatchString(address) {
		return base
	}
	location, query, _ := strings.Cut(strings.TrimPrefix(address, "git::"), "?")
	m := gitURL.FindStringSubmatch(location)
	if m == nil {
		base.unsupported = "it names neither a manifest nor a git repository"
		return base
	}
	values, _ := url.ParseQuery(query) // What does parse is enough.
	base.repository, base.spec.Path, base.ref = m[1]+m[2]+m[4]+m[6], m[3]+m[5]+m[7], cmp.Or(values.Get("ref"), values.Get("version"))
	if !strings.Contains(m[1], "://") && !strings.Contains(m[1], "@") {
		base.repository = "https://" + strings.Replace(base.repository, ":", "/", 1)
	}
	return base
}

// remote returns the objects of a remote base, with those of the bases that it includes.
func (r *Reader) remote(ctx context.Context, base remoteBase, depth int) ([]*render.Object, error) {
	const maxDepth = 4
	if depth > maxDepth {
		return nil, fmt.Errorf("its remote bases are nested more than %d deep", maxDepth)
	}
	if base.unsupported != "" {
		return nil, fmt.Errorf("it %w, because %s", ErrUnsupported, base.unsupported)
	}
	isPinned := pinned.MatchString(base.ref) || base.repository == "" && pinned.MatchString(base.url)
	// A tier lays its own spec over the folder, so that is part of the key.
	overlay, _ := json.Marshal(base.spec)
	data, err := r.cached(base.url+" "+base.ref+" "+string(overlay), isPinned, func() ([]byte, error) {
		if base.repository == "" {
			return r.manifest(ctx, base.url)
		}
		return r.folder(ctx, base, depth)
	})
	if err != nil {
		return nil, err
	}
	return parse(string(data), base.url)
}

func (r *Reader) folder(ctx context.Context, base remoteBase, depth int) ([]byte, error) {
	dir, err := os.MkdirTemp("", "coldstart-charts-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := checkOut(ctx, dir, base.repository, cmp.Or(base.ref, "HEAD")); err != nil {
		return nil, err
	}
	result := render.Build(render.NewSource(os.DirFS(dir)), base.spec)
	if result.Failure != nil {
		return nil, fmt.Errorf("it does not build: %w", result.Failure)
	}
	for _, nested := range result.Remotes {
		if !nested.Base {
			continue
		}
		objects, err := r.remote(ctx, parseRemote(nested.URL), depth+1)
		if err != nil {
			return nil, fmt.Errorf("it includes %s: %w", nested.URL, err)
		}
		result.Objects = append(result.Objects, objects...)
	}
	return marshal(result.Objects), nil
}

func checkOut(ctx context.Context, dir, repository, ref string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer within %s", patience))
	defer cancel()
	// The URL has lost its user, along with any password.
	repository = strings.Replace(repository, "ssh://", "ssh://git@", 1)
	git := run.Command{Program: "git", Dir: dir, Env: []string{
		// In a git hook, these name the user's own repository.
		"GIT_DIR=.git", "GIT_WORK_TREE=.", "GIT_INDEX_FILE=.git/index",
		// A manifest must not make git read this machine's files, and nobody is there to type a password.
		"GIT_ALLOW_PROTOCOL=https:http:ssh", "GIT_TERMINAL_PROMPT=0",
	}}
	for _, args := range [][]string{
		{"init", "--quiet"},
		{"fetch", "--quiet", "--depth=1", "--end-of-options", repository, ref},
		{"checkout", "--quiet", "FETCH_HEAD"},
	} {
		if _, err := git.Output(ctx, args...); err != nil {
			return fmt.Errorf("%s of %s cannot be fetched: %w", ref, repository, err)
		}
	}
	return nil
}
