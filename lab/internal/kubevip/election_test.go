package kubevip

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/rest"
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
		var sent coordinationv1.Lease
		_ = json.NewDecoder(r.Body).Decode(&sent)
		if s.lease != nil && sent.ResourceVersion != s.lease.ResourceVersion {
			w.WriteHeader(http.StatusConflict)
			return
		}
		s.lease, sent.ResourceVersion = &sent, rand.Text()
	}
	if s.lease == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s.lease)
}

// holder returns the Lease's holder, after setting it to any name given.
func (s *leaseServer) holder(set ...string) string {
	s.Lock()
	defer s.Unlock()
	for _, name := range set {
		s.lease.Spec.HolderIdentity, s.lease.ResourceVersion = &name, rand.Text()
	}
	return *s.lease.Spec.HolderIdentity
}

// candidate is one node's election.
type candidate struct {
	leads, ended chan struct{}
	stop         context.CancelFunc
}

func stand(t *testing.T, server *httptest.Server, name string) candidate {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	node := candidate{make(chan struct{}), make(chan struct{}), stop}
	c := config{node: name, namespace: "kube-system", leaseName: "lock", duration: time.Hour, renew: time.Second, retry: 10 * time.Millisecond}
	api := &rest.Config{Host: server.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
	elector, err := c.elector(api, func(context.Context) { close(node.leads) })
	require.NoError(t, err)
	go func() {
		defer close(node.ended)
		elector.Run(ctx)
	}()
	t.Cleanup(func() { <-node.ended })
	return node
}

func await(t *testing.T, event chan struct{}) {
	t.Helper()
	select {
	case <-event:
	case <-time.After(20 * time.Second):
		t.Fatal("the election did not get that far")
	}
}

// leading returns a server on which the node a leads.
func leading(t *testing.T) (s *leaseServer, server *httptest.Server, a candidate) {
	t.Helper()
	s = &leaseServer{}
	server = httptest.NewServer(s)
	t.Cleanup(server.Close)
	a = stand(t, server, "a")
	await(t, a.leads)
	return s, server, a
}

func TestALeaderThatIsStoppedReleasesTheLease(t *testing.T) {
	s, server, a := leading(t)
	b := stand(t, server, "b")
	require.Never(t, func() bool { return s.holder() != "a" }, 100*time.Millisecond, 10*time.Millisecond)
	a.stop()
	await(t, b.leads)
}

func TestANodeNamedAsHolderLeadsAndTheOldLeaderLeavesItsLeaseAlone(t *testing.T) {
	s, server, a := leading(t)
	b := stand(t, server, "b")
	s.holder("b")
	await(t, b.leads)
	await(t, a.ended)
	require.Equal(t, "b", s.holder())
}

func TestALeaderTakesBackALeaseWithNoHolder(t *testing.T) {
	s, _, _ := leading(t)
	s.holder("")
	require.Eventually(t, func() bool { return s.holder() == "a" }, 20*time.Second, 10*time.Millisecond)
}
