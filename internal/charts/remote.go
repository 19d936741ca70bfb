package charts

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/render"
	"coldstart/internal/run"
)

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
