// Package proxmox stands in for a Proxmox VE cluster at its HTTP API, so that the
// real proxmoxve plugin runs against it. Parameters, privileges, tasks and errors
// follow qemu-server 9.2, pve-storage 9.1 and pve-manager 9.2. The exported
// methods are what an owner, or bad luck, can do to a cluster.
package proxmox

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"coldstart/lab/internal/network"
)

// Cluster is the Proxmox hosts with their VMs and storages.
type Cluster struct {
	lan         *network.Network
	logs, token string

	// mu guards everything below, and every vm.
	mu      sync.Mutex
	version string
	hosts   []*host
	bridges []string
	// vlans are the tags on which a VM's first card reaches the nodes' subnet.
	vlans    []int
	outage   Outage
	ties     map[int]Ties
	storages map[string]*storage
	// mappings lists the hosts that have a device for each.
	mappings map[mapping][]string
	vms      map[int]*vm
	created  int
	tasks    map[string]*task
	// held are the token's privileges. They hold on every path, unless acl says where.
	held     []string
	acl      map[string][]string
	pool     string
	withheld []string
	calls    []*Call
}

type host struct {
	name string
	// A host that is down is still a member of the cluster. One that is lost is not.
	down, lost bool
	// volumes maps a volume id to its size in bytes. No storage is shared.
	volumes map[string]int64
}

// NewCluster returns a cluster with no hosts, whose token holds the privileges of
// role. Its log and the VMs' journals go under logs. Without a network, VMs have no machines.
func NewCluster(lan *network.Network, logs, token string, role ...string) *Cluster {
	c := &Cluster{
		lan: lan, logs: logs, token: token, version: "9.0.0", bridges: []string{"vmbr0"}, vlans: []int{0}, ties: map[int]Ties{},
		vms: map[int]*vm{}, tasks: map[string]*task{}, mappings: map[mapping][]string{},
		// A fresh installation, with Import switched on.
		storages: map[string]*storage{
			"local":     {directory: true, content: []string{"backup", ContentImport, "iso", "vztmpl"}},
			"local-lvm": {content: []string{ContentImages, "rootdir"}},
		},
	}
	c.Grant(role...)
	return c
}

// lock is for: defer c.lock()().
func (c *Cluster) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

// unlock is for slow work in a caller that holds the lock: defer c.unlock()().
func (c *Cluster) unlock() (lock func()) {
	c.mu.Unlock()
	return c.mu.Lock
}

// SetVersion sets the version of Proxmox VE, such as 8.3.5.
func (c *Cluster) SetVersion(version string) {
	defer c.lock()()
	c.version = version
}

// AddHost makes a host exist, unless it was lost.
func (c *Cluster) AddHost(name string) {
	defer c.lock()()
	c.addHost(name)
}

func (c *Cluster) addHost(name string) *host {
	if i := slices.IndexFunc(c.hosts, func(h *host) bool { return h.name == name }); i >= 0 {
		return c.hosts[i]
	}
	h := &host{name: name, volumes: map[string]int64{}}
	c.hosts = append(c.hosts, h)
	return h
}

func (c *Cluster) host(name string) (*host, error) {
	if i := slices.IndexFunc(c.hosts, func(h *host) bool { return h.name == name && !h.lost }); i >= 0 {
		return c.hosts[i], nil
	}
	return nil, fmt.Errorf("hostname lookup '%s' failed - failed to get address info for: %[1]s: Name or service not known", name)
}

// AddBridge makes a bridge exist on every host.
func (c *Cluster) AddBridge(name string) {
	defer c.lock()()
	if !slices.Contains(c.bridges, name) {
		c.bridges = append(c.bridges, name)
	}
}

// AddVLAN makes a tag lead to the nodes' subnet. A VM whose first card has an unknown tag starts, and nobody reaches it.
func (c *Cluster) AddVLAN(tag int) {
	defer c.lock()()
	c.vlans = append(c.vlans, tag)
}

// onHost changes a host, and then calls do for each of its VMs.
func (c *Cluster) onHost(name string, change func(*host), do func(*vm) error) error {
	defer c.lock()()
	h, err := c.host(name)
	if err != nil {
		return err
	}
	change(h)
	for _, v := range c.sortedVMs() {
		if v.host == h {
			err = errors.Join(err, do(v))
		}
	}
	return err
}

// HostDown cuts a host's power. It stays in the cluster, and its VMs keep their ids.
func (c *Cluster) HostDown(name string) error {
	return c.onHost(name, func(h *host) { h.down = true }, (*vm).stop)
}

// HostUp brings a host back, and starts the VMs that start with it.
func (c *Cluster) HostUp(name string) error {
	return c.onHost(name, func(h *host) { h.down = false }, func(v *vm) error {
		if v.config["onboot"] != "1" || v.running() {
			return nil
		}
		return v.start()
	})
}

// LoseHost takes a host and its VMs out of the cluster for good, as its owner does with a dead one.
func (c *Cluster) LoseHost(name string) error {
	return c.onHost(name, func(h *host) { h.lost = true }, (*vm).destroy)
}

func (c *Cluster) sortedVMs() []*vm {
	return slices.SortedFunc(maps.Values(c.vms), func(a, b *vm) int { return a.id - b.id })
}

// AddForeignVM makes somebody else's VM: stopped, with one disk and no machine.
func (c *Cluster) AddForeignVM(hostName string, id int, name string) error {
	defer c.lock()()
	v, err := c.reserve(c.addHost(hostName), id)
	if err != nil {
		return err
	}
	return v.configure(map[string]string{"name": name, "memory": "2048", "scsi0": "local-lvm:8"}, nil)
}

// VMs returns a snapshot of each VM, in the order of their ids.
func (c *Cluster) VMs() (all []VM) {
	defer c.lock()()
	for _, v := range c.sortedVMs() {
		all = append(all, v.snapshot())
	}
	return all
}

func (c *Cluster) onVM(id int, do func(*vm) error) error {
	defer c.lock()()
	if v := c.vms[id]; v != nil {
		return do(v)
	}
	return fmt.Errorf("there is no VM %d", id)
}

// Migrate moves a VM and its disks to another host, without stopping it.
func (c *Cluster) Migrate(id int, hostName string) error {
	return c.onVM(id, func(v *vm) error {
		target, err := c.host(hostName)
		if err != nil {
			return fmt.Errorf("there is no host %s", hostName)
		}
		if target == v.host || target.down || v.host.down {
			return fmt.Errorf("can't migrate VM %d from %s to %s: it takes two hosts that are up", id, v.host.name, hostName)
		}
		for _, d := range drives(v.config) {
			if d.File == physicalDrive {
				return errors.New("can't migrate local cdrom drive")
			}
		}
		for _, volume := range v.volumes() {
			target.volumes[volume] = v.host.volumes[volume]
			delete(v.host.volumes, volume)
		}
		v.host = target
		return nil
	})
}

// ManageWithHA puts a VM under the HA manager, which acts on a request to start or stop it after a delay.
func (c *Cluster) ManageWithHA(id int, delay time.Duration) error { return c.setHA(id, &delay) }

// ReleaseFromHA undoes ManageWithHA.
func (c *Cluster) ReleaseFromHA(id int) error { return c.setHA(id, nil) }

func (c *Cluster) setHA(id int, delay *time.Duration) error {
	return c.onVM(id, func(v *vm) error {
		v.haDelay = delay
		return nil
	})
}

// Configure changes a VM by hand, as root. The option delete lists those to remove.
func (c *Cluster) Configure(id int, options map[string]string) error {
	set := maps.Clone(options)
	delete(set, "delete")
	for option, value := range set {
		if err := checkOption(option, value); err != nil {
			return fmt.Errorf("%s=%s: %w", option, value, err)
		}
	}
	return c.onVM(id, func(v *vm) error { return v.configure(set, SplitList(options["delete"])) })
}

// Ties are what an owner has attached to a VM's id, outside its configuration. They outlive
// the VM, unless the call that deletes it asks otherwise.
type Ties struct {
	BackupJob, ReplicationJob bool
	// UnreferencedDisk is a volume that carries the id in its name.
	UnreferencedDisk bool
}

// SetTies replaces the ties of an id.
func (c *Cluster) SetTies(id int, ties Ties) {
	defer c.lock()()
	c.ties[id] = ties
}
