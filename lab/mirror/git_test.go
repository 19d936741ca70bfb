package mirror_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/lab/mirror"
)

func TestGitServesTheDeployKeyAlone(t *testing.T) {
	if _, err := exec.LookPath("ssh"); err != nil {
		t.Skip("needs an SSH client")
	}
	dir := t.TempDir()
	server, err := mirror.NewGit(filepath.Join(dir, "served.git"))
	require.NoError(t, err)
	other, err := mirror.NewGit(filepath.Join(dir, "other.git"))
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(t.Context(), listener) }()
	address := listener.Addr().String()
	for name, text := range map[string]string{"deploy": server.DeployKey, "stranger": other.DeployKey, "known": server.KnownHosts(address)} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	git := func(key string, args ...string) (string, error) {
		cmd := exec.Command("git", args...)
		cmd.Dir = dir
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir,
			"GIT_SSH_COMMAND=ssh -F /dev/null -o BatchMode=yes -o IdentitiesOnly=yes -o UserKnownHostsFile=" + dir + "/known -i " + dir + "/" + key}
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	must := func(key string, args ...string) {
		t.Helper()
		out, err := git(key, args...)
		require.NoError(t, err, out)
	}
	refused := func(key, url, why string) {
		t.Helper()
		out, err := git(key, "ls-remote", url)
		require.Error(t, err)
		assert.Contains(t, out, why)
	}
	url := server.URL(address)

	must("deploy", "clone", url, "work")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "work", "file"), nil, 0o644))
	must("deploy", "-C", "work", "add", "file")
	must("deploy", "-C", "work", "-c", "user.name=lab", "-c", "user.email=lab@lab.invalid", "commit", "--message=First")
	must("deploy", "-C", "work", "push", "origin", "HEAD:refs/heads/main")
	must("deploy", "clone", url, "clone")
	assert.FileExists(t, filepath.Join(dir, "clone", "file"))

	refused("stranger", url, "Permission denied")
	refused("deploy", strings.Replace(url, "git@", "root@", 1), "Permission denied")
	refused("deploy", strings.Replace(url, "lab.git", "typo.git", 1), "not found")
	out, err := git("deploy", "archive", "--remote="+url, "main")
	require.Error(t, err)
	assert.Contains(t, out, "only git is served")

	server.SetOffline(true)
	refused("deploy", url, "Could not read from remote repository")
	server.SetOffline(false)

	require.NoError(t, server.SetDeployKeys(other.DeployKey))
	refused("deploy", url, "Permission denied")
	must("stranger", "ls-remote", url)
}
