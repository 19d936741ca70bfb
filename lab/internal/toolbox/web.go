package toolbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// DownloadsVariable is "on", "off", or the URL of a mirror that serves the makers' files as HOST/PATH.
const DownloadsVariable = "COLDSTART_TOOL_DOWNLOADS"

// web is the way to the makers' servers. A nil one refuses every request.
type web struct {
	mirror *url.URL
	// patience is how long a server may stay silent, so that a machine with no way out learns that soon.
	patience  time.Duration
	transport *http.Transport
}

// newWeb returns nil if the setting turns downloads off.
func newWeb(setting string) (*web, error) {
	w := &web{patience: 10 * time.Second}
	w.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: w.dial, DisableCompression: true}
	switch setting = strings.TrimSpace(setting); strings.ToLower(setting) {
	case "off":
		return nil, nil
	case "", "on":
		return w, nil
	}
	mirror, err := url.Parse(setting)
	if err != nil || mirror.Scheme != "http" && mirror.Scheme != "https" || mirror.Host == "" || mirror.User != nil {
		return nil, fmt.Errorf("%s: set it to on, off, or a mirror's http:// or https:// URL with no user or password", DownloadsVariable)
	}
	w.mirror = mirror
	return w, nil
}

func (w *web) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: w.patience}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return impatient{conn, w.patience}, nil
}

type impatient struct {
	net.Conn
	patience time.Duration
}

func (c impatient) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.patience)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// locate returns where a maker's address is served from.
func (w *web) locate(address *url.URL) *url.URL {
	if w.mirror == nil || address.Host == w.mirror.Host {
		return address
	}
	mirrored := *w.mirror
	mirrored.Path, mirrored.RawQuery = strings.TrimSuffix(w.mirror.Path, "/")+"/"+address.Host+address.Path, address.RawQuery
	return &mirrored
}

// RoundTrip keeps every request on the mirror if there is one, even after a redirect.
func (w *web) RoundTrip(request *http.Request) (*http.Response, error) {
	if w == nil {
		return nil, errors.New(DownloadsVariable + " is off")
	}
	sent := request.Clone(request.Context())
	sent.URL, sent.Host = w.locate(request.URL), ""
	response, err := w.transport.RoundTrip(sent)
	if err == nil {
		// The registry's client judges an answer by the address that it asked.
		response.Request = request
	}
	return response, err
}

// The sizes beyond which a download is refused, since it is held in memory.
const maxList, maxRelease = 1 << 20, 1 << 30

func (w *web) get(ctx context.Context, address string, limit int64) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Transport: w}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", w.locate(request.URL), response.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
}
