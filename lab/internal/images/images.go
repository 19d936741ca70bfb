// Package images keeps the container images that a lab's real kubelets run, and serves them as a registry.
package images

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"coldstart/internal/atomicfile"
)

// Store is a folder of blobs, laid out as OCI does.
type Store string

// Image is one that a Store holds.
type Image struct {
	Manifest v1.Descriptor
	// Published is false for one that the lab assembled.
	Published bool
}

func (s Store) blob(digest v1.Hash) string {
	return filepath.Join(string(s), "blobs", digest.Algorithm, digest.Hex)
}

// keep returns the image that was kept under a key, and gets it the first time.
func (s Store) keep(key string, get func() (Image, error)) (image Image, err error) {
	file := filepath.Join(string(s), fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(key))))
	if text, err := os.ReadFile(file); err == nil {
		return image, json.Unmarshal(text, &image)
	}
	if image, err = get(); err != nil {
		return image, err
	}
	text, err := json.Marshal(image)
	return image, cmp.Or(err, atomicfile.Write(file, text))
}

// Fetch returns a published image for this machine's architecture. It asks its registry only the first time.
func (s Store) Fetch(ctx context.Context, web http.RoundTripper, reference string) (Image, error) {
	return s.keep(reference, func() (Image, error) {
		parsed, err := name.ParseReference(reference)
		if err != nil {
			return Image{}, err
		}
		top, err := remote.Get(parsed, remote.WithContext(ctx), remote.WithTransport(web),
			remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
		if err != nil {
			return Image{}, err
		}
		image, err := top.Image()
		if err != nil {
			return Image{}, err
		}
		// The index is kept too, since it is what a pinned digest names.
		err = layout.Path(s).WriteImage(image)
		return Image{Manifest: top.Descriptor, Published: true}, cmp.Or(err, atomicfile.Write(s.blob(top.Digest), top.Manifest))
	})
}

// Recipe is an image of one static program.
type Recipe struct {
	// Program is the path of the file that becomes /bin/Name.
	Program, Name string
	// Links are further names of it in /bin.
	Links      []string
	Entrypoint []string
	User       string
}

// Assemble returns the image of a recipe. It has one layer, which is not compressed, to spare the nodes' processors.
func (s Store) Assemble(r Recipe) (Image, error) {
	info, err := os.Stat(r.Program)
	if err != nil {
		return Image{}, err
	}
	return s.keep(fmt.Sprint(r, info.Size(), info.ModTime().UnixNano()), func() (Image, error) {
		layer, err := r.layer()
		if err != nil {
			return Image{}, err
		}
		image, err := mutate.ConfigFile(mutate.MediaType(empty.Image, types.OCIManifestSchema1), &v1.ConfigFile{
			OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
			Config: v1.Config{Entrypoint: r.Entrypoint, User: r.User, Env: []string{"PATH=/bin"}},
		})
		if err != nil {
			return Image{}, err
		}
		image, err = mutate.AppendLayers(mutate.ConfigMediaType(image, types.OCIConfigJSON), static.NewLayer(layer, types.OCIUncompressedLayer))
		if err != nil {
			return Image{}, err
		}
		manifest, err := partial.Descriptor(image)
		if err != nil {
			return Image{}, err
		}
		return Image{Manifest: *manifest}, layout.Path(s).WriteImage(image)
	})
}

func (r Recipe) layer() ([]byte, error) {
	program, err := os.ReadFile(r.Program)
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	add := func(header tar.Header) { err = cmp.Or(err, archive.WriteHeader(&header)) }
	add(tar.Header{Name: "tmp/", Mode: 0o1777, Typeflag: tar.TypeDir})
	add(tar.Header{Name: "bin/", Mode: 0o755, Typeflag: tar.TypeDir})
	for _, link := range r.Links {
		if link != r.Name {
			add(tar.Header{Name: "bin/" + link, Mode: 0o777, Typeflag: tar.TypeSymlink, Linkname: r.Name})
		}
	}
	add(tar.Header{Name: "bin/" + r.Name, Mode: 0o755, Size: int64(len(program))})
	_, writeErr := archive.Write(program)
	err = cmp.Or(err, writeErr, archive.Close())
	return out.Bytes(), err
}
