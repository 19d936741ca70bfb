package plan

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"coldstart/components/record"
	"coldstart/internal/settings"
)

func TestACardEditIsHeldAgainstProxmox(t *testing.T) {
	for _, c := range []struct{ bridge, net1, refusal string }{
		{"vmbr1", "02:c1:c0:00:02:0b", ""},
		{"vmbr9", "02:C1:C0:00:02:0B", "workers[0].nics[0].bridge: the token sees no bridge vmbr9 on pve2, so w could not start. Use one of [vmbr0, vmbr1]"},
		{"vmbr1", "BC:24:11:00:00:01", "workers[0].nics[0]: needs the slot net1"},
	} {
		n := Node{Key: "workers[0]", Current: &record.Machine{Host: "pve2"}}
		n.Name, n.VMID, n.NICs = "w", 100, []settings.NIC{{Bridge: c.bridge}}
		n.Identity = record.Identity{Address: netip.MustParseAddr("192.0.2.11"), NICs: []record.NIC{{Bridge: c.bridge}}}
		j := &judge{plan: Plan{Nodes: []Node{n}}}
		j.cards(Facts{Bridges: map[string][]string{"pve2": {"vmbr0", "vmbr1"}}, Guests: map[int]Guest{100: {Cards: map[string]string{"net1": c.net1}}}})
		if c.refusal == "" {
			assert.Empty(t, j.refusals)
		} else {
			assert.ErrorContains(t, errors.Join(j.refusals...), c.refusal)
		}
	}
}
