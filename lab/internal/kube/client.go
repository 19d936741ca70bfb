// Package kube sends JSON to a path with client-go's REST client. A node's stand-ins
// use it for the Kubernetes API and for etcd's gateway. It keeps no cache and no
// watch, so it acts only on what a server says now.
package kube

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// DevicesAnnotation is how a node tells the device plugin's stand-in what it has in /dev, as a list with spaces.
const DevicesAnnotation = "lab.coldstart.dev/devices"

// DisksAnnotation is how a node tells Longhorn's stand-in the size in GiB of each data disk, by name, as JSON.
const DisksAnnotation = "lab.coldstart.dev/disks"

// Client talks to one server. Its refusals are those of package apierrors.
type Client struct{ rest.Config }

// New returns a client for the server at base. The bearer token may be empty.
func New(base string, trust *tls.Config, token string) *Client {
	return &Client{*dynamic.ConfigFor(&rest.Config{
		Host: base, BearerToken: token, Transport: &http.Transport{TLSClientConfig: trust, IdleConnTimeout: 5 * time.Second},
		Timeout: 10 * time.Second, QPS: -1, WarningHandler: rest.NoWarnings{},
	})}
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

// Do sends one request, once.
func (c *Client) Do(ctx context.Context, method, path string, body, result any) error {
	client, err := rest.UnversionedRESTClientFor(&c.Config)
	if err != nil {
		return err
	}
	request := client.Verb(method).RequestURI(path).MaxRetries(0).Timeout(0)
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return err
		}
		request.Body(encoded).SetHeader("Content-Type", "application/json")
	}
	if method == http.MethodPatch {
		request.SetHeader("Content-Type", string(types.MergePatchType))
	}
	answer := request.Do(ctx)
	if err := answer.Error(); err != nil || result == nil {
		return err
	}
	text, _ := answer.Raw()
	return json.Unmarshal(text, result)
}

// Close hangs up the client's idle connections.
func (c *Client) Close() { c.Transport.(*http.Transport).CloseIdleConnections() }
