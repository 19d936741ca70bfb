package preflight

import (
	"errors"
	"fmt"
	"net/netip"

	"coldstart/components/proxmox"
	"coldstart/stacks/settings"
)

// Claim is an address that this update will start to use.
type Claim struct {
	Key     string
	Address netip.Addr
	// Port is the service that would answer there, and Forward the way to it.
	Port    int
	Forward settings.Forward
}

// Claims returns the addresses that must be silent: those of new VMs, and the VIP of a new cluster.
func (p Plan) Claims(s *settings.Settings, memory Memory) []Claim {
	var claims []Claim
	for _, n := range p.Nodes {
		if past := memory.Machines[n.Name]; !past.Exists || past.Identity != nil && past.Identity.Address != n.Address {
			claims = append(claims, Claim{Key: n.Key + ".address", Address: n.Address, Port: settings.SSHPort, Forward: n.SSH})
		}
	}
	if memory.Cluster.Founding == nil {
		claims = append(claims, Claim{Key: "network.vip", Address: s.Network.VIP, Port: settings.APIPort, Forward: s.API.Forward})
	}
	return claims
}

// NewIDs returns the nodes whose VM id this stack does not hold yet.
func (p Plan) NewIDs(memory Memory) []Node {
	var nodes []Node
	for _, n := range p.Nodes {
		if past := memory.Machines[n.Name]; !past.Exists || past.Identity != nil && past.Identity.ID != n.VMID {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// Occupied refuses to build over what is already there. A wrong state backend looks just like a first install.
func Occupied(answering []Claim, nodes []Node, guests []proxmox.Guest) error {
	const backend = "If it belongs to this stack, you are using the wrong state backend: check `pulumi whoami -v`."
	var refusals []error
	for _, c := range answering {
		refusals = append(refusals, settings.Problem{
			Key: c.Key, Message: fmt.Sprintf("%s is already in use. %s Otherwise free it or pick another; nothing that exists is adopted", c.Address, backend),
		})
	}
	taken := map[int]proxmox.Guest{}
	for _, g := range guests {
		taken[g.ID] = g
	}
	for _, n := range nodes {
		if g, ok := taken[n.VMID]; ok {
			refusals = append(refusals, settings.Problem{
				Key: n.Key + ".vmId",
				Message: fmt.Sprintf("%d is already in use by %q on %s. %s If an update was killed while creating it, delete it in Proxmox. Otherwise pick another id",
					n.VMID, g.Name, g.NodeName, backend),
			})
		}
	}
	return errors.Join(refusals...)
}
