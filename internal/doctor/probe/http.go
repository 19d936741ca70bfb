package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// maxAnswer is far above the pod list of any home lab.
const maxAnswer = 64 << 20

// StatusError is an HTTP answer other than 200.
type StatusError struct {
	Code int
	// Status is the status line, where Proxmox puts its explanation.
	Status string
}

func (e StatusError) Error() string { return "it answered " + e.Status }

// HasStatus reports whether err is an HTTP answer with that code.
func HasStatus(err error, code int) bool {
	var status StatusError
	return errors.As(err, &status) && status.Code == code
}

// getter returns the body at a path. It is the only way in to either API, and can only read.
type getter func(ctx context.Context, path string) ([]byte, error)

// https returns a getter for the server at base, and a function that closes its connections.
func (p prober) https(base string, trust *tls.Config, header http.Header) (getter, func()) {
	client := &http.Client{
		Transport: &http.Transport{TLSClientConfig: trust, Proxy: http.ProxyFromEnvironment},
		// Neither API redirects, and credentials should go nowhere else.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context, path string) ([]byte, error) {
		ctx, cancel := p.within(ctx, 1)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+path, nil)
		if err != nil {
			return nil, err
		}
		request.Header = header.Clone()
		response, err := client.Do(request)
		if failed := (*url.Error)(nil); errors.As(err, &failed) {
			return nil, explain(ctx, failed.Err)
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return nil, StatusError{response.StatusCode, response.Status}
		}
		body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
		if len(body) > maxAnswer {
			return nil, fmt.Errorf("its answer is larger than %d MiB", maxAnswer>>20)
		}
		return body, explain(ctx, err)
	}, client.CloseIdleConnections
}
