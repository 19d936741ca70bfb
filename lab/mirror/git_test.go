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
	dir, work := t.TempDir(), t.TempDir()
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

	require.NoError(t, os.WriteFile(filepath.Join(work, "old"), nil, 0o644))
	require.NoError(t, server.Publish(t.Context(), work, "live", "First"))
	require.NoError(t, os.Rename(filepath.Join(work, "old"), filepath.Join(work, "new")))
	require.NoError(t, server.Publish(t.Context(), work, "live", "Second"))

	out, err := git("deploy", "clone", "--branch=live", server.URL(address), "clone")
	require.NoError(t, err, out)
	assert.FileExists(t, filepath.Join(dir, "clone", "new"))
	assert.NoFileExists(t, filepath.Join(dir, "clone", "old"))
	out, err = git("deploy", "-C", "clone", "push", "origin", "HEAD~1:refs/heads/pushed")
	require.NoError(t, err, out)

	out, err = git("stranger", "ls-remote", server.URL(address))
	require.Error(t, err)
	assert.Contains(t, out, "Permission denied")
	out, err = git("deploy", "ls-remote", strings.Replace(server.URL(address), "lab.git", "typo.git", 1))
	require.Error(t, err)
	assert.Contains(t, out, "not found")
}
