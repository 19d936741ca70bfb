package step_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"coldstart/components/shell"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func bash(t *testing.T, script string, vars map[string]string) (string, error) {
	t.Helper()
	program, err := shell.Program(script, vars)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), "bash", "-s")
	cmd.Dir, cmd.Stdin = t.TempDir(), strings.NewReader(program)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestValuesStayText(t *testing.T) {
	pieces := []string{"'", `"`, `\`, "$(echo run)", "`echo run`", "$HOME", "\n", "\r", " ", "}", "{", ";", "#", "!", "*", "é", "\xff", "a"}
	random := rand.New(rand.NewPCG(1, 2))
	vars, script, want := map[string]string{}, "", ""
	for i := range 300 {
		value := ""
		for range random.IntN(8) {
			value += pieces[random.IntN(len(pieces))]
		}
		vars[fmt.Sprint("V", i)] = value
		script += fmt.Sprintf("printf '%%s|' \"$V%d\"\n", i)
		want += value + "|"
	}
	got, err := bash(t, script, vars)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestWhatShellCannotHoldIsRefusedWithoutBeingRepeated(t *testing.T) {
	for name, value := range map[string]string{"A": "secret\x00", "A;B": "secret"} {
		_, err := shell.Program("true", map[string]string{name: value})
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestACommandCannotSwallowTheScript(t *testing.T) {
	got, err := bash(t, "cat\necho after", nil)
	require.NoError(t, err)
	assert.Equal(t, "after\n", got)
}

func TestAFailurePrintsNoVariable(t *testing.T) {
	got, err := bash(t, "no-such-command\necho after", map[string]string{"TOKEN": "secret"})
	require.Error(t, err)
	assert.NotContains(t, got, "secret")
	assert.NotContains(t, got, "after")
}

func TestPutReportsOnlyRealChanges(t *testing.T) {
	got, err := bash(t, `for text in $'a\n' $'a\n' b; do changed=false; put 600 dir/file "$text"; echo $changed; done; ls -l dir/file | cut -c1-10`, nil)
	require.NoError(t, err)
	assert.Equal(t, "true\nfalse\ntrue\n-rw-------\n", got)
}

func TestFetchKeepsOnlyAFileWithTheRightChecksum(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "source"), []byte("content"), 0o600))
	fetch := func(sum [32]byte) (string, error) {
		return bash(t, `fetch "file://$DIR/source" "$DIR/copy" 5 "$SUM"`, map[string]string{"DIR": dir, "SUM": fmt.Sprintf("%x", sum)})
	}
	got, err := fetch(sha256.Sum256(nil))
	require.Error(t, err)
	assert.Contains(t, got, "nothing was installed")
	assert.NoFileExists(t, filepath.Join(dir, "copy"))

	_, err = fetch(sha256.Sum256([]byte("content")))
	require.NoError(t, err)
	assert.FileExists(t, filepath.Join(dir, "copy"))
}
