package probe

import (
	"fmt"
	"slices"
	"strings"

	"coldstart/internal/settings"
)

// SDNUse is the privilege to plug a VM into a bridge.
const SDNUse = "SDN.Use"

// MappingUse is the privilege to pass a mapped device through to a VM.
const MappingUse = "Mapping.Use"

// Need is the privileges that the program uses on one ACL path.
type Need struct {
	Path       string
	Privileges []string
	// ToRead are those of Privileges that serve here only to read a storage, which Datastore.Audit allows too.
	ToRead []string
}

// Missing returns the privileges that the token is known to lack.
func (n Need) Missing(p *Proxmox) []string {
	return slices.DeleteFunc(slices.Clone(n.Privileges), func(privilege string) bool {
		return !p.Lacks(n.Path, privilege) || slices.Contains(n.ToRead, privilege) && !p.Lacks(n.Path, "Datastore.Audit")
	})
}

// Needs lists what the stack's token must be allowed, each path once.
func Needs(s *settings.Settings) []Need {
	var needs []Need
	add := func(path string, privileges ...string) {
		i := slices.IndexFunc(needs, func(n Need) bool { return n.Path == path })
		if i < 0 {
			i, needs = len(needs), append(needs, Need{Path: path})
		}
		needs[i].Privileges = slices.Compact(slices.Sorted(slices.Values(slices.Concat(needs[i].Privileges, privileges))))
	}
	add("/", "Sys.Audit", "Sys.Modify") // to download from a URL
	// Datastore.Allocate deletes the image again.
	add(StoragePath(s.Image.Datastore), "Datastore.Allocate", "Datastore.AllocateTemplate")
	for _, n := range s.VMs() {
		for _, datastore := range Datastores(n) {
			add(StoragePath(datastore), "Datastore.AllocateSpace")
		}
		for _, card := range n.Cards() {
			add(BridgePath(card), SDNUse)
		}
		for _, d := range n.Devices() {
			add(MappingPath(d), MappingUse)
		}
		add(VMPath(n), "VM.Allocate", "VM.Audit", "VM.PowerMgmt", "VM.Config.CDROM", "VM.Config.CPU",
			"VM.Config.Disk", "VM.Config.HWType", "VM.Config.Memory", "VM.Config.Network", "VM.Config.Options")
	}
	// The plugin lists the image's storage with the first of these, and looks up a disk's format with the second.
	for i, need := range needs {
		for _, privilege := range []string{"Datastore.AllocateSpace", "Datastore.Allocate"} {
			if strings.HasPrefix(need.Path, StoragePath("")) && !slices.Contains(need.Privileges, privilege) {
				add(need.Path, privilege)
				needs[i].ToRead = append(needs[i].ToRead, privilege)
			}
		}
	}
	return needs
}

// Datastores returns the storages that hold a node's disks.
func Datastores(n settings.Node) []string {
	all := []string{n.Datastore}
	for _, d := range n.Disks {
		if !slices.Contains(all, d.Datastore) {
			all = append(all, d.Datastore)
		}
	}
	return all
}

// StoragePath is a storage's ACL path.
func StoragePath(datastore string) string { return "/storage/" + datastore }

// VMPath is the ACL path of a node's VM.
func VMPath(n settings.Node) string { return fmt.Sprint("/vms/", n.VMID) }

// BridgePath is the ACL path of a card's bridge, unless that is an SDN vnet.
func BridgePath(n settings.NIC) string {
	path := "/sdn/zones/localnetwork/" + n.Bridge
	if n.VLAN != 0 {
		return fmt.Sprint(path, "/", n.VLAN)
	}
	return path
}

// NodePath is a Proxmox host's ACL path.
func NodePath(host string) string { return "/nodes/" + host }

// MappingPath is a resource mapping's ACL path.
func MappingPath(d settings.Device) string { return "/mapping/" + d.Kind + "/" + d.Name }
