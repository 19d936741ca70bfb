package observe_test

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"coldstart/components/record"
	"coldstart/internal/observe/observetest"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

func TestEachWayInWhichALoginEndsIsAFact(t *testing.T) {
	stack, node, key := reach(t, func(_ string, stdin io.Reader, stdout, _ io.Writer) int {
		_, _ = io.Copy(io.Discard, stdin)
		_, _ = io.WriteString(stdout, `{"version": "v1"}`)
		return 0
	})
	s, known := stack.Settings, stack.State.Machines["a"]
	s.Proxmox.Endpoint, stack.State.Cluster.Founding = "", &record.Founding{}
	locked, hangsUp := observetest.NewServer(t, observetest.NewKey(t), nil), observetest.Listen(t, func(conn net.Conn) { _ = conn.Close() })
	for _, c := range []struct {
		at      settings.Forward
		hostKey string
		want    plan.Login
	}{
		{node.SSH, known.HostKey, plan.LoggedIn},
		{node.SSH, locked.HostKey, plan.OtherHostKey},
		{locked.Forward, locked.HostKey, plan.KeyRejected},
		{hangsUp, known.HostKey, plan.Silent},
	} {
		s.Servers[0].SSH, stack.State.Machines["a"] = c.at, record.Machine{Identity: known.Identity, Exists: true, HostKey: c.hostKey}
		s.Workers = []settings.Node{{Name: "nuc", SSH: c.at, HostKey: c.hostKey, Machine: settings.Machine{Existing: true}}}
		facts := stack.Facts(t.Context())
		assert.Equal(t, []plan.Login{c.want, c.want}, []plan.Login{facts.Machines["a"].Login, facts.Inspections["nuc"].Login})
		assert.Equal(t, c.want == plan.LoggedIn, facts.Machines["a"].Version == "v1")
		assert.Equal(t, key.Public, facts.Inspections["nuc"].PublicKey)
	}
	s.Workers[0].SSH, s.Workers[0].HostKey = node.SSH, ""
	assert.Equal(t, plan.LoggedIn, stack.Facts(t.Context()).Inspections["nuc"].Login, "a first contact takes any host key")

	s.Servers[0].SSH, stack.Timeout = observetest.Listen(t, func(net.Conn) {}), 20*time.Millisecond
	assert.EqualError(t, stack.Facts(t.Context()).Machines["a"].Err, "no answer within 20ms", "a node that has frozen")
}
