package systemd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func newTestManager(t *testing.T) (ctl func(string) Reply, write func(string)) {
	t.Helper()
	m := NewManager()
	m.admin, m.vendor, m.journal = t.TempDir(), t.TempDir(), t.TempDir()
	ctl = func(line string) Reply { return m.Systemctl(strings.Fields(line)) }
	t.Cleanup(func() { ctl("stop a") })
	return ctl, func(service string) {
		text := "[Service]\n" + service + "\n[Install]\nWantedBy=multi-user.target\n"
		require.NoError(t, os.WriteFile(filepath.Join(m.vendor, "a.service"), []byte(text), 0o600))
	}
}

func TestAnEditedUnitNeedsAReload(t *testing.T) {
	ctl, write := newTestManager(t)
	write("Type=oneshot\nExecStart=/bin/false")
	require.Equal(t, 1, ctl("start a").Status)
	write("Type=oneshot\nExecStart=/bin/true")
	stale := ctl("start a")
	require.Equal(t, 1, stale.Status)
	require.Contains(t, stale.Stderr, "daemon-reload")
	ctl("daemon-reload")
	require.Equal(t, Reply{}, ctl("start a"))
}

func TestAFailingServiceRestartsAndIsNeverActive(t *testing.T) {
	ctl, write := newTestManager(t)
	write("Type=notify\nExecStart=/bin/false\nRestart=always\nRestartSec=1ms")
	require.Equal(t, Reply{}, ctl("start --no-block a"))
	require.Eventually(t, func() bool { return ctl("show --property NRestarts --value a").Stdout != "0\n" }, time.Minute, time.Millisecond)
	require.Equal(t, Reply{Stdout: "activating\n", Status: 3}, ctl("is-active a"))
	ctl("stop a")
	require.Equal(t, "inactive\n", ctl("is-active a").Stdout)
}

func TestEnableAndDisable(t *testing.T) {
	ctl, write := newTestManager(t)
	require.Equal(t, 5, ctl("start a").Status)
	write("ExecStart=/bin/sleep 600")
	require.Equal(t, Reply{}, ctl("enable --now a"))
	require.Equal(t, Reply{Stdout: "enabled\n"}, ctl("is-enabled a"))
	require.Equal(t, Reply{}, ctl("is-active --quiet a"))
	require.Equal(t, Reply{}, ctl("disable --now a"))
	require.Equal(t, Reply{Stdout: "disabled\n", Status: 1}, ctl("is-enabled a"))
	require.Equal(t, Reply{Stdout: "inactive\n", Status: 3}, ctl("is-active a"))
}

func TestOnlyARestartReplacesARunningService(t *testing.T) {
	ctl, write := newTestManager(t)
	write("ExecStartPre=-/bin/false\nExecStart=/bin/sleep 600")
	after := func(verb string) string {
		require.Equal(t, Reply{}, ctl(verb+" a"))
		return ctl("show --property InvocationID --value a").Stdout
	}
	first := after("start")
	require.Equal(t, first, after("start"))
	require.NotEqual(t, first, after("restart"))
	ctl("stop --no-block a")
	after("start")
	require.Equal(t, Reply{}, ctl("is-active --quiet a"))
}

func TestSystemctlRefusesWhatItDoesNotKnow(t *testing.T) {
	ctl, write := newTestManager(t)
	write("ExecStart=/bin/sleep 600")
	for _, line := range []string{"", "start", "start --bogus a", "mask a", "show a", "show --property MainPID --value a"} {
		require.Equal(t, 1, ctl(line).Status, line)
	}
}
