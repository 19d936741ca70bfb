package dist

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/atomicfile"
	"coldstart/internal/run"
)

// repository stands in for the project, with a command that compiles at once.
func repository(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"go.mod": "module coldstart\n\ngo 1.24\n", "LICENSE": "terms", "internal/scaffold/release/README.md": "",
		"cmd/coldstart/main.go": "package main\n\nvar version string\n\nfunc main() { print(version) }\n",
	} {
		require.NoError(t, atomicfile.Write(filepath.Join(dir, name), []byte(content)))
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	for _, args := range [][]string{{"init", "-qb", "main"}, {"add", "."}, {"-c", "user.name=t", "-c", "user.email=t@git.test", "commit", "-m", "First"}, {"tag", "v1.2.3"}} {
		_, err := run.Git(t.Context(), dir, args...)
		require.NoError(t, err)
	}
	return dir
}

// dist runs the script in a checkout, and returns what it printed.
func dist(t *testing.T, checkout string, env ...string) (string, error) {
	script, err := filepath.Abs("dist.sh")
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), script)
	cmd.Dir, cmd.Env = checkout, append(os.Environ(), append([]string{"VERSION=", "TARGETS="}, env...)...)
	printed, err := cmd.CombinedOutput()
	return string(printed), err
}

func TestAnArchiveHoldsTheLastCommitUnderItsTagWithAChecksum(t *testing.T) {
	checkout, out := repository(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(checkout, "cmd/coldstart/main.go"), []byte("uncommitted"), 0o644))
	said, err := dist(t, checkout, "OUT="+out, "TARGETS="+runtime.GOOS+"/"+runtime.GOARCH)
	require.NoError(t, err, said)

	t.Chdir(out)
	name := "coldstart-v1.2.3-" + runtime.GOOS + "-" + runtime.GOARCH + ".tar.gz"
	archive, err := os.ReadFile(name)
	require.NoError(t, err)
	sums, err := os.ReadFile("SHA256SUMS")
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), name), string(sums))
	printed, err := exec.Command("sh", "-c", "tar -xzf *.tar.gz && git clone -q coldstart.bundle copy 2>/dev/null && ./coldstart && cat LICENSE copy/LICENSE").CombinedOutput()
	require.NoError(t, err, string(printed))
	assert.Equal(t, "v1.2.3termsterms", string(printed))
}

func TestABadRequestIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	checkout, shallow, out := repository(t), t.TempDir(), filepath.Join(t.TempDir(), "dist")
	_, err := run.Git(t.Context(), shallow, "clone", "-q", "--depth=1", "file://"+checkout, ".")
	require.NoError(t, err)
	for want, c := range map[string]struct{ checkout, env string }{
		"is not a target":       {checkout, "TARGETS=plan9/386"},
		"part of a file's name": {checkout, "VERSION=../v1 -X x"},
		"git fetch --unshallow": {shallow, "VERSION="},
	} {
		said, err := dist(t, c.checkout, "OUT="+out, c.env)
		assert.Error(t, err)
		assert.Contains(t, said, want)
	}
	assert.NoDirExists(t, out)
}
