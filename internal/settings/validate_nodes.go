package settings

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/yamltext"
)

const (
	maxNodes   = 1000
	maxServers = 7
	maxDisks   = 16

	// What the system and k3s use outside any pod. A server also runs the API server and etcd.
	serverReservation Memory = 1536
	workerReservation Memory = 512
)

const (
	labelName = `([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?`
	labelText = `([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?`
)

var (
	nodeNamePattern  = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,52}[a-z0-9])?$`)
	diskNamePattern  = regexp.MustCompile(`^[a-z][a-z0-9]{0,11}$`) // it is also the file system's label
	nodeLabelPattern = regexp.MustCompile(`^` + labelName + `$`)
	labelTextPattern = regexp.MustCompile(`^` + labelText + `$`)
	nodeTaintPattern = regexp.MustCompile(`^` + labelName + `(=` + labelText + `)?:(NoSchedule|PreferNoSchedule|NoExecute)$`)
	// These models lack x86-64-v2, without which Keycloak and KubeVirt do not start.
	oldCPUTypes = []string{"qemu64", "kvm64", "qemu32", "kvm32"}
)

func (v *validator) nodes() {
	s := v.s
	if count := len(s.Servers) + len(s.Workers); count > maxNodes {
		v.errorf("workers", "makes %d nodes; the limit is %d", count, maxNodes)
		return
	}
	v.machine("nodeDefaults", s.NodeDefaults, nil)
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
				v.errorf(key+".reservedMemory", "%d MiB leaves none of the node's %d MiB for pods, and k3s would not start; lower it, or raise memory", n.ReservedMemory, n.Memory)
			}
			n.ReservedMemory = cmp.Or(n.ReservedMemory, min(list.reserved, n.Memory/4))
		}
	}
	for i, name := range s.Remove {
		key := fmt.Sprintf("remove[%d]", i)
		if owner, listed := taken["name "+name]; listed {
			v.errorf(key, "%s is still listed as %s; take it off one of the two lists", name, owner)
		} else {
			v.match(key, name, nodeNamePattern, "a node's name")
		}
	}
	v.quorum()
}

// claims maps something that only one node may have to the key of the node that has it.
type claims map[string]string

func (v *validator) claim(taken claims, node, field string, value any) {
	what := fmt.Sprint(field, " ", value)
	if owner, dup := taken[what]; dup {
		v.errorf(node+"."+field, "%v is also used by %s; give each node its own", value, owner)
		return
	}
	taken[what] = node
}

func (v *validator) node(key string, n *Node, taken claims) {
	network := v.s.Network
	v.match(key+".name", n.Name, nodeNamePattern, "up to 54 lower-case letters, digits and dashes, starting with a letter")
	v.between(key+".generation", n.Generation, 1, 1_000_000)
	v.claim(taken, key, "name", n.Name)
	v.claim(taken, key, "address", n.Address)
	v.forward(key+".ssh", n.SSH)
	if n.SSH.Host != "" {
		host, port := n.SSH.Address(n.Address, SSHPort)
		v.claim(taken, key, "ssh", fmt.Sprintf("%s:%d", host, port))
	}

	switch address := key + ".address"; {
	case !v.inSubnet(address, n.Address):
	case n.Address == network.VIP:
		v.errorf("network.vip", "%s is the address of %s; the VIP must be no node's own", n.Address, key)
	case n.Address == network.Gateway:
		v.errorf(address, "%s is the gateway's address; pick a free one", n.Address)
	case network.LoadBalancerPool.Contains(n.Address):
		v.errorf(address, "%s is inside network.loadBalancerPool %s; move one of them", n.Address, network.LoadBalancerPool)
	}

	v.machine(key, n.Machine, &v.s.NodeDefaults)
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

// machine checks what m does not inherit, so that a mistake in the defaults is reported once.
func (v *validator) machine(key string, m Machine, inherited *Machine) {
	own := validator{report: &report{v.Report}, s: v.s}
	own.Problems = new(Problems)
	own.machineRules(key, m)
	for _, p := range *own.Problems {
		if inherited == nil || !inherits(m, *inherited, strings.TrimPrefix(p.Key, key+".")) {
			*v.Problems = append(*v.Problems, p)
		}
	}
}

func inherits(m, defaults Machine, key string) bool {
	name, _, _ := strings.Cut(strings.ReplaceAll(key, "[", "."), ".")
	return slices.ContainsFunc(yamltext.Fields(reflect.TypeFor[Machine]()), func(f reflect.StructField) bool {
		return f.Tag.Get("key") == name &&
			reflect.DeepEqual(reflect.ValueOf(m).FieldByIndex(f.Index).Interface(), reflect.ValueOf(defaults).FieldByIndex(f.Index).Interface())
	})
}

func (v *validator) machineRules(key string, m Machine) {
	v.match(key+".host", m.Host, identifierPattern, "a Proxmox node's name")
	v.match(key+".datastore", m.Datastore, identifierPattern, "a Proxmox storage's name")
	v.match(key+".bridge", m.Bridge, linkNamePattern, "a bridge's name, such as vmbr0")
	v.between(key+".cores", m.Cores, 1, 512)
	v.between(key+".vlan", m.VLAN, 0, 4094)
	if m.Memory < 1024 {
		v.errorf(key+".memory", "%d MiB is too little for k3s; give at least 1GB (a bare number is MiB)", m.Memory)
	}
	if m.RootDisk < 10 {
		v.errorf(key+".rootDisk", "%d GiB is too little for the system and its images; give at least 10GB", m.RootDisk)
	}
	if slices.Contains(oldCPUTypes, m.CPUType) {
		v.errorf(key+".cpuType", "%s is too old for the platform's images; use host or x86-64-v2-AES", m.CPUType)
	} else if m.CPUType != "" && v.match(key+".cpuType", m.CPUType, identifierPattern, "a Proxmox CPU model") &&
		v.s.Platform.VMs.Enabled && m.CPUType != "host" && m.CPUType != "max" {
		v.warnf(key+".cpuType", "%s hides nested virtualisation, so KubeVirt cannot run VMs here; use host", m.CPUType)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Labels)) {
		if v.match(key+".labels", name, nodeLabelPattern, "a Kubernetes label's name") {
			v.match(key+".labels."+name, m.Labels[name], labelTextPattern, "up to 63 letters, digits, dashes, dots and underscores")
		}
	}
	for i, taint := range m.Taints {
		v.match(fmt.Sprintf("%s.taints[%d]", key, i), taint, nodeTaintPattern, "key=value:Effect, with NoSchedule, PreferNoSchedule or NoExecute")
	}
	v.disks(key+".disks", m.Disks)
	v.mappings(key, m)
	v.cards(key, m)
}

func (v *validator) disks(key string, disks []Disk) {
	if len(disks) > maxDisks {
		v.errorf(key, "has %d disks; the limit is %d", len(disks), maxDisks)
		return
	}
	for i, d := range disks {
		disk := fmt.Sprintf("%s[%d]", key, i)
		v.match(disk+".name", d.Name, diskNamePattern, "up to 12 lower-case letters and digits")
		if slices.ContainsFunc(disks[:i], func(other Disk) bool { return other.Name == d.Name }) {
			v.errorf(disk+".name", "%s names two disks; give each its own", quote(d.Name))
		}
		if d.Class != DiskFast && d.Class != DiskBulk {
			v.errorf(disk+".class", "%s is not a class; use %s or %s", quote(d.Class), DiskFast, DiskBulk)
		}
		if d.Datastore != "" {
			v.match(disk+".datastore", d.Datastore, identifierPattern, "a Proxmox storage's name")
		}
	}
}

func (v *validator) quorum() {
	servers := v.s.Servers
	switch count := len(servers); {
	case count%2 == 0 || count > maxServers:
		v.errorf("servers", "has %d entries; etcd needs an odd number to keep a majority, so use 1, 3, 5 or 7", count)
	case count == 1:
		v.warnf("servers", "has one entry, so the cluster stops when it does; use three for high availability")
	default:
		perHost := map[string]int{}
		for _, server := range servers {
			perHost[server.Host]++
		}
		for host, n := range perHost { // at most one host has a majority
			// With two hosts, one of them always has it.
			if host != "" && (n == count || n > count/2 && v.s.proxmoxHosts() > 2) {
				v.warnf("servers", "%d of %d run on Proxmox host %s, so the cluster stops when that host does; set `host` on each server to spread them, "+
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
