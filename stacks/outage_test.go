package stacks_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/plan"
)

func TestServersThatAreDownAreRolledFirst(t *testing.T) {
	servers := lean.with("servers", list(server(1), server(2), server(3)), "workers", "[]")
	first, corrected := up(t, nil, servers), servers.with("k3s", "{serverConfig: {debug: true}}")
	down, silent := plan.ServerStatus{LoggedIn: true, Down: true}, plan.ServerStatus{}
	serving := plan.ServerStatus{LoggedIn: true, Cluster: &plan.Membership{
		Etcd: []netip.Addr{netip.MustParseAddr("10.9.0.11"), netip.MustParseAddr("10.9.0.12"), netip.MustParseAddr("10.9.0.13")},
	}}
	for name, c := range map[string]struct {
		s1, s2, s3 plan.ServerStatus
		order      []string
		together   bool
	}{
		"one goes before the others":             {serving, serving, down, []string{"s3/ready", "s1/drain", "s1/ready", "s2/drain"}, false},
		"two take turns while one serves":        {serving, down, down, []string{"s2/ready", "s3/drain", "s3/ready", "s1/drain"}, false},
		"all go together, once each has said so": {down, down, down, []string{"s3/drain", "s1/restart", "s1/k3s", "vip-answers"}, true},
		"a majority goes together":               {silent, down, down, []string{"s3/drain", "s2/restart", "s2/ready", "s1/drain"}, true},
		"a minority is no outage":                {silent, down, silent, []string{"s2/ready", "s1/drain"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := upKnowing(t, first, corrected, plan.Facts{Servers: map[string]plan.ServerStatus{"s1": c.s1, "s2": c.s2, "s3": c.s3}})
			require.NoError(t, err)
			inOrder(t, got, c.order...)
			assert.Equal(t, c.together, got.Get(at("s2/drain")).Var("OUTAGE") == "true")
			assert.Equal(t, c.together, !got.DependsOn(at("s3/k3s"), at("s2/k3s")) && !got.DependsOn(at("s2/k3s"), at("s3/k3s")))
			assert.Equal(t, "false", got.Get(at("s1/k3s")).Var("MAY_FOUND"))
			assert.Empty(t, up(t, got, corrected).Changed(), "the next preview")
		})
	}
}

func TestNoMinorUpgradeBeginsWhileNoSnapshotCanBeTaken(t *testing.T) {
	servers := lean.with("servers", list(server(1), server(2), server(3)), "workers", "[]", "versions", "{k3s: v1.35.4+k3s1}")
	first, down := up(t, nil, servers), plan.ServerStatus{LoggedIn: true, Down: true}
	outage := plan.Facts{Servers: map[string]plan.ServerStatus{"s1": down, "s2": down, "s3": down}}

	_, err := upKnowing(t, first, servers.with("versions", "{k3s: v1.36.4+k3s1}"), outage)
	assert.ErrorContains(t, err, "Stay on v1.35 until")
	_, err = upKnowing(t, first, servers.with("versions", "{k3s: v1.35.5+k3s1}"), outage)
	assert.NoError(t, err, "a patch release may be the repair")
}
