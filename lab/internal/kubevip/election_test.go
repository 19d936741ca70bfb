package kubevip

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"

	"coldstart/lab/internal/kube"
)

// leaseServer stores one Lease.
type leaseServer struct {
	sync.Mutex
	lease *coordinationv1.Lease
}

func (s *leaseServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Lock()
	defer s.Unlock()
	if r.Method != http.MethodGet {
		s.lease = &coordinationv1.Lease{}
		_ = json.NewDecoder(r.Body).Decode(s.lease)
	}
	if s.lease == nil {
		http.NotFound(w, r)
		return
	}
	_ = json.NewEncoder(w).Encode(s.lease)
}

// holder returns the Lease's holder, after setting it to any name given.
func (s *leaseServer) holder(set ...string) string {
	s.Lock()
	defer s.Unlock()
	for _, name := range set {
		s.lease.Spec.HolderIdentity = &name
	}
	return *s.lease.Spec.HolderIdentity
}

// leading returns two electors, of which the first leads.
func leading(t *testing.T) (s *leaseServer, a, b *elector) {
	t.Helper()
	s = &leaseServer{}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	node := func(name string) *elector {
		c := config{node: name, leases: "/leases", leaseName: "lock", duration: time.Hour, renew: time.Second, retry: 10 * time.Millisecond}
		return &elector{config: c, client: kube.New(server.URL, nil, "")}
	}
	a, b = node("a"), node("b")
	require.True(t, a.try(t.Context()))
	require.False(t, b.try(t.Context()))
	return s, a, b
}

func TestALeaderThatIsStoppedReleasesTheLease(t *testing.T) {
	s, a, b := leading(t)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	a.hold(stopped)
	require.Empty(t, s.holder())
	require.True(t, b.try(t.Context()))
}

func TestANodeNamedAsHolderLeadsAndTheOldLeaderLeavesItsLeaseAlone(t *testing.T) {
	s, a, b := leading(t)
	s.holder("b")
	require.True(t, b.try(t.Context()))
	a.hold(t.Context())
	require.Equal(t, "b", s.holder())
}

func TestALeaderTakesBackALeaseWithNoHolder(t *testing.T) {
	s, a, _ := leading(t)
	s.holder("")
	require.True(t, a.try(t.Context()))
	require.Equal(t, "a", s.holder())
}
