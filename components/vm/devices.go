package vm

import (
	"cmp"
	"fmt"
	"net/netip"

	"coldstart/components/proxmox"
	"coldstart/components/record"
)

// hardware is empty for a VM that is yet to be made.
func (a Args) hardware() *record.Hardware { return cmp.Or(a.Current, &record.Hardware{}) }

// These are false until the stack differs from the VM, which leaves devices that were added by hand alone.
func (a Args) editsPCI() bool   { return a.hardware().PCI.Differ(a.PCI, a.Earlier.PCI) }
func (a Args) editsUSB() bool   { return a.hardware().USB.Differ(a.USB, a.Earlier.USB) }
func (a Args) editsAgent() bool { return a.hardware().AgentDiffers(a.GuestAgent, a.Earlier.GuestAgent) }

func (a Args) pciDevices() (devices []proxmox.HostPCI) {
	if a.editsPCI() {
		devices = []proxmox.HostPCI{}
	}
	for i, name := range a.PCI {
		devices = append(devices, proxmox.HostPCI{Device: pciSlot(i), Mapping: name, ROMBAR: true})
	}
	return devices
}

func (a Args) usbDevices() (devices []proxmox.USB) {
	if a.editsUSB() {
		devices = []proxmox.USB{}
	}
	for _, name := range a.USB {
		devices = append(devices, proxmox.USB{Mapping: name})
	}
	return devices
}

// deviceSlots has a line for each device: its slot and its mapping.
func (a Args) deviceSlots() (lines []string) {
	for i, name := range a.PCI {
		lines = append(lines, pciSlot(i)+" "+name)
	}
	for i, name := range a.USB {
		lines = append(lines, fmt.Sprint("usb", i, " ", name))
	}
	return lines
}

func pciSlot(i int) string { return fmt.Sprint("hostpci", i) }

// The plugin gives only a new VM its network cards. Proxmox would unplug a running VM's card to change
// its MAC address or MTU, on every node at once, so later changes are made by Restart while the VM is off.

func (a Args) networkDevices() []proxmox.NetworkDevice {
	devices := []proxmox.NetworkDevice{{Bridge: a.Bridge, Model: "virtio", VLANID: a.VLAN, MACAddress: optional(a.MAC), MTU: optional(a.MTU)}}
	for i, nic := range a.NICs {
		devices = append(devices, proxmox.NetworkDevice{Bridge: nic.Bridge, Model: "virtio", VLANID: nic.VLAN, MACAddress: new(a.CardMAC(i + 1)), MTU: optional(nic.MTU)})
	}
	return devices
}

// ipConfigs gives only the first card a gateway. kube-vip takes the card that has the default route.
func (a Args) ipConfigs() []proxmox.IPConfig {
	configs := []proxmox.IPConfig{{IPv4: proxmox.IPv4{Address: netip.PrefixFrom(a.Address, a.PrefixBits).String(), Gateway: a.Gateway.String()}}}
	last := 0
	for i, nic := range a.NICs {
		if configs = append(configs, proxmox.IPConfig{}); nic.Address.IsValid() {
			configs[i+1].IPv4.Address, last = nic.Address.String(), i+1
		}
	}
	return configs[:last+1]
}

// cardSlots has a line for each slot after the first: its number and the MAC address of the stack's card
// there. The bridge, VLAN, MTU and address follow if the VM is to have that card.
func (a Args) cardSlots() (lines []string) {
	for slot := 1; slot <= record.MaxNICs; slot++ {
		line := fmt.Sprint(slot, " ", a.CardMAC(slot))
		if slot <= len(a.NICs) {
			nic := a.NICs[slot-1]
			if line += fmt.Sprintf(" %s %d %d", nic.Bridge, nic.VLAN, nic.MTU); nic.Address.IsValid() {
				line += " " + nic.Address.String()
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// agent is never waited for: the cloud image has none until the node's baseline installs it.
func (a Args) agent() proxmox.Agent {
	if !a.GuestAgent {
		return proxmox.Agent{}
	}
	return proxmox.Agent{Enabled: true, WaitForIP: &proxmox.WaitForIP{Disabled: true}}
}

func optional[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}
