package stacks

import (
	"net/netip"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// placeVPNAddress takes the VPN address from each node that once had it, and then gives it to the one that should.
// An address outside the nodes' subnet belongs to a tunnel on the node. Put on the LAN, it would send past a tunnel that is down.
func (u update) placeVPNAddress(ctx *pulumi.Context, all machines) (steps []pulumi.Resource, err error) {
	vpn := u.s.Platform.VPN
	if !u.s.Network.CIDR.Contains(vpn.Address) {
		vpn.Node = ""
	}
	name := func(node string) string { return u.name + "/" + node + "/vpn-address" }
	for _, n := range all.nodes(u.s.Nodes()) {
		if n.Name == vpn.Node || !u.past.HasStep(name(n.Name)) {
			continue
		}
		released, err := n.SetEgressAddress(ctx, name(n.Name), netip.Addr{}, u.s.Network.PodCIDR)
		if err != nil {
			return nil, err
		}
		steps = append(steps, released)
	}
	if !vpn.IsSet() {
		return steps, nil
	}
	held, err := all[vpn.Node].Node.SetEgressAddress(ctx, name(vpn.Node), vpn.Address, u.s.Network.PodCIDR, steps...)
	return append(steps, held), err
}
