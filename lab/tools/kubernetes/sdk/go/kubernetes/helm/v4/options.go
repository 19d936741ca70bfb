// Package v4 declares what the provider needs of the SDK's helm/v4.
package v4

import "github.com/pulumi/pulumi/sdk/v3/go/pulumi"

// The options of Chart v4, as its inputs and as plain values.
type (
	RepositoryOptsInput = pulumi.Input
	PostRendererInput   = pulumi.Input

	RepositoryOpts struct {
		Repo, Username, Password  *string
		CaFile, CertFile, KeyFile pulumi.AssetOrArchive
	}
	PostRenderer struct {
		Command string
		Args    []string
	}
)
