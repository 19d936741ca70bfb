package rotate

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/record"
	"coldstart/components/shell"
	"coldstart/internal/live"
	"coldstart/internal/live/livetest"
	"coldstart/internal/settings"
)

func TestAKeyThatDoesNotLogInNeverBecomesTheStacks(t *testing.T) {
	ran := filepath.Join(t.TempDir(), "ran")
	livetest.Command(t, "pulumi", "touch "+ran)
	old, scripts := livetest.NewKey(t), make(chan string, 10)
	// It runs nothing, so it goes on admitting the old key alone.
	server := livetest.NewServer(t, old, func(_ string, stdin io.Reader, _, _ io.Writer) int {
		script, _ := io.ReadAll(stdin)
		scripts <- string(script)
		return 0
	})
	stack := &live.Stack{Settings: &settings.Settings{SSHPrivateKey: settings.NewSecret(old.Private), Servers: []settings.Node{{Name: "s1", SSH: server.Forward}}}}
	stack.Kubeconfig, stack.Snapshot = "up", record.Snapshot{"cluster/s1/first-boot": {Stdout: server.HostKey}}

	err := Rotation{Stack: stack, Out: io.Discard}.SSH(t.Context(), livetest.NewKey(t).Private)
	assert.ErrorContains(t, err, "the new key does not log in everywhere")
	assert.NoFileExists(t, ran)
	close(scripts)
	for script := range scripts {
		assert.NotContains(t, script, revokeScript)
	}
}

func TestRevokingRemovesWhatAnInterruptedRotationLeftAndNobodyElsesKey(t *testing.T) {
	homes := t.TempDir()
	livetest.Command(t, "getent", `echo "$2:x:1:1::`+homes+`/$2:/bin/sh"`)
	keys := func(user string) string { return filepath.Join(homes, user, ".ssh", "authorized_keys") }
	for user, text := range map[string]string{"ops": "ssh-ed25519 FIRST\nssh-ed25519 FIRST listed\nssh-ed25519 THIRD listed\nssh-ed25519 FRIEND laptop", "root": "command=\"exit 142\" ssh-ed25519 FIRST\n"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(keys(user)), 0o700))
		require.NoError(t, os.WriteFile(keys(user), []byte(text), 0o600))
	}
	run := func(script, key string) {
		program, err := shell.Program(script, map[string]string{"OWNER": "ops", "MARK": "listed", "OLD": "ssh-ed25519 FIRST", "NEW": "ssh-ed25519 " + key, "RECORD": filepath.Join(homes, "record")})
		require.NoError(t, err)
		bash := exec.CommandContext(t.Context(), "bash", "-s")
		bash.Stdin = strings.NewReader(program)
		output, err := bash.CombinedOutput()
		require.NoError(t, err, string(output))
	}
	run(authoriseScript, "ABANDONED")
	run(authoriseScript, "THIRD")
	run(revokeScript, "THIRD")

	for user, want := range map[string]string{"ops": "ssh-ed25519 THIRD listed\nssh-ed25519 FRIEND laptop\nssh-ed25519 THIRD\nssh-ed25519 FIRST listed\n", "root": ""} {
		text, err := os.ReadFile(keys(user))
		require.NoError(t, err)
		assert.Equal(t, want, string(text))
	}
}

func TestTheOldAgeKeyStaysWhileAnyFileOfTheStackNeedsIt(t *testing.T) {
	project := fstest.MapFS{}
	for name, text := range map[string]string{
		"secrets/prod/a.sops.yaml": "age1new", "secrets/prod/both.sops.yaml": "age1old age1new", "secrets/prod/apps/b.sops.yaml": "age1old",
		"secrets/dev/a.sops.yaml": "age1old", "platform/mine.yaml": "age1old",
	} {
		project["gitops/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	files, err := needingOldKey(project, "prod", []string{"age1new", "age1old"})
	require.NoError(t, err)
	assert.Equal(t, []string{"gitops/platform/mine.yaml", "gitops/secrets/prod/apps/b.sops.yaml"}, files)
}
