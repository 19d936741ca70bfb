package record

import (
	"cmp"
	"fmt"
	"net/netip"
)

// MaxNICs is how many network cards a VM may have besides its first.
const MaxNICs = 7

// BridgeMTU is Proxmox's value for a card that takes its bridge's MTU.
const BridgeMTU = 1

// NIC is a further network card. The Nth is the VM's netN.
type NIC struct {
	Bridge  string       `json:"bridge"`
	VLAN    int          `json:"vlan,omitempty"`
	MTU     int          `json:"mtu,omitempty"`
	Address netip.Prefix `json:"address,omitzero"`
}

// String is part of a Shape.
func (n NIC) String() string {
	text := n.Bridge
	if n.VLAN != 0 {
		text += fmt.Sprint(" VLAN ", n.VLAN)
	}
	if n.Address.IsValid() {
		text += " " + n.Address.String()
	}
	if n.MTU != 0 {
		text += fmt.Sprint(" MTU ", n.MTU)
	}
	return text
}

// CardMAC is the MAC address of the stack's card in a slot from 1 on. It follows from the
// node's own address, and so tells that card from one that was added by hand.
func (id Identity) CardMAC(slot int) string {
	a := id.Address.As4()
	return fmt.Sprintf("02:C%X:%02X:%02X:%02X:%02X", slot, a[0], a[1], a[2], a[3])
}

// Following returns the identity of a VM that is kept, and that had earlier. Its first card
// keeps a MAC address that is no longer asked for, and gives up an MTU for its bridge's.
func (id Identity) Following(earlier Identity) Identity {
	id.Incarnation, id.Marked = earlier.Incarnation, earlier.Marked
	id.MAC = cmp.Or(id.MAC, earlier.MAC)
	if id.MTU == 0 && earlier.MTU != 0 {
		id.MTU = BridgeMTU
	}
	return id
}
