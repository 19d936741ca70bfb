package settings

import (
	"net/netip"
	"slices"
	"strings"
)

// Node is one machine. Whatever it leaves out of Machine comes from nodeDefaults.
type Node struct {
	Name       string     `key:"name" required:"true" format:"node" doc:"Host name, VM name and Kubernetes node name."`
	Address    netip.Addr `key:"address" required:"true" doc:"Static address inside network.cidr."`
	VMID       int        `key:"vmId" range:"100-999999999" doc:"Proxmox VM id. Every node but an existing machine needs one."`
	Generation int        `key:"generation" default:"1" range:"1-1000000" doc:"Raise it to replace the node with a blank VM, or after you have reinstalled an existing machine."`
	MAC        string     `key:"mac" doc:"The MAC address of the VM's first network card. Proxmox picks one if this is unset. A change restarts the node."`
	HostKey    string     `key:"hostKey" doc:"An existing machine's public host key, as ssh-keyscan -t ed25519 prints it. Without it, the first one seen is trusted."`
	SSH        Forward    `key:"ssh"`
	Machine
}

// Machine is the part of a node that nodeDefaults can supply.
type Machine struct {
	Existing  bool              `key:"existing" doc:"The machine is there already, and is never created, deleted or formatted. Its cores, memory and disk sizes then only describe it."`
	Host      string            `key:"host" default:"pve" format:"proxmoxNode" doc:"The Proxmox node that runs the VM."`
	Cores     int               `key:"cores" default:"4" range:"1-512" doc:"Virtual CPU cores."`
	Memory    Memory            `key:"memory" default:"8GB" doc:"Memory. A bare number is MiB."`
	CPUType   string            `key:"cpuType" format:"cpuType" doc:"Proxmox CPU model. Defaults to host with platform.vms on, else x86-64-v2-AES."`
	Datastore string            `key:"datastore" default:"local-lvm" format:"storage" doc:"Proxmox storage for the VM's disks."`
	RootDisk  DiskSize          `key:"rootDisk" default:"40GB" doc:"System disk, which holds etcd and images. A bare number is GiB. It can grow, not shrink."`
	Disks     []Disk            `key:"disks" default:"[{name: data, size: 100GB}]" doc:"Disks for Longhorn. Add new ones at the end; [] makes a node that stores no volumes."`
	Bridge    string            `key:"bridge" default:"vmbr0" format:"link" doc:"Proxmox bridge."`
	VLAN      int               `key:"vlan" range:"0-4094" doc:"VLAN tag; 0 is untagged."`
	PCI       []string          `key:"pci" doc:"Proxmox PCI resource mappings to pass through, such as a GPU. A change restarts the node."`
	USB       []string          `key:"usb" doc:"Proxmox USB resource mappings to pass through, four at most. A change drains the node."`
	Labels    map[string]string `key:"labels" keys:"labelName" format:"labelText" doc:"Kubernetes node labels. A node's own are merged over the defaults."`
	Taints    []string          `key:"taints" format:"taint" doc:"Kubernetes node taints, as key=value:Effect."`
	Protect   bool              `key:"protect" doc:"Proxmox refuses to delete the VM, and up refuses to replace or remove the node. init writes true."`

	MTU        int   `key:"mtu" doc:"The MTU of the first network card, at most its bridge's. A change restarts the node."`
	NICs       []NIC `key:"nics" doc:"Further network cards, seven at most. The cluster's own traffic stays on the first. A change restarts the node."`
	GuestAgent bool  `key:"guestAgent" doc:"Install the QEMU guest agent, and let Proxmox use it. A change restarts the node."`

	ReservedMemory Memory `key:"reservedMemory" doc:"Memory that pods may not have, for the system, k3s and etcd. Defaults to 1.5GB on a server and 512MB on a worker, or a quarter of memory if that is less."`
}

// Disk classes, which are also Longhorn disk tags.
const (
	DiskFast = "fast"
	DiskBulk = "bulk"
)

// Disk is a data disk.
type Disk struct {
	Name      string   `key:"name" required:"true" format:"disk" doc:"Names the disk and its mount point."`
	Size      DiskSize `key:"size" required:"true" doc:"It can grow, not shrink."`
	Class     string   `key:"class" default:"fast" enum:"fast,bulk" doc:"fast or bulk. In a stack with no bulk disk, fast disks serve both."`
	Datastore string   `key:"datastore" format:"storage" doc:"Defaults to the node's datastore."`
}

// Nodes returns the servers, then the workers.
func (s *Settings) Nodes() []Node {
	return slices.Concat(s.Servers, s.Workers)
}

// VMs returns the nodes that are made in Proxmox.
func (s *Settings) VMs() []Node {
	return slices.DeleteFunc(s.Nodes(), func(n Node) bool { return n.Existing })
}

// Taint is one of a node's taints, without its value.
type Taint struct{ Key, Effect string }

func (t Taint) String() string { return t.Key + ":" + t.Effect }

// HardTaints returns the taints that keep a pod off the node unless it tolerates them.
func (m Machine) HardTaints() (taints []Taint) {
	for _, text := range m.Taints {
		pair, effect, _ := strings.Cut(text, ":")
		if key, _, _ := strings.Cut(pair, "="); effect != "PreferNoSchedule" {
			taints = append(taints, Taint{key, effect})
		}
	}
	return taints
}

// UntaintedNodes returns the nodes that any pod may run on.
func (s *Settings) UntaintedNodes() []Node {
	return slices.DeleteFunc(s.Nodes(), func(n Node) bool { return len(n.HardTaints()) > 0 })
}

// FailoverReplicas is two where two nodes can each take a replica, and otherwise one.
func (s *Settings) FailoverReplicas() int { return min(2, max(1, len(s.UntaintedNodes()))) }
