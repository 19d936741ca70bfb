package settings

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// The kinds of device, as the stack file and Proxmox name them.
const (
	PCI = "pci"
	USB = "usb"
)

const (
	// DeviceDomain starts every DeviceKey.
	DeviceDomain = "devices.coldstart"
	// DeviceNodeLabel marks the nodes that have any device.
	DeviceNodeLabel = "coldstart/devices"
)

// DeviceNamePattern is Proxmox's rule for a mapping's name. The length is what fits in the path of the device plugin's socket.
var DeviceNamePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,18}[A-Za-z0-9]$`)

// DeviceKey names a device in Kubernetes: as a resource that a container requests, as a label
// of the nodes that have it, and as a label of the namespaces that are granted it.
func DeviceKey(name string) string {
	return DeviceDomain + "/" + strings.ToLower(strings.ReplaceAll(name, "_", "-"))
}

// Device is a Proxmox resource mapping that is passed through to a node.
type Device struct {
	Kind, Name string
	// Slot is its place in the node's list of that kind.
	Slot int
}

// Devices returns the PCI devices, then the USB devices.
func (m Machine) Devices() (devices []Device) {
	for i, name := range m.PCI {
		devices = append(devices, Device{PCI, name, i})
	}
	for i, name := range m.USB {
		devices = append(devices, Device{USB, name, i})
	}
	return devices
}

// NeedsGPUDrivers is true of a VM with any PCI device, since a mapping's name does not tell a GPU from another card.
func (n Node) NeedsGPUDrivers() bool { return len(n.PCI) > 0 && !n.Existing }

// ZoneLabel names the nodes that fail together. Longhorn spreads a volume's replicas over its values.
const ZoneLabel = "topology.kubernetes.io/zone"

// NodeLabels are the node's zone, the owner's labels, and those that lead an app to its devices.
// host is where the VM runs. An existing machine is a zone of its own, since Longhorn takes all nodes without one for a single zone.
func (n Node) NodeLabels(host string) map[string]string {
	labels := map[string]string{ZoneLabel: host}
	if n.Existing {
		labels[ZoneLabel] = n.Name
	}
	maps.Copy(labels, n.Labels)
	for _, d := range n.Devices() {
		labels[DeviceNodeLabel], labels[DeviceKey(d.Name)] = "true", "true"
	}
	return labels
}

// Devices returns each device of the stack once, sorted by name.
func (s *Settings) Devices() (devices []Device) {
	for _, n := range s.Nodes() {
		devices = append(devices, n.Devices()...)
	}
	slices.SortFunc(devices, func(a, b Device) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(devices, func(a, b Device) bool { return a.Name == b.Name })
}

func (d Device) key(machine string) string { return fmt.Sprintf("%s.%s[%d]", machine, d.Kind, d.Slot) }

func (v *validator) mappings(key string, m Machine) {
	// These limits are the Proxmox plugin's.
	limits, seen := map[string]int{PCI: 16, USB: 4}, map[string]bool{}
	for _, d := range m.Devices() {
		switch {
		case d.Slot == limits[d.Kind]:
			v.Errorf(key+"."+d.Kind, "has too many devices; the limit is %d", limits[d.Kind])
		case !v.match(d.key(key), d.Name, DeviceNamePattern, "the name of a resource mapping (Datacenter > Resource Mappings): 2 to 20 letters, digits, dashes and underscores"):
		case seen[d.Kind+d.Name]:
			v.Errorf(d.key(key), "%s is listed twice; keep one", d.Name)
		}
		seen[d.Kind+d.Name] = true
	}
}

// deviceOwners holds the nodes seen so far, by DeviceKey.
type deviceOwners map[string][]deviceOwner

type deviceOwner struct {
	Device
	node, host string
}

// sharedDevices checks that a name means one thing in the stack, as apps go by the name alone.
func (v *validator) sharedDevices(key string, n Node, owners deviceOwners) {
	for _, d := range n.Devices() {
		earlier := owners[DeviceKey(d.Name)]
		owners[DeviceKey(d.Name)] = append(earlier, deviceOwner{d, key, n.Host})
		if len(earlier) == 0 {
			continue
		}
		first := earlier[0]
		neighbour := slices.IndexFunc(earlier, func(o deviceOwner) bool { return o.host == n.Host && o.node != key && !n.Existing })
		switch {
		case first.Kind != d.Kind || first.Name != d.Name:
			v.Errorf(d.key(key), "apps could not tell %s from %s in %s; rename one of the mappings", d.Name, first.Name, first.key(first.node))
		case d.Kind == USB && neighbour >= 0:
			v.Errorf(d.key(key), "%s on host %s is also passed to %s; list it for one node only", d.Name, n.Host, earlier[neighbour].node)
		case d.Kind == USB && first.node != key && first.Slot != d.Slot:
			v.Errorf(d.key(key), "%s is also %s, and its place decides where a node finds it; put it at the same place in both lists", d.Name, first.key(first.node))
		case neighbour >= 0:
			v.Warnf(d.key(key), "%s on host %s is also passed to %s; the second VM starts only if the mapping has a device for each", d.Name, n.Host, earlier[neighbour].node)
		}
	}
}
