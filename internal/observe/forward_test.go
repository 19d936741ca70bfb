package observe_test

import (
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/observe/observetest"
	"coldstart/internal/settings"
)

func TestAForwardCarriesEachConnectionThroughTheBastionAndTheNode(t *testing.T) {
	stack, node, key := reach(t, echo)
	bastion := observetest.NewServer(t, key, nil)
	stack.Settings.SSH.Bastion = settings.Bastion{Host: bastion.Forward.Host, Port: bastion.Forward.Port, User: "jump", HostKey: bastion.HostKey}
	login, err := stack.Dial(t.Context(), node)
	require.NoError(t, err)
	defer login.Close()
	api := observetest.Listen(t, func(conn net.Conn) {
		_, _ = io.CopyN(conn, conn, 4)
		_ = conn.Close()
	})

	listener, err := login.Forward(fmt.Sprint(api.Host, ":", api.Port))
	require.NoError(t, err)
	defer listener.Close()
	assert.True(t, listener.Addr().(*net.TCPAddr).IP.IsLoopback())
	for _, word := range []string{"ping", "pong"} {
		conn, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		_, err = io.WriteString(conn, word)
		require.NoError(t, err)
		answer, err := io.ReadAll(conn)
		require.NoError(t, err)
		assert.Equal(t, word, string(answer))
		require.NoError(t, conn.Close())
	}

	// The test's server refuses every host but 127.0.0.1, without dialling it.
	_, err = login.Forward("api.invalid:6443")
	assert.ErrorContains(t, err, "AllowTcpForwarding")
}
