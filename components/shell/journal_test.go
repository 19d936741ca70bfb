package shell

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheJournalIsCutDownToWhyK3sEnded(t *testing.T) {
	const (
		stamp   = `time="2026-05-04T10:00:00Z" `
		flag    = `level=error msg="Shutdown request received: \"apiserver exited: unknown flag: --audit-log-maxge\""`
		token   = `level=fatal msg="Error: preparing server: no bootstrap data found in datastore"`
		kubelet = `kubelet.go:1700] "Failed to start ContainerManager" err="invalid kernel flag: kernel/panic"`
		guard   = "s1 was removed from etcd, and must not rejoin"
		waiting = stamp + `level=info msg="Waiting for etcd"` + "\n"
		noise   = stamp + `level=error msg="context canceled"` + "\n"
		ended   = "k3s.service: Main process exited, code=exited, status=1/FAILURE\nFailed to start k3s.service - k3s server.\n" +
			"k3s.service: Scheduled restart job, restart counter is at 1.\n"
	)
	start := "Starting k3s.service - k3s server...\n" + strings.Repeat(waiting, 30)
	for name, c := range map[string]struct{ journal, want string }{
		"the first cause comes first, and each comes once": {
			start + stamp + flag + "\n" + noise + ended + strings.Repeat(start+stamp+token+"\n"+ended, 3) + start, flag + "\n" + token + "\n",
		},
		"the kubelet's refusal has no level": {
			start + noise + "E0504 10:00:01.000001     812 " + kubelet + "\n" + ended + start + "E0504 10:00:09.000002     907 " + kubelet + "\n" + ended, kubelet + "\n",
		},
		"the guard's refusal is a plain line": {
			"Starting k3s.service - k3s server...\n" + guard + "\nk3s.service: Control process exited, code=exited, status=1/FAILURE\n", guard + "\n",
		},
		"a stop on request is no failure, and a start that hangs shows its last lines": {
			start + noise + "Stopping k3s.service - k3s server...\nk3s.service: Deactivated successfully.\n" + start, strings.Repeat(waiting, 10),
		},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), "bash", "-c", Journal+"exit_causes")
			cmd.Stdin = strings.NewReader(c.journal)
			printed, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", printed)
			assert.Equal(t, c.want, string(printed))
		})
	}
}
