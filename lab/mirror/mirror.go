// Package mirror is the lab's outside world: a web server with stand-ins for the
// charts and manifests that the project downloads, and a git server.
package mirror

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"coldstart/internal/settings"
	"coldstart/lab/mirror/crds"
)

// Options say what to serve.
type Options struct {
	// Upstream is the folder of upstream files. Without it, CRDs are schemaless.
	Upstream string
	// Versions are the only chart versions that the repositories list.
	Versions settings.Versions
	// Overlay is an optional folder of HOST/PATH files, served in place of the stand-ins.
	Overlay string
	// Helm is the program that Helm's release archives hold.
	Helm string
	// Cilium is the folder of Cilium's source, if its real chart is to be served.
	Cilium string
}

type server struct {
	Options
	crds *crds.Source
}

// New returns a handler that serves https://HOST/PATH as /HOST/PATH. What it does not know is a 404.
func New(o Options) http.Handler { return &server{Options: o, crds: crds.From(o.Upstream)} }

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := strings.TrimPrefix(r.URL.Path, "/")
	for _, source := range []func(string) ([]byte, error){s.overlay, s.helm, s.repository, s.manifest} {
		switch body, err := source(path); {
		case err == nil:
			_, _ = w.Write(body)
			return
		case !errors.Is(err, errUnknown):
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
	}
	http.Error(w, "the lab's mirror has no stand-in for this address", http.StatusNotFound)
}

var errUnknown = errors.New("unknown path")

func (s *server) overlay(path string) ([]byte, error) {
	if s.Overlay != "" {
		if body, err := fs.ReadFile(os.DirFS(s.Overlay), path); err == nil {
			return body, nil
		}
	}
	return nil, errUnknown
}
