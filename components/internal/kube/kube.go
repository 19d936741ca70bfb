// Package kube registers Kubernetes objects by type token.
// The SDK's own core/v1 package brings some 100,000 lines, which
// Pulumi would link on every preview.
package kube

import (
	"maps"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Resource is a registered object. None of its outputs is needed.
type Resource struct{ pulumi.CustomResourceState }

// Object is a namespaced Kubernetes object.
type Object struct {
	APIVersion, Kind string
	Namespace, Name  string
	Labels           map[string]string
	// Fields are what goes beside the metadata, such as spec or data.
	Fields pulumi.Map
}

// NewObject applies an object.
func NewObject(ctx *pulumi.Context, name string, o Object, opts ...pulumi.ResourceOption) (*Resource, error) {
	metadata := pulumi.Map{
		"namespace": pulumi.String(o.Namespace),
		"name":      pulumi.String(o.Name),
		// The stack file is the one source of these fields, whoever edited them since.
		"annotations": pulumi.StringMap{"pulumi.com/patchForce": pulumi.String("true")},
	}
	if len(o.Labels) > 0 {
		metadata["labels"] = pulumi.ToStringMap(o.Labels)
	}
	inputs := pulumi.Map{"apiVersion": pulumi.String(o.APIVersion), "kind": pulumi.String(o.Kind), "metadata": metadata}
	maps.Copy(inputs, o.Fields)
	groupVersion := o.APIVersion
	if !strings.Contains(groupVersion, "/") {
		groupVersion = "core/" + groupVersion
	}
	r := &Resource{}
	return r, ctx.RegisterResource("kubernetes:"+groupVersion+":"+o.Kind, name, inputs, r, opts...)
}
