package observe

import (
	"fmt"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

var loopback = netip.MustParseAddr("127.0.0.1")

// listen accepts connections on loopback, sends greeting and hangs up.
func listen(t *testing.T, greeting string) (port int, stop func() error) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Write([]byte(greeting))
			_ = conn.Close()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port, listener.Close
}

func TestAnswering(t *testing.T) {
	sshPort, _ := listen(t, "SSH-2.0-test\r\n")
	mute, _ := listen(t, "")
	api := httptest.NewTLSServer(nil)
	defer api.Close()
	closed, stop := listen(t, "")
	require.NoError(t, stop())

	claim := func(key string, service int, host string, port int) plan.Claim {
		return plan.Claim{Key: key, Address: loopback, Port: service, Forward: settings.Forward{Host: host, Port: port}}
	}
	claims := []plan.Claim{
		claim("listening", settings.SSHPort, "", mute),
		claim("refusing", settings.SSHPort, "", closed),
		claim("forward to sshd", settings.SSHPort, "127.0.0.1", sshPort),
		claim("forward to nothing", settings.SSHPort, "127.0.0.1", mute),
		claim("closed forward", settings.SSHPort, "127.0.0.1", closed),
		claim("forward to an API", settings.APIPort, "127.0.0.1", api.Listener.Addr().(*net.TCPAddr).Port),
		claim("API forward to nothing", settings.APIPort, "127.0.0.1", mute),
	}
	answering := func(subnet netip.Prefix) (keys []string) {
		found, err := NewReader(&settings.Settings{Network: settings.Network{CIDR: subnet}}).answering(t.Context(), claims)
		require.NoError(t, err)
		for _, c := range found {
			keys = append(keys, c.Key)
		}
		return keys
	}
	assert.Equal(t, []string{"listening", "refusing", "forward to sshd", "forward to an API"}, answering(netip.MustParsePrefix("127.0.0.0/8")))
	assert.NotContains(t, answering(netip.Prefix{}), "refusing", "off the link, a router may be what refuses")
}

func TestImageChecksum(t *testing.T) {
	sum := strings.Repeat("aB", 32)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/images.test/v1/SHA256SUMS" {
			http.NotFound(w, r)
			return
		}
		_, _ = fmt.Fprintf(w, "%s *disk.img.manifest\r\n%s *disk.img\r\n", strings.Repeat("0", 64), sum)
	}))
	defer mirror.Close()
	s := &settings.Settings{Image: settings.Image{URL: "https://images.test/v1/disk.img"}, Mirrors: settings.Mirrors{Image: settings.Mirror(mirror.URL)}}
	got, err := NewReader(s).ImageChecksum(t.Context())
	require.NoError(t, err)
	assert.Equal(t, strings.ToLower(sum), got)

	s.Image.URL = "https://images.test/v1/other.img"
	_, err = NewReader(s).ImageChecksum(t.Context())
	assert.ErrorContains(t, err, "image.checksum: is not set")
}

func TestTheCheckoutIsComparedWithTheBranch(t *testing.T) {
	root := t.TempDir()
	program, err := exec.LookPath("git")
	require.NoError(t, err)
	git := func(folder, args string) {
		out, err := exec.CommandContext(t.Context(), program, strings.Fields("-C "+filepath.Join(root, folder)+" -c user.name=t -c user.email=t@test -c commit.gpgsign=false "+args)...).CombinedOutput()
		require.NoError(t, err, string(out))
	}
	write := func(name, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o644))
	}
	for _, name := range []string{"gitops/a/same.yaml", "gitops/edited.yaml", "gitops/deleted.yaml", "Pulumi.lab.yaml"} {
		write("repo/home/"+name, "a\n")
	}
	for _, args := range []string{"init -q -b live", "add .", "commit -qm first", "clone -q . ../clone"} {
		git("repo", args)
	}
	server := httptest.NewServer(&cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}})
	defer server.Close()
	s := &settings.Settings{Stack: "lab", Git: settings.Git{URL: server.URL + "/repo", Branch: "live", Directory: "home"}}
	source := func() plan.Source { return NewReader(s).Source(t.Context(), filepath.Join(root, "clone/home")) }

	write("clone/home/gitops/a/same.yaml", "a\r\n")
	write("clone/home/gitops/a/.DS_Store", "")
	write("clone/home/Pulumi.lab.yaml", "edited\n")
	assert.Zero(t, source(), "an edit of the branch's stack file")
	git("repo", "commit -q --allow-empty -m unrelated")
	assert.Zero(t, source(), "the same, though the branch has moved on")
	git("clone", "pull -q --ff-only")
	git("clone", "commit -qm own home/Pulumi.lab.yaml")
	assert.Zero(t, source(), "an edit that is committed and not pushed")

	write("repo/home/Pulumi.lab.yaml", "later\n")
	git("repo", "commit -qam later")
	assert.Equal(t, plan.Source{Stale: true}, source())
	git("clone", "fetch -q")
	assert.Equal(t, plan.Source{Stale: true}, source(), "to fetch is not to have")
	require.NoError(t, os.RemoveAll(filepath.Join(root, "clone/.git")))
	assert.Equal(t, plan.Source{Stale: true}, source(), "with no history, nobody can tell")
	write("clone/home/Pulumi.lab.yaml", "later\r\n")
	assert.Zero(t, source(), "the branch's own file needs none")

	write("clone/home/gitops/edited.yaml", "b\n")
	write("clone/home/gitops/new.yaml", "a\n")
	require.NoError(t, os.Remove(filepath.Join(root, "clone/home/gitops/deleted.yaml")))
	assert.Equal(t, plan.Source{Differing: []string{"deleted.yaml", "edited.yaml", "new.yaml"}}, source())
	s.Git.Branch = "unpushed"
	assert.Error(t, source().Err)
}
