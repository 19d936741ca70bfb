package doctor

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"

	"coldstart/internal/observe"
	"coldstart/internal/pve"
)

// maxAnswer is far above the pod list of any home lab.
const maxAnswer = 64 << 20

// getter returns the body at a path. It is the only way in to the Kubernetes API, and can only read.
type getter func(ctx context.Context, path string) ([]byte, error)

// https returns a getter for the server at base.
func https(stack *observe.Stack, base string, trust *tls.Config) getter {
	// A transport follows no redirect, so the credentials go nowhere else.
	transport := &http.Transport{TLSClientConfig: trust, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	return func(ctx context.Context, path string) ([]byte, error) {
		ctx, cancel := stack.Within(ctx, 1)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+path, nil)
		if err != nil {
			return nil, err
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return nil, observe.Explain(ctx, err)
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return nil, pve.StatusError{Code: response.StatusCode, Status: response.Status}
		}
		body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
		if len(body) > maxAnswer {
			return nil, fmt.Errorf("its answer is larger than %d MiB", maxAnswer>>20)
		}
		return body, observe.Explain(ctx, err)
	}
}
