package observe

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/shell"
	"coldstart/internal/observe/observetest"
)

// simulated is what apt-get -s prints on Debian, and in its last line on Ubuntu.
const simulated = `Inst bash [5.2.15-2+b8] (5.2.15-2+b13 Debian:12.15/oldstable [amd64])
Inst libgcrypt20 [1.10.1-3] (1.10.1-3+deb12u1 Debian:12.15/oldstable, Debian-Security:12/oldstable-security [amd64]) []
Inst debian-security-support [1] (2 Debian:12.15/oldstable [all])
Conf libgcrypt20 (1.10.1-3+deb12u1 Debian-Security:12/oldstable-security [amd64])
Inst libc6 [2.39-0ubuntu8.3] (2.39-0ubuntu8.4 Ubuntu:24.04/noble-updates, Ubuntu:24.04/noble-security [amd64])`

func TestWhatANodesPackagesNeed(t *testing.T) {
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip("needs jq")
	}
	observetest.Command(t, "apt-get", "echo "+shell.Quote(simulated))
	// The machine has booted just now, which is after its kernel was installed.
	const machine = `mkdir -p proc/{1,2} boot run var/lib/apt/lists container; touch -d 2020-01-01 boot/vmlinuz-6.12.1 var/lib/apt/lists
echo "1 (systemd) S $(seq -s ' ' 4 21) 500 0" >proc/1/stat; echo 5.00 1.00 >proc/uptime; ln -s "$PWD" proc/1/root; ln -s "$PWD/container" proc/2/root
echo '7f-7f rw-s 0 00:01 9    /memfd:x (deleted)' >proc/1/maps; replaced='7f-7f r-xp 0 08:01 9    /usr/lib/x86_64-linux-gnu/libc.so.6 (deleted)'
`
	for change, reason := range map[string]string{
		`true`:                           "",
		`echo 3600.00 1.00 >proc/uptime`: "a kernel was installed since it booted",
		`touch run/reboot-required`:      "a package asks for it",
		`echo "$replaced" >>proc/1/maps`: "programs still run with libraries that were replaced",
		`echo "$replaced" >>proc/2/maps`: "",
	} {
		root := t.TempDir()
		program, err := shell.Program(machine+change+"\n"+shell.Reboot+packagesScript, map[string]string{"ROOT": root})
		require.NoError(t, err)
		cmd := exec.CommandContext(t.Context(), "bash", "-s")
		cmd.Dir, cmd.Stdin, cmd.Stderr = root, strings.NewReader(program), t.Output()
		printed, err := cmd.Output()
		require.NoError(t, err)
		var got Packages
		require.NoError(t, json.Unmarshal(printed, &got))
		lists, err := os.Stat(filepath.Join(root, "var/lib/apt/lists"))
		require.NoError(t, err)
		assert.Equal(t, Packages{Security: []string{"libgcrypt20", "libc6"}, Reboot: reason, Listed: lists.ModTime().In(time.UTC)}, got, change)
	}
}
