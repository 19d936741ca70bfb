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
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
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

// Resolve returns what a reference names in its registry, and the image in that for this machine's architecture.
func Resolve(ctx context.Context, web http.RoundTripper, reference string, options ...remote.Option) (*remote.Descriptor, v1.Image, error) {
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return nil, nil, err
	}
	platform := v1.Platform{OS: "linux", Architecture: runtime.GOARCH}
	top, err := remote.Get(parsed, append(options, remote.WithContext(ctx), remote.WithTransport(web), remote.WithPlatform(platform))...)
	if err != nil {
		return nil, nil, err
	}
	image, err := top.Image()
	return top, image, err
}

// Fetch returns a published image. It asks its registry only the first time.
func (s Store) Fetch(ctx context.Context, web http.RoundTripper, reference string) (Image, error) {
	return s.keep(reference, func() (Image, error) {
		top, image, err := Resolve(ctx, web, reference)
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
		files, err := r.layer()
		put := func(mediaType types.MediaType, blob []byte) v1.Descriptor {
			digest := v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256(blob))}
			err = cmp.Or(err, atomicfile.Write(s.blob(digest), blob))
			return v1.Descriptor{MediaType: mediaType, Digest: digest, Size: int64(len(blob))}
		}
		layer := put(types.OCIUncompressedLayer, files)
		config, configErr := json.Marshal(v1.ConfigFile{
			OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{layer.Digest}},
			Config: v1.Config{Entrypoint: r.Entrypoint, User: r.User, Env: []string{"PATH=/bin"}},
		})
		manifest, manifestErr := json.Marshal(v1.Manifest{
			SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: put(types.OCIConfigJSON, config), Layers: []v1.Descriptor{layer},
		})
		image := Image{Manifest: put(types.OCIManifestSchema1, manifest)}
		return image, cmp.Or(err, configErr, manifestErr)
	})
}

func (r Recipe) layer() ([]byte, error) {
	program, err := os.ReadFile(r.Program)
	files := fstest.MapFS{"tmp": {Mode: fs.ModeDir | fs.ModeSticky | 0o777}, "bin": {Mode: fs.ModeDir | 0o755}}
	for _, link := range r.Links {
		files["bin/"+link] = &fstest.MapFile{Data: []byte(r.Name), Mode: fs.ModeSymlink | 0o777}
	}
	files["bin/"+r.Name] = &fstest.MapFile{Data: program, Mode: 0o755}
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	err = cmp.Or(err, archive.AddFS(files), archive.Close())
	return out.Bytes(), err
}

// StandInRegistry is the host under which every name is BusyBox. A stand-in's image keeps its own name below it.
const StandInRegistry = "stand-in.test"

// Repositories that the lab needs by name.
const (
	BusyBox        = "docker.io/library/busybox"
	HelmController = "ghcr.io/fluxcd/helm-controller"
	KubeVip        = "ghcr.io/kube-vip/kube-vip"
)

// Registry is the images of one lab.
type Registry struct {
	Store Store
	// Images are by their references. One that is listed by its repository alone is served under any tag.
	Images map[string]Image
}

// spelling gives the one name of a reference, and of its repository, whichever way a pod writes them.
func spelling(reference string) (full, repository string) {
	parsed, err := name.ParseReference(reference, name.WithDefaultTag(""))
	if err != nil {
		return reference, reference
	}
	return strings.TrimSuffix(parsed.Name(), ":"), parsed.Context().Name()
}

// Find returns the image that a pod gets for a reference.
func (r Registry) Find(reference string) (image Image, found bool) {
	if strings.HasPrefix(reference, StandInRegistry+"/") {
		reference = BusyBox
	}
	full, repository := spelling(reference)
	for listed, candidate := range r.Images {
		switch own, _ := spelling(listed); own {
		case full:
			return candidate, true
		case repository:
			// No other image can have a pinned digest.
			image, found = candidate, !strings.Contains(reference, "@")
		}
	}
	return image, found
}

var pullPath = regexp.MustCompile(`^/v2/(.+)/(?:manifests|blobs)/([^/]+)$`)

// ServeHTTP answers pulls as a mirror of every registry. containerd names the one that it means in ns.
func (r Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	match := pullPath.FindStringSubmatch(request.URL.Path)
	if match == nil {
		http.NotFound(w, request)
		return
	}
	digest, err := v1.NewHash(match[2])
	if err != nil {
		image, found := r.Find(request.URL.Query().Get("ns") + "/" + match[1] + ":" + match[2])
		if !found {
			http.NotFound(w, request)
			return
		}
		digest = image.Manifest.Digest
	}
	if strings.HasSuffix(request.URL.Path, "/manifests/"+match[2]) {
		var manifest struct{ MediaType types.MediaType }
		text, _ := os.ReadFile(r.Store.blob(digest))
		_ = json.Unmarshal(text, &manifest) // One that is missing gets its 404 below.
		w.Header().Set("Content-Type", string(cmp.Or(manifest.MediaType, types.OCIManifestSchema1)))
	}
	w.Header().Set("Docker-Content-Digest", digest.String())
	http.ServeFile(w, request, r.Store.blob(digest))
}
