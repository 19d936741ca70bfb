package livecheck_test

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

	"coldstart/internal/livecheck"
	preflight "coldstart/internal/plan"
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

	claim := func(key string, service int, host string, port int) preflight.Claim {
		return preflight.Claim{Key: key, Address: loopback, Port: service, Forward: settings.Forward{Host: host, Port: port}}
	}
	claims := []preflight.Claim{
		claim("listening", settings.SSHPort, "", mute),
		claim("refusing", settings.SSHPort, "", closed),
		claim("forward to sshd", settings.SSHPort, "127.0.0.1", sshPort),
		claim("forward to nothing", settings.SSHPort, "127.0.0.1", mute),
		claim("closed forward", settings.SSHPort, "127.0.0.1", closed),
		claim("forward to an API", settings.APIPort, "127.0.0.1", api.Listener.Addr().(*net.TCPAddr).Port),
		claim("API forward to nothing", settings.APIPort, "127.0.0.1", mute),
	}
	answering := func(subnet netip.Prefix) (keys []string) {
		found, err := livecheck.Answering(t.Context(), &settings.Settings{Network: settings.Network{CIDR: subnet}}, claims)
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
	got, err := livecheck.ImageChecksum(t.Context(), s)
	require.NoError(t, err)
	assert.Equal(t, strings.ToLower(sum), got)

	s.Image.URL = "https://images.test/v1/other.img"
	_, err = livecheck.ImageChecksum(t.Context(), s)
	assert.ErrorContains(t, err, "image.checksum: is not set")
}

func TestTheCheckoutIsComparedWithTheBranch(t *testing.T) {
	root := t.TempDir()
	project := filepath.Join(root, "repo", "home")
	write := func(name, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(project, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(project, name), []byte(text), 0o644))
	}
	write("gitops/a/same.yaml", "a\n")
	write("gitops/edited.yaml", "a\n")
	write("gitops/deleted.yaml", "a\n")
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	for _, args := range []string{"init -q -b live", "add .", "-c user.name=t -c user.email=t@test -c commit.gpgsign=false commit -qm first"} {
		out, err := exec.CommandContext(t.Context(), git, append([]string{"-C", filepath.Join(root, "repo")}, strings.Fields(args)...)...).CombinedOutput()
		require.NoError(t, err, string(out))
	}
	server := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}})
	defer server.Close()
	s := &settings.Settings{Git: settings.Git{URL: server.URL + "/repo", Branch: "live", Directory: "home"}}
	branch, err := livecheck.Branch(t.Context(), s)
	require.NoError(t, err)

	write("gitops/a/same.yaml", "a\r\n")
	write("gitops/a/.DS_Store", "")
	write("README.md", "outside")
	checkout, err := livecheck.Checkout(project)
	require.NoError(t, err)
	assert.Equal(t, branch.Digest(), checkout.Digest())

	write("gitops/edited.yaml", "b\n")
	write("gitops/new.yaml", "a\n")
	require.NoError(t, os.Remove(filepath.Join(project, "gitops/deleted.yaml")))
	checkout, err = livecheck.Checkout(project)
	require.NoError(t, err)
	assert.Equal(t, []string{"deleted.yaml", "edited.yaml", "new.yaml"}, checkout.Differences(branch))
	assert.NotEqual(t, branch.Digest(), checkout.Digest())

	s.Git.Branch = "unpushed"
	_, err = livecheck.Branch(t.Context(), s)
	assert.ErrorContains(t, err, "Push the branch")
}
