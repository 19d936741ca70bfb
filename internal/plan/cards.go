package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"coldstart/components/record"
)

// CardEdits returns the nodes, new or kept, whose VMs get a further network card or have one changed.
func (p Plan) CardEdits() []Node {
	return slices.DeleteFunc(slices.Clone(p.Nodes), func(n Node) bool {
		return len(n.NICs) == 0 || slices.Equal(n.Identity.NICs, n.Earlier().NICs)
	})
}

// RunsOn is the Proxmox host that has the node's VM, or is to get it.
func (n Node) RunsOn() string { return cmp.Or(cmp.Or(n.Current, &record.Machine{}).Host, n.Host) }

// cards refuses a bridge with which the VM would not start, and a slot that the owner has filled.
func (j *judge) cards(f Facts) {
	for _, n := range j.plan.CardEdits() {
		bridges, asked := f.Bridges[n.RunsOn()]
		for i, nic := range n.NICs {
			key, slot := fmt.Sprintf("%s.nics[%d]", n.Key, i), fmt.Sprint("net", i+1)
			if asked && !slices.Contains(bridges, nic.Bridge) {
				j.refuse(key+".bridge", "the token sees no bridge %s on %s, so %s could not start. Use one of [%s], or make it in Proxmox and give the token SDN.Use on it",
					nic.Bridge, n.RunsOn(), n.Name, strings.Join(bridges, ", "))
			}
			if mac, filled := f.Guests[n.VMID].Cards[slot]; filled && !strings.EqualFold(mac, n.Identity.CardMAC(i+1)) {
				j.refuse(key, "needs the slot %s, where a card was added to %s in Proxmox. Remove that card there first", slot, n.Name)
			}
		}
	}
}

func mtuText(mtu int) string {
	return cmp.Or(map[int]string{0: "default", record.BridgeMTU: "the bridge's"}[mtu], fmt.Sprint(mtu))
}
