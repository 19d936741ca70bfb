// Package v2 declares what the provider needs of the SDK's yaml/v2.
package v2

import (
	"errors"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// RegisterResource is how each of the provider's component resources makes its children.
func RegisterResource(_ *pulumi.Context, _, _, _ string, _ kubernetes.UntypedArgs, _ ...pulumi.ResourceOption) (pulumi.CustomResource, error) {
	return nil, errors.New("the lab built the Kubernetes provider without ConfigFile, ConfigGroup, Directory and Chart v4; give it Pulumi's own build with --plugin kubernetes=PATH")
}
