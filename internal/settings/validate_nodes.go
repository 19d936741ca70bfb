package settings

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"coldstart/internal/yamltext"
)

const (
	// MaxNodes is the most servers and workers that a stack can have.
	MaxNodes   = 1000
	maxServers = 7
	maxDisks   = 16

	// What the system and k3s use outside any pod. A server also runs the API server and etcd.
	serverReservation Memory = 1536
	workerReservation Memory = 512
)

// oldCPUTypes lack x86-64-v2, without which Keycloak and KubeVirt do not start.
var oldCPUTypes = []string{"qemu64", "kvm64", "qemu32", "kvm32"}

func (v *validator) nodes() {
	s := v.s
	if count := len(s.Servers) + len(s.Workers); count > MaxNodes {
		v.Errorf("workers", "makes %d nodes; the limit is %d", count, MaxNodes)
		return
	}
	v.machine("nodeDefaults", s.NodeDefaults)
	taken, devices := claims{}, deviceOwners{}
	for _, list := range []struct {
		key      string
		nodes    []Node
		reserved Memory
	}{{"servers", s.Servers, serverReservation}, {"workers", s.Workers, workerReservation}} {
		for i := range list.nodes {
			key, n := fmt.Sprintf("%s[%d]", list.key, i), &list.nodes[i]
			v.node(key, n, taken)
			v.sharedDevices(key, *n, devices)
			if n.ReservedMemory >= n.Memory && n.Memory > 0 {
				v.Errorf(key+".reservedMemory", "%d MiB leaves none of the node's %d MiB for pods, and k3s would not start; lower it, or raise memory", n.ReservedMemory, n.Memory)
			}
			n.ReservedMemory = cmp.Or(n.ReservedMemory, min(list.reserved, n.Memory/4))
		}
	}
	for i, name := range s.Remove {
		if owner, listed := taken["name "+name]; listed {
			v.Errorf(yamltext.Item("remove", i), "%s is still listed as %s; take it off one of the two lists", name, owner)
		}
	}
	v.quorum()
}

// claims maps something that only one node may have to the key of the node that has it.
type claims map[string]string

func (v *validator) claim(taken claims, node, field string, value any) {
	what := fmt.Sprint(field, " ", value)
	if owner, dup := taken[what]; dup {
		v.Errorf(node+"."+field, "%v is also used by %s; give each node its own", value, owner)
		return
	}
	taken[what] = node
}

// nodeKeyPattern finds servers[0].disks in servers[0].disks[1].name.
var nodeKeyPattern = regexp.MustCompile(`^\w+\[\d+\]\.\w+`)

func (v *validator) node(key string, n *Node, taken claims) {
	network := v.s.Network
	v.claim(taken, key, "name", n.Name)
	v.claim(taken, key, "address", n.Address)
	if n.SSH.Host != "" {
		host, port := n.SSH.Address(n.Address, SSHPort)
		v.claim(taken, key, "ssh", fmt.Sprintf("%s:%d", host, port))
	}

	switch address := key + ".address"; {
	case !v.inSubnet(address, n.Address):
	case n.Address == network.VIP:
		v.Errorf("network.vip", "%s is the address of %s; the VIP must be no node's own", n.Address, key)
	case n.Address == network.Gateway:
		v.Errorf(address, "%s is the gateway's address; pick a free one", n.Address)
	case network.LoadBalancerPool.Contains(n.Address):
		v.Errorf(address, "%s is inside network.loadBalancerPool %s; move one of them", n.Address, network.LoadBalancerPool)
	}

	before := len(*v.Problems)
	v.machine(key, n.Machine)
	// A mistake that the node inherits has been reported with the defaults.
	inherited := func(p Problem) bool { return !v.Has(nodeKeyPattern.FindString(p.Key)) }
	*v.Problems = append((*v.Problems)[:before], slices.DeleteFunc((*v.Problems)[before:], inherited)...)
	if n.Existing {
		v.existing(key, n)
		return
	}
	v.vm(key, n, taken)
	if v.s.Platform.VMs.Enabled {
		n.CPUType = cmp.Or(n.CPUType, "host") // nested virtualisation
	}
	n.CPUType = cmp.Or(n.CPUType, "x86-64-v2-AES")
	for i := range n.Disks {
		n.Disks[i].Datastore = cmp.Or(n.Disks[i].Datastore, n.Datastore)
	}
}

// vmKeys mean nothing for an existing machine.
var vmKeys = []string{"vmId", "host", "cpuType", "datastore", "rootDisk", "bridge", "vlan", "usb", "mac", "mtu", "nics", "guestAgent"}

func (v *validator) vm(key string, n *Node, taken claims) {
	if !v.Has(key + ".vmId") {
		v.Reject(key+".vmId", "is missing; set it to a free Proxmox VM id, or say `existing: true` of a machine that is there already")
	}
	v.claim(taken, key, "vmId", n.VMID)
	v.nicAddresses(key, n, taken)
	if n.HostKey != "" {
		v.Errorf(key+".hostKey", "is only for an existing machine, since a VM makes its own at its first boot; remove it")
	}
}

// existing refuses the keys of a VM that the node has itself, and drops those that it inherits.
func (v *validator) existing(key string, n *Node) {
	for _, name := range vmKeys {
		if v.Has(key + "." + name) {
			v.Errorf(key+"."+name, "is for a VM that coldstart makes, and %s is an existing machine; remove one of the two keys", n.Name)
		}
	}
	n.Host, n.CPUType, n.Datastore, n.Bridge, n.VLAN, n.RootDisk = "", "", "", "", 0, 0
	n.USB, n.NICs, n.MTU, n.GuestAgent = nil, nil, 0, false
	for i := range n.Disks {
		n.Disks[i].Datastore = ""
	}
	if n.HostKey != "" && (!hostKey(&n.HostKey) || !strings.HasPrefix(n.HostKey, ssh.KeyAlgoED25519+" ")) {
		v.Errorf(key+".hostKey", "is not an Ed25519 public key; set it to the line in /etc/ssh/ssh_host_ed25519_key.pub on %s", n.Name)
	}
}

func (v *validator) machine(key string, m Machine) {
	if m.Memory < 1024 {
		v.Errorf(key+".memory", "%d MiB is too little for k3s; give at least 1GB (a bare number is MiB)", m.Memory)
	}
	if m.RootDisk < 10 {
		v.Errorf(key+".rootDisk", "%d GiB is too little for the system and its images; give at least 10GB", m.RootDisk)
	}
	if slices.Contains(oldCPUTypes, m.CPUType) {
		v.Errorf(key+".cpuType", "%s is too old for the platform's images; use host or x86-64-v2-AES", m.CPUType)
	} else if m.CPUType != "" && v.s.Platform.VMs.Enabled && m.CPUType != "host" && m.CPUType != "max" {
		v.Warnf(key+".cpuType", "%s hides nested virtualisation, so KubeVirt cannot run VMs here; use host", m.CPUType)
	}
	v.disks(key+".disks", m.Disks)
	v.mappings(key, m)
	v.nics(key, m)
}

func (v *validator) disks(key string, disks []Disk) {
	if len(disks) > maxDisks {
		v.Errorf(key, "has %d disks; the limit is %d", len(disks), maxDisks)
		return
	}
	for i, d := range disks {
		if slices.ContainsFunc(disks[:i], func(other Disk) bool { return other.Name == d.Name }) {
			v.Errorf(yamltext.Item(key, i)+".name", "%s names two disks; give each its own", quote(d.Name))
		}
	}
}

func (v *validator) quorum() {
	servers := v.s.Servers
	switch count := len(servers); {
	case count%2 == 0 || count > maxServers:
		v.Errorf("servers", "has %d entries; etcd needs an odd number to keep a majority, so use 1, 3, 5 or 7", count)
	case count == 1:
		v.Warnf("servers", "has one entry, so the cluster stops when it does; use three for high availability")
	default:
		perHost := map[string]int{}
		for _, server := range servers {
			perHost[server.Host]++
		}
		for host, n := range perHost { // at most one host has a majority
			// With two hosts, one of them always has it.
			if host != "" && (n == count || n > count/2 && v.s.proxmoxHosts() > 2) {
				v.Warnf("servers", "%d of %d run on Proxmox host %s, so the cluster stops when that host does; set `host` on each server to spread them, "+
					"or add {rule: settings, object: servers} to check.ignore",
					n, count, yamltext.Join("", host))
			}
		}
	}
}

func (s *Settings) proxmoxHosts() int {
	hosts := map[string]bool{}
	for _, n := range s.Nodes() {
		hosts[n.Host] = true
	}
	return len(hosts)
}
