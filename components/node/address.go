package node

import (
	_ "embed"
	"net/netip"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/internal/component"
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

// SetEgressAddress gives the node a second address, beside its own and from every boot
// on, for Cilium's egress gateway to send from. The zero address takes it away again.
func (n *Node) SetEgressAddress(ctx *pulumi.Context, name string, address netip.Addr, after ...pulumi.Resource) (pulumi.Resource, error) {
	text, triggers := pulumi.String(""), step.Values{"address": pulumi.String("none")}
	if address.IsValid() {
		text = pulumi.String(address.String())
		triggers = step.Values{"address": text, "generation": step.Number(n.Generation)}
	}
	return step.Run(ctx, name, n.SSH, step.Step{
		Script: egressAddressScript,
		Vars: step.Values{
			"NAME": pulumi.String(n.Name), "OWN": pulumi.String(n.Address.String()), "ADDRESS": text,
			"HOLDER": pulumi.String(holdAddressScript), "UNIT": pulumi.String(egressAddressUnit),
		},
		Triggers: triggers,
		InPlace:  true, // a step that failed to take the address away must stay in state, to be run again
	}, pulumi.Parent(n), component.DependsOn(n), component.DependsOn(after...))
}
