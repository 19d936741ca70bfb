package images

import (
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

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
