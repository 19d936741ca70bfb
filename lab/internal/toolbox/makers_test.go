package toolbox

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"
)

// makers stands in for the makers' servers, as a mirror of them. Its registry wants a token and redirects to its blobs, as GitHub's does.
type makers struct {
	sync.Mutex
	// files are by HOST/PATH.
	files map[string][]byte
	asked []string
}

// build is what the stand-in publishes as a tool.
func build(name string) []byte { return []byte("the maker's " + name) }

// withMakers turns a box's downloads on, from a stand-in that has the whole catalog.
func withMakers(t *testing.T, box *Box) *makers {
	t.Helper()
	m := &makers{files: map[string][]byte{}}
	held := map[Download]map[string][]byte{}
	for _, tool := range Catalog {
		if held[tool.Download] == nil {
			held[tool.Download] = map[string][]byte{}
		}
		name := tool.Name
		if tool.File != "" {
			name = tool.File
		}
		if tool.Plugin == "" {
			name = "folder/" + name
		}
		held[tool.Download][name] = build(tool.Name)
	}
	for d, files := range held {
		switch {
		case d.Address == "":
		case d.Checksums == "":
			m.push(t, d, archive(t, files))
		case strings.HasSuffix(d.Address, ".tar.gz"):
			m.release(d, archive(t, files))
		default:
			m.release(d, build(path.Base(d.Address)))
		}
	}
	useServer(t, box, m)
	return m
}

func useServer(t *testing.T, box *Box, handler http.Handler) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	var err error
	box.web, err = newWeb(server.URL + "/")
	require.NoError(t, err)
}

func archive(t *testing.T, programs map[string][]byte) []byte {
	t.Helper()
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	files := tar.NewWriter(zipper)
	for name, text := range programs {
		// Neither a folder nor a page of the same name is the program.
		require.NoError(t, files.WriteHeader(&tar.Header{Name: "docs/" + name + "/", Typeflag: tar.TypeDir, Mode: 0o755}))
		require.NoError(t, files.WriteHeader(&tar.Header{Name: "pages/" + name, Mode: 0o644}))
		require.NoError(t, files.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(text))}))
		_, err := files.Write(text)
		require.NoError(t, err)
	}
	require.NoError(t, files.Close())
	require.NoError(t, zipper.Close())
	return packed.Bytes()
}

func (m *makers) set(address string, file []byte) {
	m.Lock()
	defer m.Unlock()
	m.files[strings.TrimPrefix(address, "https://")] = file
}

func (m *makers) release(d Download, file []byte) {
	list := digest.FromBytes(file).Encoded()
	if !strings.HasSuffix(d.Checksums, ".sha256") {
		list = fmt.Sprintf("%s  another.tar.gz\r\n%s  %s\r\n", digest.FromString("another").Encoded(), list, path.Base(d.Address))
	}
	m.set(d.Address, file)
	m.set(d.Checksums, []byte(list))
}

func descriptor(mediaType string, blob []byte) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(blob), Size: int64(len(blob))}
}

func blobAddress(blob []byte) string { return "blobs.test/" + digest.FromBytes(blob).String() }

// push publishes an image for two architectures. The other architecture's layer cannot be fetched.
func (m *makers) push(t *testing.T, d Download, layer []byte) {
	t.Helper()
	repository, tag, _ := strings.Cut(strings.Replace(d.Address, "/", "/v2/", 1), ":")
	put := func(mediaType string, document any) ocispec.Descriptor {
		text, err := json.Marshal(document)
		require.NoError(t, err)
		m.set(repository+"/manifests/"+digest.FromBytes(text).String(), text)
		m.set(repository+"/manifests/"+tag, text)
		return descriptor(mediaType, text)
	}
	describe := func(blob []byte) ocispec.Descriptor {
		return descriptor(ocispec.MediaTypeImageLayerGzip, blob)
	}
	top := archive(t, map[string][]byte{"bin/other": nil})
	m.set(blobAddress(layer), layer)
	m.set(blobAddress(top), top)
	missing := describe([]byte("missing"))
	other := put(ocispec.MediaTypeImageManifest, ocispec.Manifest{MediaType: ocispec.MediaTypeImageManifest, Config: missing, Layers: []ocispec.Descriptor{missing}})
	ours := put(ocispec.MediaTypeImageManifest, ocispec.Manifest{MediaType: ocispec.MediaTypeImageManifest, Config: missing, Layers: []ocispec.Descriptor{describe(layer), describe(top)}})
	other.Platform, ours.Platform = &ocispec.Platform{OS: "linux", Architecture: "mips"}, &ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH}
	put(ocispec.MediaTypeImageIndex, ocispec.Index{MediaType: ocispec.MediaTypeImageIndex, Manifests: []ocispec.Descriptor{other, ours}})
}

func (m *makers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.Lock()
	defer m.Unlock()
	address := r.URL.Path[1:]
	m.asked = append(m.asked, address)
	file, inRegistry := m.files[address], strings.HasPrefix(address, "ghcr.io/v2/")
	switch {
	case address == "ghcr.io/token":
		fmt.Fprint(w, `{"token": "anonymous"}`)
	case inRegistry && r.Header.Get("Authorization") != "Bearer anonymous":
		w.Header().Set("WWW-Authenticate", `Bearer realm="https://ghcr.io/token",service="ghcr.io"`)
		w.WriteHeader(http.StatusUnauthorized)
	case inRegistry && strings.Contains(address, "/blobs/"):
		http.Redirect(w, r, "https://blobs.test/"+path.Base(address), http.StatusTemporaryRedirect)
	case file == nil:
		http.NotFound(w, r)
	default:
		if manifest := (ocispec.Manifest{}); inRegistry && json.Unmarshal(file, &manifest) == nil {
			w.Header().Set("Content-Type", manifest.MediaType)
			w.Header().Set("Docker-Content-Digest", digest.FromBytes(file).String())
		}
		w.Header().Set("Content-Length", fmt.Sprint(len(file)))
		_, _ = w.Write(file)
	}
}

// requests returns what has been asked for since the last call.
func (m *makers) requests() (asked []string) {
	m.Lock()
	defer m.Unlock()
	asked, m.asked = m.asked, nil
	return asked
}
