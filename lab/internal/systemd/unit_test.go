package systemd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseUnit(t *testing.T) {
	u, err := parseUnit(`[Unit]
Description=A service
[Service]
# Restart=no
Type=notify
ExecStartPre=-/sbin/modprobe overlay
ExecStart=/bin/sleep 1
RestartSec=5s
[Install]
WantedBy=multi-user.target
[Service]
ExecStartPre=/from/a/drop-in
`)
	require.NoError(t, err)
	require.Equal(t, &unit{
		pre:      []string{"-/sbin/modprobe overlay", "/from/a/drop-in"},
		settings: map[string]string{"Type": "notify", "ExecStart": "/bin/sleep 1", "RestartSec": "5s", "WantedBy": "multi-user.target"},
	}, u)
}

func TestParseUnitRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"[Service]\nType=simple":                     "no ExecStart",
		"[Unit]\nExecStart=/bin/true":                "does not know",
		"[Service]\nExecStart=/a\nEnvironment=A=b":   "does not know",
		"[Service]\nExecStart=/a\nExecStart=/b":      "more than one ExecStart",
		"[Service]\nExecStart=bin/true":              "must match",
		"[Service]\nExecStart=/a 'b'":                "must match",
		"[Service]\nExecStart=/a\nRestart=sometimes": "must match",
	} {
		_, err := parseUnit(text)
		require.ErrorContains(t, err, want)
	}
}

func TestTheProgramsUnitsAreUnderstood(t *testing.T) {
	files, _ := filepath.Glob("../../../components/*/*.service")
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		_, err = parseUnit(string(text))
		require.NoError(t, err, file)
	}
}
