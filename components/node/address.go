package node

import (
	_ "embed"
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/step"
)

var (
	//go:embed egress_address.sh
	egressAddressScript string
	//go:embed hold_address.sh
	holdAddressScript string
	//go:embed egress_address.service
	egressAddressUnit string
)

// dropFrom returns a classic BPF program, in tc's notation, that drops packets from a range. It needs
// no kernel module that Cilium does not: load the IP header's source, mask, compare, then drop or go on.
func dropFrom(sources netip.Prefix) string {
	const sourceField, drop, next uint32 = 1<<32 - 0x100000 + 12, 2, 1<<32 - 1 // SKF_NET_OFF + 12, TC_ACT_SHOT, TC_ACT_UNSPEC
	mask, network := ^uint32(0)<<(32-sources.Bits()), binary.BigEndian.Uint32(sources.Masked().Addr().AsSlice())
	return fmt.Sprintf("5,32 0 0 %d,84 0 0 %d,21 0 1 %d,6 0 0 %d,6 0 0 %d", sourceField, mask, network, drop, next)
}

// SetEgressAddress gives the node a second address, beside its own and from every boot
// on, for Cilium's egress gateway to send from, and keeps it from sending with an address of pods
// while Cilium starts. The zero address takes both away again.
func (n *Node) SetEgressAddress(ctx *pulumi.Context, name string, address netip.Addr, pods netip.Prefix, after ...pulumi.Resource) (pulumi.Resource, error) {
	text, triggers := pulumi.String(""), step.Values{"address": pulumi.String("none")}
	if address.IsValid() {
		text = pulumi.String(address.String())
		triggers = step.Values{"address": text, "generation": step.Number(n.Generation)}
	}
	return step.Run(ctx, name, n.SSH, step.Step{
		Script: egressAddressScript,
		Vars: step.Values{
			"NAME": pulumi.String(n.Name), "OWN": pulumi.String(n.Address.String()), "ADDRESS": text,
			"FILTER": pulumi.String(dropFrom(pods)), "HOLDER": pulumi.String(holdAddressScript), "UNIT": pulumi.String(egressAddressUnit),
		},
		Triggers: triggers,
		Past:     n.past,
		InPlace:  true, // a step that failed to take the address away must stay in state, to be run again
	}, pulumi.Parent(n), component.DependsOn(n), component.DependsOn(after...))
}
