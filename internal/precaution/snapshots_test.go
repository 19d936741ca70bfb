package precaution

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"coldstart/components/record"
	"coldstart/internal/observe"
	"coldstart/internal/observe/observetest"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

// snapshotServer runs each command here, with a snapshot folder of its own and after the shell functions in stubs.
func snapshotServer(t *testing.T, key observetest.Key, name, stubs string) (node settings.Node, folder string) {
	folder = filepath.Join(t.TempDir(), "snapshots")
	local := strings.NewReplacer(record.SnapshotFolder, folder, "sudo -n ", "")
	server := observetest.NewServer(t, key, func(command string, stdin io.Reader, stdout, stderr io.Writer) int {
		input, _ := io.ReadAll(stdin)
		cmd := exec.CommandContext(t.Context(), "bash", "-c", stubs+local.Replace(command))
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(local.Replace(string(input))), stdout, stderr
		_ = cmd.Run()
		return cmd.ProcessState.ExitCode()
	})
	return settings.Node{Name: name, HostKey: server.HostKey, SSH: server.Forward}, folder
}

func TestTheSnapshotsOfAServerThatLeavesAreKept(t *testing.T) {
	key := observetest.NewKey(t)
	s := &settings.Settings{SSHPrivateKey: settings.NewSecret(key.Private), Timeouts: settings.Timeouts{Boot: time.Minute}}
	for name, c := range map[string]struct{ leaver, keeper, refusal string }{
		"the requested ones are copied":   {},
		"a read that breaks off":          {leaver: `cat() { printf a; return 1; }; `, refusal: "only a part"},
		"a disk that the copy would fill": {keeper: `df() { echo 1000; }; export -f df; `, refusal: "less than 512 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			leaver, from := snapshotServer(t, key, "old", c.leaver)
			keeper, to := snapshotServer(t, key, "new", c.keeper)
			require.NoError(t, os.Mkdir(from, 0o700))
			for _, file := range []string{"before-v1-old-1", "it's mine-old-2", "etcd-snapshot-old-3", "half-old-4.part"} {
				require.NoError(t, os.WriteFile(filepath.Join(from, file), []byte(file), 0o600))
			}
			// It shows another host key, and has no address at which the server that stays could reach it.
			dead := settings.Node{Name: "dead", HostKey: leaver.HostKey, SSH: keeper.SSH}

			move := plan.SnapshotMove{From: []settings.Node{dead, leaver}, To: []settings.Node{dead, keeper}}
			stack := observe.NewReader(s)
			for _, n := range []settings.Node{dead, leaver, keeper} {
				stack.State.Machines[n.Name] = record.Machine{HostKey: n.HostKey}
			}
			warnings, err := Take(t.Context(), stack, plan.Plan{Snapshots: move})
			copies, _ := filepath.Glob(to + "/*")
			require.NoFileExists(t, to+".part")
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				require.Empty(t, copies)
				return
			}
			require.NoError(t, err)
			require.Equal(t, []string{"dead does not answer over SSH, so any etcd snapshot that only it has is lost with it"}, warnings)
			require.Equal(t, []string{to + "/before-v1-old-1", to + "/it's mine-old-2"}, copies)
			content, _ := os.ReadFile(copies[0])
			require.Equal(t, "before-v1-old-1", string(content))
		})
	}
}
