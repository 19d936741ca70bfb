package toolbox

import (
	"context"
	"encoding/json"
	"runtime"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
)

// image takes programs out of a public container image. It starts at the top layer, and fetches no more layers than it needs.
func (b *Box) image(ctx context.Context, d Download, wanted programs) error {
	repository, err := remote.NewRepository(d.Address)
	if err != nil {
		return err
	}
	repository.Client = &auth.Client{Client: b.web.client(), Cache: auth.NewCache()}
	var options oras.FetchBytesOptions
	options.TargetPlatform = &ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH}
	descriptor, text, err := oras.FetchBytes(ctx, repository, repository.Reference.Reference, options)
	if err != nil {
		return err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(text, &manifest); err != nil {
		return err
	}
	if err := b.remember(d, descriptor.Digest); err != nil {
		return err
	}
	for _, layer := range slices.Backward(manifest.Layers) {
		body, err := repository.Fetch(ctx, layer)
		if err != nil {
			return err
		}
		err = verified(body, layer.Digest, wanted.extract)
		if _ = body.Close(); err != nil || len(wanted) == 0 {
			return err
		}
	}
	return nil
}
