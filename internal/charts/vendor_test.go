package charts

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sigs.k8s.io/yaml"

	"coldstart/internal/settings"
)

const (
	operator = "https://upstream.test/v1/operator.yaml"
	manifest = "---\nkind: Deployment\n---\n"
	listing  = "gitops/op/kustomization.yaml"
	theCopy  = "gitops/op/upstream/operator.yaml"
)

// project is a folder, and a mirror on loopback that serves files by URL.
type project struct {
	*testing.T
	dir    string
	served map[string]string
	mirror settings.Mirror
}

func newProject(t *testing.T, kustomization string) project {
	p := project{T: t, dir: t.TempDir(), served: map[string]string{operator: manifest}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if text, ok := p.served["https:/"+r.URL.Path]; ok {
			_, _ = w.Write([]byte(text))
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	p.mirror = settings.Mirror(server.URL)
	p.write(listing, kustomization)
	return p
}

func (p project) write(name, text string) {
	require.NoError(p, os.MkdirAll(filepath.Dir(filepath.Join(p.dir, name)), 0o700))
	require.NoError(p, os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600))
}

func (p project) vendor() (Vendored, error) {
	return (&Reader{Mirror: p.mirror}).Vendor(p.Context(), p.dir)
}

func (p project) mustVendor() Vendored {
	result, err := p.vendor()
	require.NoError(p, err)
	return result
}

func (p project) files() map[string]string {
	files, root := map[string]string{}, os.DirFS(p.dir)
	require.NoError(p, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(root, name)
		files[name] = string(text)
		return err
	}))
	return files
}

func TestOnlyTheURLChangesInAKustomization(t *testing.T) {
	for _, layout := range []string{
		"# Why.\nresources:\n  - local.yaml\n  - URL # pinned\n",
		"\ufeffresources:\r\n- \"URL\"\r\n",
		"resources: ['URL', local.yaml]",
	} {
		p := newProject(t, strings.Replace(layout, "URL", operator, 1))
		want := []Copy{{URL: operator, Path: theCopy, SHA256: checksum([]byte(manifest))}}
		assert.Equal(t, Vendored{Copied: want}, p.mustVendor())
		assert.Equal(t, strings.Replace(layout, "URL", "upstream/operator.yaml", 1), p.files()[listing])
		assert.Equal(t, manifest, p.files()[theCopy])

		before := p.files()
		clear(p.served)
		assert.Equal(t, Vendored{Verified: want}, p.mustVendor(), "a second run needs no network")
		assert.Equal(t, before, p.files())
	}
}

func TestChecksumsAreEnforced(t *testing.T) {
	p := newProject(t, "resources: ["+operator+"]")
	p.mustVendor()

	p.write(theCopy, strings.ReplaceAll(manifest, "\n", "\r\n"))
	p.mustVendor()

	p.write(theCopy, "kind: Edited\n")
	_, err := p.vendor()
	require.ErrorContains(t, err, theCopy+" was edited")

	require.NoError(t, os.Remove(filepath.Join(p.dir, theCopy)))
	p.served[operator] = "kind: Swapped\n"
	_, err = p.vendor()
	require.ErrorContains(t, err, "when first copied")

	p.served[operator] = manifest
	p.mustVendor()
	assert.Equal(t, manifest, p.files()[theCopy])
}

func TestANewURLUpgradesTheCopy(t *testing.T) {
	const next = "https://upstream.test/v2/operator.yaml"
	p := newProject(t, "resources: ["+operator+"]")
	p.mustVendor()
	p.served[next] = "kind: Newer\n"
	p.write(listing, "resources: ["+next+"]")
	p.mustVendor()
	var written lock
	require.NoError(t, yaml.Unmarshal([]byte(p.files()[LockFile]), &written))
	assert.Equal(t, []Copy{{URL: next, Path: theCopy, SHA256: checksum([]byte("kind: Newer\n"))}}, written.Files)
	assert.Equal(t, "kind: Newer\n", p.files()[theCopy])
}

func TestOneBadResourceChangesNothing(t *testing.T) {
	for _, c := range []struct{ url, served, says string }{
		{"https://upstream.test/v1/gone.yaml", "", "404"},
		{"https://upstream.test/v1/portal.yaml", "<html>Log in</html>", "not a Kubernetes manifest"},
		{"https://upstream.test/v1/empty.yaml", "\n", "not a Kubernetes manifest"},
		{"https://upstream.test/v1/huge.yaml", strings.Repeat("#", maxDownload+1), "over the limit"},
		{"https://upstream.test/releases/latest/download/a.yaml", manifest, "not pinned"},
		{"https://upstream.test/other/operator.yaml", manifest, "would both be"},
		{"https://upstream.test/org/repo//deploy?ref=v1", "", "one manifest"},
		{"https://me:hunter2@upstream.test/v1/a.yaml", "", "one manifest"},
	} {
		p := newProject(t, "resources:\n- "+operator+"\n- "+c.url+"\n")
		if c.served != "" {
			p.served[c.url] = c.served
		}
		before := p.files()
		_, err := p.vendor()
		require.ErrorContains(t, err, c.says)
		require.ErrorContains(t, err, listing+":3: ")
		assert.NotContains(t, err.Error(), "hunter2")
		assert.Equal(t, before, p.files())
	}
}
