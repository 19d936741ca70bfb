package livecheck

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"coldstart/components/record"
	"coldstart/internal/live/livetest"
	preflight "coldstart/internal/plan"
	"coldstart/internal/settings"
)

func TestExistingMachinesAreAskedWithTheKeyThatIsKnown(t *testing.T) {
	login := livetest.NewKey(t)
	s := &settings.Settings{SSHPrivateKey: settings.NewSecret(login.Private)}
	used := livetest.NewServer(t, login, func(_ string, stdin io.Reader, stdout, _ io.Writer) int {
		_, _ = io.Copy(io.Discard, stdin)
		_, _ = fmt.Fprintln(stdout, "already has k3s. Uninstall it")
		return 0
	})
	locked, hangsUp := livetest.NewServer(t, livetest.NewKey(t), nil), livetest.Listen(t, func(conn net.Conn) { _ = conn.Close() })
	loopback := netip.MustParseAddr("127.0.0.1")

	for _, c := range []struct {
		at              settings.Forward
		hostKey, remedy string
		silent          bool
	}{
		{used.Forward, "", "Uninstall it", true},
		{used.Forward, used.HostKey, "Uninstall it", false},
		{used.Forward, locked.HostKey, "set workers[0].hostKey", true},
		{locked.Forward, locked.HostKey, login.Public, true},
		{hangsUp, used.HostKey, "It must be on", true},
	} {
		n := preflight.Node{Key: "workers[0]", Node: settings.Node{Name: "nuc", Address: loopback, SSH: c.at, HostKey: c.hostKey}}
		_, remedy := Inspect(t.Context(), s, []preflight.Node{n})["nuc"].Advice(s, n)
		assert.Contains(t, remedy, c.remedy)

		was := &record.Identity{Name: "nuc", Existing: true, Address: loopback, SSHHost: c.at.Host, SSHPort: c.at.Port}
		memory := preflight.Memory{Machines: map[string]record.Machine{"nuc": {Identity: was, HostKey: c.hostKey}}}
		silent := askRemoved(t.Context(), s, memory, preflight.Plan{Removed: []record.Departure{{Name: "nuc"}}})
		assert.Equal(t, c.silent, silent != nil, "%+v", c)
	}
}
