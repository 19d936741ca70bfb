package plan

import (
	"cmp"
	"fmt"
	"slices"

	"coldstart/components/record"
	"coldstart/internal/settings"
)

// Roles, as a machine's identity records them.
const (
	Server = "server"
	Worker = "worker"
)

// Node is a configured node.
type Node struct {
	settings.Node
	// Key is where it is in the stack file, such as servers[1].
	Key      string
	Identity record.Identity
	// Current is its machine, if it has one and keeps it. Only Make sets it.
	Current *record.Machine
	// RenewsCertificates is true if the update restarts its k3s, because its certificates are about to end.
	RenewsCertificates bool
}

// Nodes returns the servers, then the workers, as listed.
func Nodes(s *settings.Settings) []Node {
	var nodes []Node
	for i, n := range s.Nodes() {
		role, key := Server, fmt.Sprintf("servers[%d]", i)
		if i >= len(s.Servers) {
			role, key = Worker, fmt.Sprintf("workers[%d]", i-len(s.Servers))
		}
		identity := existingIdentity(n, role)
		if !n.Existing {
			identity = vmIdentity(s, n, role)
		}
		nodes = append(nodes, Node{Node: n, Key: key, Identity: identity})
	}
	return nodes
}

func vmIdentity(s *settings.Settings, n settings.Node, role string) record.Identity {
	identity := record.Identity{
		Name: n.Name, Role: role, Generation: n.Generation, Marked: true, ID: n.VMID, Host: n.Host,
		Address: n.Address, PrefixBits: s.Network.CIDR.Bits(), Gateway: s.Network.Gateway, Bridge: n.Bridge, VLAN: n.VLAN,
		User: s.SSH.User, Root: record.Disk{GiB: int(n.RootDisk), Datastore: n.Datastore}, PCI: n.PCI, USB: n.USB,
		MAC: n.MAC, MTU: n.MTU, GuestAgent: n.GuestAgent,
	}
	for _, nic := range n.NICs {
		identity.NICs = append(identity.NICs, record.NIC{Bridge: nic.Bridge, VLAN: nic.VLAN, MTU: nic.MTU, Address: nic.Address.Prefix})
	}
	for _, d := range n.Disks {
		identity.Disks = append(identity.Disks, record.Disk{Name: d.Name, GiB: int(d.Size), Datastore: d.Datastore})
	}
	return identity
}

func existingIdentity(n settings.Node, role string) record.Identity {
	identity := record.Identity{Name: n.Name, Role: role, Generation: n.Generation, Address: n.Address, Existing: true, SSHHost: n.SSH.Host, SSHPort: n.SSH.Port}
	for _, d := range n.Disks {
		identity.Disks = append(identity.Disks, record.Disk{Name: d.Name})
	}
	return identity
}

// IsServer is false of a worker.
func (n Node) IsServer() bool { return n.Identity.Role == Server }

// Earlier is what state has recorded of a kept node's VM.
func (n Node) Earlier() record.Identity {
	if n.Current == nil || n.Current.Identity == nil {
		return record.Identity{}
	}
	return *n.Current.Identity
}

// RunsOn is the Proxmox host that state has the node's VM on, or that is to get it.
func (n Node) RunsOn() string { return cmp.Or(cmp.Or(n.Current, &record.Machine{}).Host, n.Host) }

// Replacement says how to give the node a blank machine.
func (n Node) Replacement() string {
	advice := fmt.Sprintf("set %s.generation to %d and run `pulumi up`", n.Key, n.Generation+1)
	if n.Existing {
		return "make it blank (reinstall it, or run `sudo coldstart-uninstall --yes` on it), " + advice
	}
	return advice
}

// diskChanges counts the disks of a kept VM that grow, and those that it lacks.
func (n Node) diskChanges() (grown, added int) {
	if n.Current == nil || n.Current.Hardware == nil {
		return 0, 0
	}
	drives := n.Current.Hardware.Drives
	for i, want := range slices.Concat([]record.Disk{n.Identity.Root}, n.Identity.Disks) {
		if k := slices.IndexFunc(drives, func(d record.Drive) bool { return d.Interface == fmt.Sprint("scsi", i) }); k < 0 {
			added++
		} else if drives[k].GiB < want.GiB {
			grown++
		}
	}
	return grown, added
}

func (n Node) editsDisks() bool {
	grown, added := n.diskChanges()
	return grown+added > 0
}

// editsNICs reports whether the VM, new or kept, gets a further network card or has one changed.
func (n Node) editsNICs() bool {
	return len(n.NICs) > 0 && !slices.Equal(n.Identity.NICs, n.Earlier().NICs)
}

// editedDevices returns the kinds of device that the update changes in the node's VM.
func (n Node) editedDevices() (kinds []string) {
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

func (n Node) shape() record.Shape {
	if n.Existing {
		return record.Shape{}
	}
	return record.Shape{Cores: n.Cores, MemoryMiB: int(n.Memory), CPUType: n.CPUType}.WithDevices(n.Identity)
}

// reshaped reports whether the plugin will change a kept VM in a way that needs a restart.
func (n Node) reshaped() bool {
	if n.Current == nil || n.Current.Hardware == nil {
		return false
	}
	h := n.Current.Hardware
	return h.CPU.Cores != n.Cores || h.Memory.MiB != int(n.Memory) || h.CPU.Type != n.CPUType || n.editedDevices() != nil ||
		h.AgentDiffers(n.GuestAgent, n.Earlier().GuestAgent)
}
