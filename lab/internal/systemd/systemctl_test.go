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
	require.Eventually(t, func() bool { return ctl("show -p NRestarts --value a").Stdout != "0\n" }, time.Minute, time.Millisecond)
	require.Equal(t, Reply{Stdout: "activating\n", Status: 3}, ctl("is-active a"))
	ctl("stop a")
	require.Equal(t, "inactive\n", ctl("is-active a").Stdout)
}

func TestEnableAndMask(t *testing.T) {
	ctl, write := newTestManager(t)
	require.Equal(t, 5, ctl("start a").Status)
	write("ExecStart=/bin/sleep 600")
	require.Equal(t, Reply{}, ctl("enable --now a"))
	require.Equal(t, Reply{Stdout: "enabled\n"}, ctl("is-enabled a"))
	require.Equal(t, Reply{}, ctl("is-active --quiet a"))
	require.Equal(t, Reply{}, ctl("mask --now a"))
	require.Contains(t, ctl("start a").Stderr, "is masked")
	require.Equal(t, 1, ctl("start --bogus a").Status)
}
