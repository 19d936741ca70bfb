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
	"coldstart/internal/observe"
	"coldstart/internal/observe/observetest"
	"coldstart/internal/run"
	"coldstart/internal/settings"
)

func oneNode(t *testing.T, key observetest.Key, server observetest.Server) Rotation {
	node := settings.Node{Name: "s1", SSH: server.Forward}
	stack := &observe.Stack{Reader: observe.NewReader(&settings.Settings{SSHPrivateKey: settings.NewSecret(key.Private), Servers: []settings.Node{node}})}
	stack.Kubeconfig, stack.State.Cluster.Founding, stack.CLI.Dir = "up", &record.Founding{}, t.TempDir()
	stack.State.Machines["s1"] = record.Machine{Identity: &record.Identity{Name: "s1", Existing: true}, Exists: true, HostKey: server.HostKey}
	return Rotation{Stack: stack, Out: io.Discard}
}

func TestTheOldKeyStaysUntilTheBranchHasTheNewOne(t *testing.T) {
	key := observetest.NewKey(t)
	r := oneNode(t, key, observetest.NewServer(t, key, func(_ string, stdin io.Reader, _, _ io.Writer) int {
		script, _ := io.ReadAll(stdin)
		assert.NotContains(t, string(script), revokeScript)
		return 0
	}))
	r.CLI.Stack, r.Settings.Stack, r.Settings.Git = "lab", "lab", settings.Git{URL: r.CLI.Dir, Branch: "main"}
	file := filepath.Join(r.CLI.Dir, "Pulumi.lab.yaml")
	require.NoError(t, os.WriteFile(file, []byte("old key"), 0o600))
	for _, args := range []string{"init -q -b main", "add .", "-c user.name=t -c user.email=t@test -c commit.gpgsign=false commit -qm first"} {
		_, err := run.Git(t.Context(), r.CLI.Dir, strings.Fields(args)...)
		require.NoError(t, err)
	}
	require.NoError(t, os.WriteFile(file, []byte("new key"), 0o600))
	assert.ErrorContains(t, r.FinishSSH(t.Context()), "commit and push first")
}

func TestAKeyThatDoesNotLogInNeverBecomesTheStacks(t *testing.T) {
	ran := filepath.Join(t.TempDir(), "ran")
	observetest.Command(t, "pulumi", "touch "+ran)
	old, scripts := observetest.NewKey(t), make(chan string, 10)
	// It runs nothing, so it goes on admitting the old key alone.
	server := observetest.NewServer(t, old, func(_ string, stdin io.Reader, _, _ io.Writer) int {
		script, _ := io.ReadAll(stdin)
		scripts <- string(script)
		return 0
	})
	err := oneNode(t, old, server).BeginSSH(t.Context(), observetest.NewKey(t).Private)
	assert.ErrorContains(t, err, "the new key does not log in everywhere")
	assert.NoFileExists(t, ran)
	close(scripts)
	for script := range scripts {
		assert.NotContains(t, script, revokeScript)
	}
}

func TestRevokingRemovesWhatAnInterruptedRotationLeftAndNobodyElsesKey(t *testing.T) {
	homes := t.TempDir()
	observetest.Command(t, "getent", `echo "$2:x:1:1::`+homes+`/$2:/bin/sh"`)
	keys := func(user string) string { return filepath.Join(homes, user, ".ssh", "authorized_keys") }
	for user, text := range map[string]string{"ops": "ssh-ed25519 FIRST\nssh-ed25519 FIRST listed\nssh-ed25519 THIRD listed\nssh-ed25519 FRIEND laptop", "root": "command=\"exit 142\" ssh-ed25519 FIRST\n"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(keys(user)), 0o700))
		require.NoError(t, os.WriteFile(keys(user), []byte(text), 0o600))
	}
	apply := func(script, key string) {
		program, err := shell.Program(script, map[string]string{"OWNER": "ops", "MARK": "listed", "OLD": "ssh-ed25519 FIRST", "NEW": "ssh-ed25519 " + key, "RECORD": filepath.Join(homes, "record")})
		require.NoError(t, err)
		bash := exec.CommandContext(t.Context(), "bash", "-s")
		bash.Stdin = strings.NewReader(program)
		output, err := bash.CombinedOutput()
		require.NoError(t, err, string(output))
	}
	apply(authoriseScript, "ABANDONED")
	apply(authoriseScript, "THIRD")
	apply(revokeScript, "THIRD")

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
