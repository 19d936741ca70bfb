package cluster

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/lab/internal/pki"
)

func TestBalancerFollowsTheServers(t *testing.T) {
	ca, err := pki.NewCA("test")
	require.NoError(t, err)
	pair, err := ca.Issue("server", nil, []string{"127.0.0.1"})
	require.NoError(t, err)
	certificate, err := pair.TLS()
	require.NoError(t, err)
	access := Access{CA: ca.Cert, Cert: pair.Cert, Key: pair.Key}
	servers := map[string]*httptest.Server{}
	for _, name := range []string{"unready", "first", "second"} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if name == "unready" {
				w.WriteHeader(http.StatusInternalServerError)
			}
			_, _ = io.WriteString(w, name)
		}))
		server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(server.Close)
		servers[name], access.Servers = server, append(access.Servers, server.Listener.Addr().String())
	}
	var current atomic.Pointer[Access]
	current.Store(&access)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	b, err := newBalancer(access, func() (Access, bool) { return *current.Load(), true })
	require.NoError(t, err)
	require.True(t, b.choose(ctx))
	url, err := b.listen(ctx)
	require.NoError(t, err)
	who := func() string {
		response, err := b.probe.Get(url)
		if err != nil {
			return ""
		}
		defer func() { _ = response.Body.Close() }()
		name, _ := io.ReadAll(response.Body)
		return string(name)
	}
	ended := make(chan error)
	go func() { ended <- b.watch(ctx) }()

	assert.Equal(t, "first", who())
	servers["first"].Close()
	require.Eventually(t, func() bool { return who() == "second" }, time.Minute, 50*time.Millisecond)

	current.Store(&Access{CA: []byte("another"), Servers: access.Servers})
	require.ErrorContains(t, <-ended, "replaced")

	current.Store(&access)
	servers["second"].Close()
	assert.ErrorContains(t, b.watch(ctx), "no server answers")
}
