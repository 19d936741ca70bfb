package vm

import (
	"cmp"
	"fmt"

	"coldstart/components/proxmox"
	"coldstart/components/record"
)

// editsPCI and editsUSB are false until the stack's list differs from the VM's, which leaves devices that were added by hand alone.
func (a Args) editsPCI() bool {
	return cmp.Or(a.Current, &record.Hardware{}).PCI.Differ(a.PCI, a.Earlier.PCI)
}
func (a Args) editsUSB() bool {
	return cmp.Or(a.Current, &record.Hardware{}).USB.Differ(a.USB, a.Earlier.USB)
}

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
