//go:build linux

package proxmox

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/network"
)

// Cluster is the Proxmox hosts with their VMs and images.
type Cluster struct {
	lan  *network.Network
	logs string

	mu     sync.Mutex
	token  string
	hosts  []string
	lost   []string
	guests map[int]*Guest
	// files maps a host and a volume id to the file's size.
	files map[[2]string]int64
	tasks map[string]*task
	// withheld are the privileges that the token is said to lack.
	withheld []string
}

// Guest is a VM.
type Guest struct {
	*machine.Machine
	mu sync.Mutex
	// wanted is the stored configuration, and booted the one in effect.
	wanted, booted VM
}

// NewCluster returns a cluster with no VMs. Their journals go under logs.
func NewCluster(lan *network.Network, logs, token string) *Cluster {
	return &Cluster{lan: lan, logs: logs, token: token, guests: map[int]*Guest{}, files: map[[2]string]int64{}, tasks: map[string]*task{}}
}

// AddHost makes a Proxmox node exist.
func (c *Cluster) AddHost(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.hosts, name) && !slices.Contains(c.lost, name) {
		c.hosts = append(c.hosts, name)
	}
}

// Guests returns the VMs in the order of their ids.
func (c *Cluster) Guests() []*Guest {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []*Guest
	for _, g := range c.guests {
		all = append(all, g)
	}
	slices.SortFunc(all, func(a, b *Guest) int { return a.Config().VMID - b.Config().VMID })
	return all
}

func (c *Cluster) guest(host string, id int) (*Guest, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if g := c.guests[id]; g != nil && g.Config().NodeName == host {
		return g, nil
	}
	return nil, fmt.Errorf("Configuration file 'nodes/%s/qemu-server/%d.conf' %s", host, id, missing) //nolint:staticcheck // Proxmox's words
}

// missing ends the message about a VM or a file that is not there.
const missing = "does not exist"

func (c *Cluster) create(vm VM) error {
	if err := vm.validate(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if other := c.guests[vm.VMID]; other != nil {
		return fmt.Errorf("unable to create VM %d - VM %[1]d already exists on node '%s'", vm.VMID, other.Config().NodeName)
	}
	if _, ok := c.files[[2]string{vm.NodeName, vm.image()}]; !ok {
		return fmt.Errorf("unable to create VM %d - volume '%s' is not on node '%s'", vm.VMID, vm.image(), vm.NodeName)
	}
	ip, account := vm.Initialization.IPConfigs[0].IPv4, vm.Initialization.UserAccount
	m, err := machine.New(c.lan, c.logs, machine.Config{
		Name: vm.Name, User: account.Username, Keys: account.Keys,
		Address: ip.Address, Gateway: ip.Gateway, Listen: netip.AddrPortFrom(netip.IPv4Unspecified(), 22),
	})
	if err != nil {
		return err
	}
	g := &Guest{Machine: m}
	c.guests[vm.VMID] = g
	if err := g.configure(vm); err != nil || !enabled(vm.Started) {
		return err
	}
	return g.Start()
}

// Remove erases a VM behind Pulumi's back, as the loss of its host would.
func (c *Cluster) Remove(g *Guest) error {
	c.mu.Lock()
	delete(c.guests, g.Config().VMID)
	c.mu.Unlock()
	return g.Delete()
}

func (c *Cluster) destroy(g *Guest) error {
	switch vm := g.Config(); {
	case vm.Protection:
		return fmt.Errorf("can't remove VM %d - protection mode enabled", vm.VMID)
	case g.Running():
		return fmt.Errorf("VM %d is running - destroy failed", vm.VMID)
	}
	return c.Remove(g)
}

// Config returns the VM's stored configuration.
func (g *Guest) Config() VM {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.wanted
}

// Start powers the VM on, with its pending changes.
func (g *Guest) Start() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.Running() {
		return fmt.Errorf("VM %d already running", g.wanted.VMID)
	}
	g.booted = g.wanted
	return g.PowerOn(machine.Hardware{
		Cores: cmp.Or(g.booted.CPU.Cores, 1), MemoryMiB: cmp.Or(g.booted.Memory.Dedicated, 512),
	})
}

func (g *Guest) pending() []Setting {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.Running() {
		return pending(g.wanted, g.wanted)
	}
	return pending(g.booted, g.wanted)
}

func (g *Guest) configure(vm VM) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.wanted.validateChange(vm); err != nil {
		return err
	}
	if ips := g.wanted.Initialization.IPConfigs; len(ips) > 0 && ips[0] != vm.Initialization.IPConfigs[0] {
		return errors.New("the lab cannot give an existing VM another address")
	}
	g.wanted = vm
	var disks []machine.Disk
	for _, disk := range vm.Disks {
		disks = append(disks, machine.Disk{Slot: disk.slot(), Serial: disk.Serial, GiB: disk.Size})
	}
	return g.SetDisks(disks)
}

// Status is the word that Proxmox uses for the VM's power state.
func (g *Guest) Status() string {
	if g.Running() {
		return "running"
	}
	return "stopped"
}
