package plan

import (
	"net/netip"

	"coldstart/internal/settings"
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
		if past := memory.Machines[n.Name]; !n.Existing && (!past.Exists || past.Identity != nil && past.Identity.Address != n.Address) {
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
		if past := memory.Machines[n.Name]; !n.Existing && (!past.Exists || past.Identity != nil && past.Identity.ID != n.VMID) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

const wrongBackend = "If it belongs to this stack, you are using the wrong state backend: check `pulumi whoami -v`."

// vacancy refuses to build over what is already there. A wrong state backend looks just like a first install.
func (j *judge) vacancy(f Facts) {
	for _, c := range f.Answering {
		j.refuse(c.Key, "%s is already in use. %s Otherwise free it or pick another; nothing that exists is adopted", c.Address, wrongBackend)
	}
	for _, n := range j.plan.NewIDs(j.memory) {
		if g, taken := f.Guests[n.VMID]; taken {
			j.refuse(n.Key+".vmId", "%d is already in use by %s. %s If an update was killed while creating it, delete it in Proxmox. Otherwise pick another id",
				n.VMID, g, wrongBackend)
		}
	}
}
