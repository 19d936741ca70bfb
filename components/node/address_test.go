package node

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"coldstart/components/shell"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
[ ! -d /proc/sys/net/ipv6 ] || echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
ip link add other type veth peer name lan && ip address add 192.0.2.10/24 dev lan
# Prints each of its arguments from which a packet gets out.
leaves() {
  ip link set lan arp off up && ip link set other up
  sent() { awk '$1 == "lan:" { print $11 }' /proc/net/dev; }
  for source; do
    ip address add "$source/32" dev other && ip route replace 198.51.100.1 dev lan src "$source" && before=$(sent)
    echo 2>/dev/null >/dev/udp/198.51.100.1/9 || true
    [ "$(sent)" = "$before" ] || echo -n "$source "
    ip address del "$source/32" dev other
  done
}
show() { echo $(ip -4 -o address show | awk '{ print $2, $4 }') $(ls /etc | grep enabled); }
`
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "systemctl"), []byte(systemctlStub), 0o700))
	for name, address := range map[string]string{"first": "192.0.2.98", "second": "192.0.2.99", "none": ""} {
		program, err := shell.Program(file("egress_address.sh"), map[string]string{
			"NAME": "a", "OWN": "192.0.2.10", "ADDRESS": address, "FILTER": dropFrom(netip.MustParsePrefix("10.42.0.0/15")),
			"HOLDER": file("hold_address.sh"), "UNIT": file("egress_address.service"),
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
		"goes beside the node's own, once":      {"bash first; bash first", own + " lan 192.0.2.98/32" + enabled},
		"replaces an earlier one":               {"bash first; bash second", own + " lan 192.0.2.99/32" + enabled},
		"is taken away, twice over":             {"bash first; bash none; bash none", own},
		"comes back when the service starts":    {"bash first; ip address del 192.0.2.98/32 dev lan; systemctl restart egress-address.service", own + " lan 192.0.2.98/32" + enabled},
		"comes with a filter for pods' sources": {"bash first; leaves 10.41.255.254 10.42.0.1 10.43.255.254 10.44.0.1", "10.41.255.254 10.44.0.1 " + own + " lan 192.0.2.98/32" + enabled},
		"takes that filter away with it":        {"bash first; bash none; leaves 10.42.0.1", "10.42.0.1 " + own},
		"is not doubled if it is there":         {"ip address add 192.0.2.98/24 dev lan; bash first", own + " lan 192.0.2.98/24" + enabled},
		"is taken away whatever its prefix is":  {"ip address add 192.0.2.98/24 dev lan; bash first; bash none", own},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := run(c.commands + "; show")
			require.NoError(t, err, got)
			assert.Equal(t, c.want, got)
		})
	}
}
