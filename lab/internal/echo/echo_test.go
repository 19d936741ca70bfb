package echo

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestACallerLearnsItsAddress(t *testing.T) {
	for _, protocol := range []string{"tcp", "udp"} {
		listener, err := Listen(nil, protocol, netip.MustParseAddrPort("127.0.0.1:0"), nil)
		require.NoError(t, err)
		var at net.Addr
		switch socket := listener.(type) {
		case net.Listener:
			at = socket.Addr()
		case net.PacketConn:
			at = socket.LocalAddr()
		}
		seenAs, err := Call(t.Context(), nil, protocol, netip.MustParseAddrPort(at.String()), time.Minute)
		require.NoError(t, err)
		require.Equal(t, "127.0.0.1\n", seenAs)
		require.NoError(t, listener.Close())
	}
}
