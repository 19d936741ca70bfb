package proxmox

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"coldstart/lab/internal/network"
)

const (
	maxCards  = 32
	bridgeMTU = 1500
)

// plugCards returns the VM's cards after its first, as cloud-init would set them up.
func (v *vm) plugCards() (further []network.Card, err error) {
	for slot := range maxCards {
		option := fmt.Sprint("net", slot)
		if v.config[option] == "" {
			continue
		}
		card := ParseProperties(v.config[option], "")
		if bridge := card["bridge"]; bridge != "" && !slices.Contains(v.cluster.bridges, bridge) {
			return nil, fmt.Errorf("bridge '%s' does not exist", bridge)
		}
		if mtu, _ := strconv.Atoi(card["mtu"]); mtu > bridgeMTU {
			return nil, fmt.Errorf("netdev %s: MTU '%d' is bigger than the bridge MTU '%d'", option, mtu, bridgeMTU)
		}
		if slot > 0 {
			address, _ := netip.ParsePrefix(ParseProperties(v.config[fmt.Sprint("ipconfig", slot)], "")["ip"]) // a card may have none
			further = append(further, network.Card{Name: fmt.Sprint("eth", slot), MAC: macPattern.FindString(v.config[option]), Address: address})
		}
	}
	return further, nil
}

// unplugs reports whether Proxmox takes a running VM's card out to change it.
func unplugs(old, value string) bool {
	from, to := ParseProperties(old, ""), ParseProperties(value, "")
	return old != "" && (macPattern.FindString(old) != macPattern.FindString(value) || from["mtu"] != to["mtu"] || from["queues"] != to["queues"])
}

// networkData is what cloud-init is told of the cards. One without an ipconfig is left out.
func (v *vm) networkData() (data []string) {
	for slot := range maxCards {
		if card, ip := v.config[fmt.Sprint("net", slot)], v.config[fmt.Sprint("ipconfig", slot)]; card != "" && ip != "" {
			data = append(data, macPattern.FindString(card), ParseProperties(ip, "").String())
		}
	}
	return data
}
