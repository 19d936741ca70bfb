package network

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/settings"
	"coldstart/lab/internal/stackfile"
)

// load reads a shipped stack under another name, which must not matter.
func load(t *testing.T, stack string, edits ...string) *settings.Settings {
	t.Helper()
	file, err := os.ReadFile("../../../Pulumi." + stack + ".yaml")
	require.NoError(t, err)
	file, err = stackfile.Edit(file, append([]string{"network.vip=192.168.9.9", "network.cidr=192.168.9.0/24", "network.gateway=192.168.9.1",
		"network.loadBalancerPool=192.168.9.250-192.168.9.254", "network.ingressAddress=", "workers=[]",
		"servers=[{name: a, address: 192.168.9.10, vmId: 100}]", "api=", "ssh="}, edits...)...)
	require.NoError(t, err)
	s, problems := settings.Parse("other", file)
	require.NoError(t, problems.Err())
	return s
}

func TestDirectAccessRoutesTheSubnet(t *testing.T) {
	plan := NewPlan(load(t, "dev"))
	require.Equal(t, "[192.168.9.0/24 192.168.9.9/32]", fmt.Sprint(plan.Routes))
	require.Empty(t, plan.Forwards)
}

func TestForwardsLeaveTheSubnetUnroutable(t *testing.T) {
	plan := NewPlan(load(t, "dev", "servers[0].ssh={host: 10.1.1.1, port: 2250}", "api={host: router.lan}"))
	require.Equal(t, "[10.1.1.1/32 198.18.1.1/32]", fmt.Sprint(plan.Routes))
	require.Equal(t, "map[router.lan:198.18.1.1]", fmt.Sprint(plan.Hosts))
	require.Contains(t, plan.ruleset(), "ip daddr 10.1.1.1 tcp dport 2250 dnat to 192.168.9.10:22\n")
	require.Contains(t, plan.ruleset(), "ip daddr 198.18.1.1 tcp dport 6443 dnat to 192.168.9.9:6443\n")
}

func TestBastionLeavesOnlyTheVIPRoutable(t *testing.T) {
	s := load(t, "dev")
	s.SSH.Bastion = settings.Bastion{Host: "10.1.1.1", Port: 2200}
	plan := NewPlan(s)
	require.Equal(t, "10.1.1.1:2200", plan.Bastion.String())
	require.Equal(t, "[10.1.1.1/32 192.168.9.9/32]", fmt.Sprint(plan.Routes))
}

func TestSpareAddressAvoidsThePoolAndTheNodes(t *testing.T) {
	spare, err := SpareAddress(load(t, "dev", "servers[0].address=192.168.9.249"))
	require.NoError(t, err)
	require.Equal(t, "192.168.9.248/24", spare.String())
}
