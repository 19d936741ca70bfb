// Package kube is the small JSON client that a node's stand-ins use for the
// Kubernetes API and for etcd's gateway. It keeps no cache and no watch, so it
// acts only on what a server says now.
package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// DevicesAnnotation is how a node tells the device plugin's stand-in what it has in /dev, as a list with spaces.
const DevicesAnnotation = "lab.coldstart.dev/devices"

// DisksAnnotation is how a node tells Longhorn's stand-in the size in GiB of each data disk, by name, as JSON.
const DisksAnnotation = "lab.coldstart.dev/disks"

// Client talks to one server.
type Client struct {
	base, token string
	transport   *http.Transport
	// Timeout bounds each request.
	Timeout time.Duration
}

// New returns a client for the server at base. The bearer token may be empty.
func New(base string, config *tls.Config, token string) *Client {
	return &Client{base: base, token: token, transport: &http.Transport{TLSClientConfig: config}, Timeout: 10 * time.Second}
}

// StatusError is a server's refusal.
type StatusError struct {
	Code    int
	Message string
}

func (e *StatusError) Error() string { return fmt.Sprintf("%s (HTTP %d)", e.Message, e.Code) }

// Is reports whether err is a refusal with the given status code.
func Is(err error, code int) bool {
	var status *StatusError
	return errors.As(err, &status) && status.Code == code
}

// Get reads an object. Here and below, a nil result discards the answer.
func (c *Client) Get(ctx context.Context, path string, result any) error {
	return c.Do(ctx, http.MethodGet, path, nil, result)
}

// Post creates an object.
func (c *Client) Post(ctx context.Context, path string, body, result any) error {
	return c.Do(ctx, http.MethodPost, path, body, result)
}

// Patch sends a JSON merge patch.
func (c *Client) Patch(ctx context.Context, path string, patch any) error {
	return c.Do(ctx, http.MethodPatch, path, patch, nil)
}

// Do sends one request.
func (c *Client) Do(ctx context.Context, method, path string, body, result any) error {
	var payload io.Reader
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return err
		}
		payload = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, payload)
	if err != nil {
		return err
	}
	if request.Header.Set("Content-Type", "application/json"); method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := (&http.Client{Transport: c.transport, Timeout: c.Timeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusMultipleChoices:
		refusal := struct{ Message string }{strings.TrimSpace(string(answer))}
		_ = json.Unmarshal(answer, &refusal)
		return &StatusError{response.StatusCode, refusal.Message}
	case result == nil:
		return nil
	}
	return json.Unmarshal(answer, result)
}

// Close hangs up the client's idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }
