package node

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/step"
)

// systemctlStub starts a service by running its ExecStartPre, and notes whether it is enabled.
const systemctlStub = `#!/bin/sh
for unit; do :; done
case $1 in
  enable) touch "/etc/enabled-$unit" ;;
  disable) rm "/etc/enabled-$unit" ;;
  restart) $(sed -n 's/^ExecStartPre=//p' "/etc/systemd/system/$unit") ;;
esac
`

// The script runs with the real ip, in namespaces of its own that have an empty /etc and /usr/local.
func TestTheEgressAddress(t *testing.T) {
	const machine = `set -e
awk=$(realpath "$(command -v awk)")
mount -t tmpfs none /etc && mount -t tmpfs none /usr/local
mkdir /usr/local/bin && cp systemctl /usr/local/bin && ln -s "$awk" /usr/local/bin/awk
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
ip link add other type veth peer name lan && ip address add 192.0.2.10/24 dev lan
show() { echo $(ip -4 -o address show | awk '{ print $2, $4 }') $(ls /etc | grep enabled); }
`
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "systemctl"), []byte(systemctlStub), 0o700))
	for name, address := range map[string]string{"first": "192.0.2.98", "second": "192.0.2.99", "none": ""} {
		program, err := step.Program(egressAddressScript, map[string]string{
			"NAME": "a", "OWN": "192.0.2.10", "ADDRESS": address, "HOLDER": holdAddressScript, "UNIT": egressAddressUnit,
		})
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(program), 0o600))
	}
	run := func(commands string) (string, error) {
		cmd := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--net", "--mount", "bash", "-c", machine+commands)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}
	if out, err := run(""); err != nil {
		t.Skipf("needs ip and user namespaces: %v: %s", err, out)
	}

	const own, enabled = "lan 192.0.2.10/24", " enabled-egress-address.service"
	for name, c := range map[string]struct{ commands, want string }{
		"goes beside the node's own, once":     {"bash first; bash first", own + " lan 192.0.2.98/32" + enabled},
		"replaces an earlier one":              {"bash first; bash second", own + " lan 192.0.2.99/32" + enabled},
		"is taken away, twice over":            {"bash first; bash none; bash none", own},
		"comes back when the service starts":   {"bash first; ip address del 192.0.2.98/32 dev lan; systemctl restart egress-address.service", own + " lan 192.0.2.98/32" + enabled},
		"is not doubled if it is there":        {"ip address add 192.0.2.98/24 dev lan; bash first", own + " lan 192.0.2.98/24" + enabled},
		"is taken away whatever its prefix is": {"ip address add 192.0.2.98/24 dev lan; bash first; bash none", own},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := run(c.commands + "; show")
			require.NoError(t, err, got)
			assert.Equal(t, c.want, got)
		})
	}
}
