// Package azure refuses to log in to Azure, which a sealed lab could not reach.
package azure

import (
	"context"
	"errors"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// Client has no credentials.
type Client struct{}

// NewClient returns a Client.
func NewClient() Client { return Client{} }

// Login always fails.
func (Client) Login(context.Context, bool, string, name.Reference) (authn.Authenticator, error) {
	return nil, errors.New("the lab built Kyverno without a login to Azure's registries")
}
