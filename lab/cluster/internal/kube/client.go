// Package kube is a small Kubernetes client for the lab's controllers: typed
// objects over the dynamic client, and reconcile loops driven by watches.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// Client talks to one API server as one user.
type Client struct {
	config  *rest.Config
	dynamic dynamic.Interface
	raw     rest.Interface
}

// NewClient returns a client with no rate limit.
func NewClient(config *rest.Config) (*Client, error) {
	config = dynamic.ConfigFor(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	raw, err := rest.UnversionedRESTClientFor(config)
	return &Client{config: config, raw: raw, dynamic: dynamic.New(raw)}, err
}

// As returns a client whose requests RBAC and admission see as that user's.
func (c *Client) As(user string, groups ...string) *Client {
	config := rest.CopyConfig(c.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	other, _ := NewClient(config) // The rest of it has made a client before.
	return other
}

// ServiceAccount is the user name of a ServiceAccount.
func ServiceAccount(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

// Token returns a new one of a ServiceAccount's.
func (c *Client) Token(ctx context.Context, namespace, account string) (string, error) {
	text, err := c.raw.Post().AbsPath("/api/v1/namespaces", namespace, "serviceaccounts", account, "token").
		SetHeader("Content-Type", "application/json").Body([]byte(`{"spec":{}}`)).Do(ctx).Raw()
	var request struct{ Status struct{ Token string } }
	err = cmp.Or(err, json.Unmarshal(text, &request))
	return request.Status.Token, err
}

// Kind is an API resource whose objects decode into T.
type Kind[T any] struct{ APIVersion, Kind, Plural string }

func (k Kind[T]) resource() schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(k.APIVersion, k.Kind).GroupVersion().WithResource(k.Plural)
}

// CRD is the name of the definition that registers the kind.
func (k Kind[T]) CRD() string { return k.resource().GroupResource().String() }

func (k Kind[T]) in(c *Client, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(k.resource()).Namespace(namespace)
}

func decode[T any](u *unstructured.Unstructured, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(u.Object)
	if err != nil {
		return nil, err
	}
	object := new(T)
	return object, json.Unmarshal(text, object)
}

func (k Kind[T]) encode(object *T) (*unstructured.Unstructured, error) {
	text, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	u := &unstructured.Unstructured{}
	if err := json.Unmarshal(text, &u.Object); err != nil {
		return nil, err
	}
	delete(u.Object, "status")
	u.SetAPIVersion(k.APIVersion)
	u.SetKind(k.Kind)
	return u, nil
}

// Get reads one object from the server.
func (k Kind[T]) Get(ctx context.Context, c *Client, namespace, name string) (*T, error) {
	return decode[T](k.in(c, namespace).Get(ctx, name, metav1.GetOptions{}))
}

// List reads from the server the objects that match a label selector. An empty namespace means all.
func (k Kind[T]) List(ctx context.Context, c *Client, namespace, selector string) ([]*T, error) {
	list, err := k.in(c, namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	objects := make([]*T, len(list.Items))
	for i := range list.Items {
		if objects[i], err = decode[T](&list.Items[i], nil); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// Create sends a new object through admission, and returns what was admitted.
func (k Kind[T]) Create(ctx context.Context, c *Client, object *T, dryRun ...string) (*T, error) {
	u, err := k.encode(object)
	if err != nil {
		return nil, err
	}
	return decode[T](k.in(c, u.GetNamespace()).Create(ctx, u, metav1.CreateOptions{DryRun: dryRun}))
}

// Patch merges patch into an object, or into one of its subresources.
func (k Kind[T]) Patch(ctx context.Context, c *Client, namespace, name string, patch any, subresource ...string) error {
	text, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = k.in(c, namespace).Patch(ctx, name, types.MergePatchType, text, metav1.PatchOptions{}, subresource...)
	return err
}

// PatchStatus merges status into an object's, whether or not the kind has that subresource.
func (k Kind[T]) PatchStatus(ctx context.Context, c *Client, namespace, name string, status any) error {
	patch := map[string]any{"status": status}
	err := k.Patch(ctx, c, namespace, name, patch, "status")
	if apierrors.IsNotFound(err) {
		return k.Patch(ctx, c, namespace, name, patch)
	}
	return err
}

// Delete removes an object, if it is there.
func (k Kind[T]) Delete(ctx context.Context, c *Client, namespace, name string, options metav1.DeleteOptions) error {
	return ignoreNotFound(k.in(c, namespace).Delete(ctx, name, options))
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Parse splits a YAML stream into objects.
func Parse(manifest string) (objects []*unstructured.Unstructured, _ error) {
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		} else if object.Object != nil {
			objects = append(objects, object)
		}
	}
}

// Apply applies objects in order, server-side, taking over their fields.
func (c *Client) Apply(ctx context.Context, manager string, objects ...*unstructured.Unstructured) error {
	for _, o := range objects {
		resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind()) // right for every kind that the lab applies
		if _, err := c.dynamic.Resource(resource).Namespace(o.GetNamespace()).Apply(ctx, o.GetName(), o, metav1.ApplyOptions{FieldManager: manager, Force: true}); err != nil {
			return fmt.Errorf("%s %s: %w", o.GetKind(), o.GetName(), err)
		}
	}
	return nil
}
