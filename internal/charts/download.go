package charts

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/registry"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"sigs.k8s.io/yaml"

	"coldstart/internal/atomicfile"
	"coldstart/internal/render"
)

const (
	maxDownload  = 128 << 20
	maxRedirects = 10
	patience     = 2 * time.Minute
)

// cached returns what fetch does. If that is pinned, it is fetched once and kept under key.
// fetch must return only what it has found to be sound.
func (r *Reader) cached(key string, pinned bool, fetch func() ([]byte, error)) ([]byte, error) {
	if !pinned || r.Cache == "" {
		return fetch()
	}
	file := filepath.Join(r.Cache, checksum([]byte(key)))
	// The digest in front tells a damaged file, which is fetched again.
	if kept, err := os.ReadFile(file); err == nil && len(kept) >= sha256.Size && sha256.Sum256(kept[sha256.Size:]) == [sha256.Size]byte(kept) {
		return kept[sha256.Size:], nil
	}
	data, err := fetch()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(r.Cache, 0o700); err != nil {
		return nil, err
	}
	digest := sha256.Sum256(data)
	return data, atomicfile.Write(file, append(digest[:], data...))
}

// transport ends requests with a context, which Helm does not take.
type transport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(req.Context())
	context.AfterFunc(t.ctx, cancel)
	return t.next.RoundTrip(req.WithContext(ctx))
}

func (r *Reader) client(ctx context.Context) *http.Client {
	next := cmp.Or(r.Transport, http.DefaultTransport)
	return &http.Client{Transport: transport{ctx, next}, Timeout: patience, CheckRedirect: func(req *http.Request, via []*http.Request) error {
		switch {
		case len(via) >= maxRedirects:
			return errors.New("it redirects without end")
		case via[0].URL.Scheme == "https" && req.URL.Scheme != "https":
			return fmt.Errorf("it redirects to %s without TLS", req.URL.Host)
		}
		return nil
	}}
}

// download returns a file, and the URL that it came from in the end.
func (r *Reader) download(ctx context.Context, address string) (data []byte, final *url.URL, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s cannot be downloaded: %w", render.Redact(address), withoutURL(err))
		}
	}()
	resp, err := r.client(ctx).Get(address)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	if asksForLogin(resp.StatusCode) {
		return nil, nil, fmt.Errorf("it asks for a login (%s), and the cluster's Secrets are never read; describe it in %s", resp.Status, render.KnowledgeFile)
	} else if resp.StatusCode != http.StatusOK {
		return nil, nil, fmt.Errorf("the server answers %s", resp.Status)
	}
	if data, err = io.ReadAll(io.LimitReader(resp.Body, maxDownload+1)); len(data) > maxDownload {
		err = fmt.Errorf("it is over the limit of %d MiB", maxDownload>>20)
	}
	return data, resp.Request.URL, err
}

func asksForLogin(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// withoutURL drops what the HTTP client adds to an error, since a redirect's URL may hold a token.
func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

// manifest downloads a file of manifests, through the mirror.
func (r *Reader) manifest(ctx context.Context, address string) ([]byte, error) {
	address = r.Mirror.URL(address)
	data, final, err := r.download(ctx, address)
	if err != nil {
		return nil, err
	}
	if objects, err := parse(string(data), address); err != nil || len(objects) == 0 {
		return nil, notA("a Kubernetes manifest", address, final)
	}
	return data, nil
}

// notA is the error for a download that is something else than it should be, such as a login page.
func notA(what, address string, final *url.URL) error {
	if asked, err := url.Parse(address); err == nil && (asked.Host != final.Host || asked.Path != final.Path) {
		return fmt.Errorf("%s redirects to %s%s, which is not %s; correct the URL", render.Redact(address), final.Host, final.Path, what)
	}
	return fmt.Errorf("%s is not %s; correct the URL", render.Redact(address), what)
}

// archive returns the packaged chart of a release.
func (r *Reader) archive(ctx context.Context, release *render.Release) ([]byte, error) {
	address, version := strings.TrimRight(release.URL, "/"), release.ChartVersion
	switch {
	case release.Repository == nil:
		return nil, fmt.Errorf("its chart %w, because %s is in no manifest", ErrUnsupported, release.Source)
	case release.Repository.Kind != "HelmRepository" && release.Repository.Kind != "OCIRepository":
		return nil, fmt.Errorf("its chart %w, because it is in a %s", ErrUnsupported, release.Repository.Kind)
	case render.Unresolved(address + release.ChartPath + version):
		return nil, fmt.Errorf("its chart %w, because its URL or version holds a variable whose value is not in the repository", ErrUnsupported)
	}
	return r.cached(address+" "+release.ChartPath+" "+version, release.Pinned(), func() (data []byte, err error) {
		switch spec := release.Repository.Spec(); {
		case !strings.HasPrefix(address, "oci://"):
			data, err = r.fromIndex(ctx, address, release.ChartPath, version)
		case release.Repository.Kind == "HelmRepository":
			data, err = r.pull(ctx, address+"/"+release.ChartPath, version, !release.Pinned(), spec.On("insecure"))
		default:
			data, err = r.pull(ctx, address, cmp.Or(version, "latest"), version != "" && version == spec.Text("ref", "semver"), spec.On("insecure"))
		}
		if err != nil {
			return nil, err
		}
		if _, err := loader.LoadArchive(bytes.NewReader(data)); err != nil {
			return nil, fmt.Errorf("what %s gives for %s is not a chart: %w", render.Redact(address), release.Chart, err)
		}
		return data, nil
	})
}

// index is a Helm repository's index.yaml.
type index struct{ Entries map[string][]indexEntry }

type indexEntry struct {
	Version, Digest string
	URLs            []string
}

// index asks a repository for it once, even if that fails.
func (r *Reader) index(ctx context.Context, repository string) (index, error) {
	if r.indexes == nil {
		r.indexes = map[string]func() (index, error){}
	}
	if address := repository + "/index.yaml"; r.indexes[repository] == nil {
		r.indexes[repository] = sync.OnceValues(func() (i index, err error) {
			data, final, err := r.download(ctx, address)
			if err == nil && (yaml.Unmarshal(data, &i) != nil || i.Entries == nil) {
				err = notA("the index of a Helm repository", address, final)
			}
			return i, err
		})
	}
	return r.indexes[repository]()
}

func (r *Reader) fromIndex(ctx context.Context, repository, name, constraint string) ([]byte, error) {
	i, err := r.index(ctx, repository)
	if err != nil {
		return nil, err
	}
	entry := newest(i.Entries[name], constraint)
	if len(entry.URLs) == 0 {
		return nil, fmt.Errorf("%s has no version %q of a chart named %s; correct the name or the version", render.Redact(repository), constraint, name)
	}
	base, _ := url.Parse(repository + "/") // Its index has been downloaded.
	address, err := base.Parse(entry.URLs[0])
	if err != nil {
		return nil, err
	}
	if address.Scheme == "oci" {
		return r.pull(ctx, address.String(), "", false, false)
	}
	data, _, err := r.download(ctx, address.String())
	if digest := strings.TrimPrefix(entry.Digest, "sha256:"); err == nil && digest != "" && digest != checksum(data) {
		return nil, fmt.Errorf("%s does not have the digest that the repository's index gives; try again later", address.Redacted())
	}
	return data, err
}

// newest picks the version that Flux would: the very one, or the highest that fits.
func newest(entries []indexEntry, constraint string) (found indexEntry) {
	fits, err := semver.NewConstraint(cmp.Or(constraint, "*"))
	var best *semver.Version
	for _, entry := range entries {
		if v, invalid := semver.NewVersion(entry.Version); entry.Version == constraint {
			return entry
		} else if err == nil && invalid == nil && fits.Check(v) && (best == nil || v.GreaterThan(best)) {
			best, found = v, entry
		}
	}
	return found
}

// pull takes a chart from an OCI registry. version is a tag, a digest or a range, or empty if the address has it.
func (r *Reader) pull(ctx context.Context, address, version string, isRange, insecure bool) ([]byte, error) {
	options := []registry.ClientOption{registry.ClientOptHTTPClient(r.client(ctx)), registry.ClientOptEnableCache(true)}
	if insecure {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	client, err := registry.NewClient(options...)
	if err != nil {
		return nil, err
	}
	if isRange {
		tags, err := client.Tags(strings.TrimPrefix(address, "oci://"))
		if err == nil {
			version, err = registry.GetTagMatchingVersionOrConstraint(tags, version)
		}
		if err != nil {
			return nil, explainRegistry(address, err)
		}
	}
	if strings.HasPrefix(version, "sha256:") {
		address += "@" + version
	} else if version != "" {
		address += ":" + version
	}
	result, err := client.Pull(strings.TrimPrefix(address, "oci://"))
	if err != nil {
		return nil, explainRegistry(address, err)
	}
	return result.Chart.Data, nil
}

func explainRegistry(reference string, err error) error {
	if response, answered := errors.AsType[*errcode.ErrorResponse](err); answered && asksForLogin(response.StatusCode) || errors.Is(err, auth.ErrBasicCredentialNotFound) {
		err = errors.New("it asks for a login; run `helm registry login` or `docker login`, or describe it in " + render.KnowledgeFile)
	}
	return fmt.Errorf("%s cannot be pulled: %w", render.Redact(reference), withoutURL(err))
}
