package vm

import (
	"maps"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/record"
	"coldstart/components/step"
)

func addressed(nics ...record.NIC) Args {
	return Args{Identity: record.Identity{Address: netip.MustParseAddr("192.0.2.11"), NICs: nics}}
}

func TestCardsChangeOnlyWhileTheVMIsOff(t *testing.T) {
	const first, ours, theirs = "virtio=bc:24:11:00:00:01,bridge=vmbr0,firewall=1", "virtio=02:C1:C0:00:02:0B,bridge=vmbr1,tag=40", "virtio=BC:24:11:00:00:02,bridge=vmbr2"
	type options = map[string]string
	cards := func(nics ...record.NIC) options {
		return options{"CARDS": string(step.Lines(addressed(nics...).cardSlots()))}
	}
	iot := record.NIC{Bridge: "vmbr1", VLAN: 40, Address: netip.MustParsePrefix("198.51.100.13/24")}
	one, two := options{"net0": first}, options{"net0": first, "net1": ours, "ipconfig1": "ip=198.51.100.13/24"}
	byHand := options{"net0": first + ",mtu=1400", "net1": theirs, "ipconfig1": "ip=dhcp"}
	changed := []string{"shutdown", "configure while stopped", "start"}
	for _, c := range []struct {
		claim               string
		before, vars, after options
		actions             []string
		fails               string
	}{
		{"what the owner set stays without the keys", byHand, nil, byHand, nil, ""},
		{"cards that are as wanted need no restart", two, cards(iot), two, nil, ""},
		{"nor does a MAC address in another case", one, options{"MAC": "BC:24:11:00:00:01"}, one, nil, ""},
		{"the first card keeps its other options", options{"net0": first + ",mtu=1400,tag=3"}, options{"MAC": "BC:24:11:00:00:13", "MTU": "1450"},
			options{"net0": "virtio=BC:24:11:00:00:13,bridge=vmbr0,firewall=1,mtu=1450,tag=3"}, changed, ""},
		{"a card is added", one, cards(iot),
			options{"net0": first, "net1": "model=virtio,macaddr=02:C1:C0:00:02:0B,bridge=vmbr1,tag=40", "ipconfig1": "ip=198.51.100.13/24"}, changed, ""},
		{"a card loses its VLAN and address", two, cards(record.NIC{Bridge: "vmbr3"}), options{"net0": first, "net1": "virtio=02:C1:C0:00:02:0B,bridge=vmbr3"}, changed, ""},
		{"a card is taken away", two, nil, one, changed, ""},
		{"the owner's card is not overwritten", byHand, cards(iot), byHand, nil, "net1 of VM 210 was added in Proxmox"},
		{"a VM that cannot start gets its old cards back", two, options{"MTU": "9000"}, two, append(changed, changed[1:]...), "runs with its old network cards"},
		{"an agent that Proxmox never got fails", options{"agent": "enabled=0,fstrim_cloned_disks=1"}, options{"AGENT": "true"},
			options{"agent": "enabled=0,fstrim_cloned_disks=1"}, nil, "has no guest agent"},
	} {
		t.Run(c.claim, func(t *testing.T) {
			t.Parallel()
			g := &guest{host: "pve2", status: "running", memory: "8192", cards: maps.Clone(c.before), vars: c.vars}
			output, err := g.restart(t)
			require.Equal(t, c.fails != "", err != nil, output)
			assert.Contains(t, output, c.fails)
			assert.Equal(t, c.actions, g.actions)
			assert.Equal(t, c.after, g.cards)
			assert.Equal(t, "running", g.status)
		})
	}

	g := &guest{host: "pve2", status: "running", memory: "8192", cards: maps.Clone(one), vars: cards(iot), forbidden: true}
	output, err := g.restart(t)
	require.Error(t, err)
	assert.Contains(t, output, "SDN.Use")
	assert.Equal(t, "running", g.status, "after Proxmox refused the change")
}
