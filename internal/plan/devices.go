package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"coldstart/components/record"
	"coldstart/internal/settings"
)

// Earlier is what state has recorded of a kept node's VM.
func (n Node) Earlier() record.Identity {
	if n.Current == nil || n.Current.Identity == nil {
		return record.Identity{}
	}
	return *n.Current.Identity
}

// EditedDevices returns the kinds of device that the update changes in the node's VM.
func (n Node) EditedDevices() (kinds []string) {
	if n.Existing {
		return nil
	}
	has := cmp.Or(cmp.Or(n.Current, &record.Machine{}).Hardware, &record.Hardware{})
	if has.PCI.Differ(n.PCI, n.Earlier().PCI) {
		kinds = append(kinds, settings.PCI)
	}
	if has.USB.Differ(n.USB, n.Earlier().USB) {
		kinds = append(kinds, settings.USB)
	}
	return kinds
}

// DeviceEdits returns the nodes, new or kept, whose VMs gain or lose a device.
func (p Plan) DeviceEdits() []Node {
	return slices.DeleteFunc(slices.Clone(p.Nodes), func(n Node) bool { return n.EditedDevices() == nil })
}

// devices refuses what Proxmox would accept: a mapping that the host lacks, with which the VM would
// stop and not start again, and an edit that would take the owner's own devices away.
func (j *judge) devices(f Facts) {
	if f.Mapped == nil {
		return
	}
	for _, n := range j.plan.DeviceEdits() {
		host, kinds := n.RunsOn(), n.EditedDevices()
		for _, d := range n.Devices() {
			if slices.Contains(kinds, d.Kind) && !slices.Contains(f.Mapped[d.Kind+"/"+d.Name], host) {
				j.refuse(n.Key+"."+d.Kind, "the token sees no mapping %s with a device on %s, so %s could not start. Add it under Datacenter > Resource Mappings, "+
					"and give the token Mapping.Use on /mapping/%s/%[1]s", d.Name, host, n.Name, d.Kind)
			}
		}
		passed, ours := f.Guests[n.VMID].Devices, slices.Concat(n.PCI, n.USB, n.Earlier().PCI, n.Earlier().USB)
		for _, slot := range slices.Sorted(maps.Keys(passed)) {
			for _, kind := range kinds {
				if strings.Contains(slot, kind) && !slices.Contains(ours, passed[slot]) {
					j.refuse(n.Key+"."+kind, "this edit would remove %s, which was added to %s in Proxmox. Add its mapping to this list, or remove it there first", slot, n.Name)
				}
			}
		}
	}
}
