package charts

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"coldstart/internal/atomicfile"
	"coldstart/internal/check/build"
)

const (
	maxDownload  = 128 << 20
	maxRedirects = 10
	patience     = 2 * time.Minute
)

var errPrivate = errors.New("it asks for a login")

// cached returns what fetch does. If that is pinned, it is fetched once and kept under key.
// fetch must return only what it has found to be sound.
func (r *Reader) cached(key string, pinned bool, fetch func() ([]byte, error)) ([]byte, error) {
	if !pinned {
		return fetch()
	}
	file := filepath.Join(r.Cache, fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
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

// transport ends the requests of a library that takes no context.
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
	next := r.Transport
	if next == nil {
		next = http.DefaultTransport
	}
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
func (r *Reader) download(ctx context.Context, address string) ([]byte, *url.URL, error) {
	data, final, err := r.get(ctx, address)
	// The client's own error repeats the URL, and a redirect's may hold a token.
	var failure *url.Error
	if errors.As(err, &failure) {
		err = failure.Err
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s cannot be downloaded: %w", build.Redact(address), err)
	}
	return data, final, nil
}

func (r *Reader) get(ctx context.Context, address string) ([]byte, *url.URL, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, nil, err
	}
	resp, err := r.client(ctx).Do(req)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, nil, fmt.Errorf("%w (%s), and the cluster's Secrets are never read; describe it in .coldstart-check.yaml", errPrivate, resp.Status)
	default:
		return nil, nil, fmt.Errorf("the server answers %s", resp.Status)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxDownload+1))
	if len(data) > maxDownload {
		err = fmt.Errorf("it is larger than the limit of %d MiB", maxDownload>>20)
	}
	return data, resp.Request.URL, err
}

// notA is the error for a download that is something else than it should be, such as a login page.
func notA(what, address string, final *url.URL) error {
	if asked, err := url.Parse(address); err == nil && (asked.Host != final.Host || asked.Path != final.Path) {
		return fmt.Errorf("%s redirects to %s%s, which is not %s; correct the URL", build.Redact(address), final.Host, final.Path, what)
	}
	return fmt.Errorf("%s is not %s; correct the URL", build.Redact(address), what)
}
