package proxmox

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"coldstart/lab/internal/machine"
)

// vm is a virtual machine. Its methods need the cluster's lock.
type vm struct {
	cluster         *Cluster
	host            *host
	id, incarnation int
	// config is in effect. pending waits for a restart, and an empty value there is a deletion.
	config, pending  map[string]string
	ha               *haResource
	boots, unplugged int
	instanceID       string
	pooled           bool
	// machine is nil for a VM that nobody logs in to. Only then does on count.
	machine *machine.Machine
	on      bool
}

// haResource is a VM's entry in the HA manager.
type haResource struct {
	delay time.Duration
	// queued acts on the latest request.
	queued *time.Timer
}

// VM is a snapshot of a virtual machine.
type VM struct {
	ID         int
	Name, Host string
	// Status is running or stopped.
	Status string
	Ties   Ties
	// Incarnation differs between any two VMs ever created, so it shows whether one was rebuilt.
	Incarnation int
	Boots       int
	// Unplugged counts the network cards that were taken out while it ran.
	Unplugged int
	// Config holds Proxmox's own options, as they are in effect. Pending holds those
	// that wait for a restart; an empty value there is a deletion.
	Config, Pending map[string]string
	// InstanceID is the one that cloud-init saw at the last start.
	InstanceID string
}

func (v *vm) snapshot() VM {
	return VM{
		ID: v.id, Name: v.config["name"], Host: v.host.name, Status: v.status(), Ties: v.cluster.ties[v.id], Incarnation: v.incarnation, Boots: v.boots,
		Config: maps.Clone(v.config), Pending: maps.Clone(v.pending), InstanceID: v.instanceID, Unplugged: v.unplugged,
	}
}

// reserve takes an id. Every host knows every id, also those on hosts that are down.
func (c *Cluster) reserve(h *host, id int) (*vm, error) {
	if other := c.vms[id]; other != nil {
		return nil, fmt.Errorf("unable to create VM %d - VM %[1]d already exists on node '%s'", id, other.host.name)
	}
	c.created++
	c.vms[id] = &vm{cluster: c, host: h, id: id, incarnation: c.created, config: map[string]string{}, pending: map[string]string{}}
	return c.vms[id], nil
}

func (v *vm) running() bool {
	if v.machine != nil {
		return v.machine.Running()
	}
	return v.on
}

func (v *vm) status() string { return either(v.running(), "running", "stopped") }

func (v *vm) number(option string, fallback int) int {
	n, _ := strconv.Atoi(v.config[option])
	return cmp.Or(n, fallback)
}

// start powers the VM on, with its pending changes.
func (v *vm) start() error {
	switch {
	case v.host.down:
		return fmt.Errorf("the host of VM %d is down", v.id)
	case v.running():
		return fmt.Errorf("VM %d already running", v.id)
	}
	if err := cmp.Or(v.checkLock(), v.applyPending()); err != nil {
		return err
	}
	cards, err := v.plugCards()
	if err != nil {
		return err
	}
	devices, err := v.plugDevices()
	if err != nil {
		return err
	}
	if err := v.runCloudInit(); err != nil {
		return err
	}
	v.boots++
	if v.on = true; v.machine == nil {
		return nil
	}
	tag, _ := strconv.Atoi(ParseProperties(v.config["net0"], "")["tag"])
	return v.machine.PowerOn(machine.Hardware{
		Cores: v.number("cores", 1) * v.number("sockets", 1), MemoryMiB: v.number("memory", 512),
		Devices: devices, Cards: cards, Unplugged: !slices.Contains(v.cluster.vlans, tag),
	})
}

// stop cuts the power.
func (v *vm) stop() error { return v.powerOff((*machine.Machine).Kill) }

// shutdown asks the guest to power off, and waits until it has.
func (v *vm) shutdown() error { return v.powerOff((*machine.Machine).Shutdown) }

func (v *vm) powerOff(how func(*machine.Machine)) error {
	if v.on = false; v.machine != nil {
		v.cluster.unlocked(func() { how(v.machine) })
	}
	return nil
}

// queue has the HA manager do something later, in place of any earlier request.
func (v *vm) queue(action func(*vm) error) {
	if v.ha.queued != nil {
		v.ha.queued.Stop()
	}
	v.ha.queued = time.AfterFunc(v.ha.delay, func() {
		defer v.cluster.lock()()
		if v.cluster.vms[v.id] == v {
			_ = action(v) // whoever asked sees only the VM's state
		}
	})
}

func (v *vm) checkLock() error {
	if lock := v.config["lock"]; lock != "" {
		return fmt.Errorf("VM is locked (%s)", lock)
	}
	return nil
}

// volumes returns the ids of the volumes that the VM owns.
func (v *vm) volumes() (ids []string) {
	for id := range v.host.volumes {
		if strings.Contains(id, fmt.Sprintf("vm-%d-", v.id)) && !strings.Contains(id, ":"+ContentImport+"/") {
			ids = append(ids, id)
		}
	}
	return ids
}

func (v *vm) destroy() error {
	for _, id := range v.volumes() {
		delete(v.host.volumes, id)
	}
	delete(v.cluster.vms, v.id)
	if v.machine == nil {
		return nil
	}
	return v.machine.Delete()
}

// attachDisks shows the machine the SCSI disks that the VM has now.
func (v *vm) attachDisks() error {
	if v.machine == nil {
		return nil
	}
	var disks []machine.Disk
	for slot, d := range drives(v.config) {
		if number, err := strconv.Atoi(strings.TrimPrefix(slot, "scsi")); err == nil && !d.IsCDROM() {
			disks = append(disks, machine.Disk{Slot: number, Serial: d.Options["serial"], GiB: d.GiB()})
		}
	}
	return v.machine.SetDisks(disks)
}

// Guests returns the machines of the VMs, in the order of their ids.
func (c *Cluster) Guests() (all []*machine.Machine) {
	defer c.lock()()
	for _, v := range c.sortedVMs() {
		if v.machine != nil {
			all = append(all, v.machine)
		}
	}
	return all
}

// Actions are what an owner can do to a VM behind Pulumi's back. Protection stops none of them.
var Actions = map[string]func(*vm) error{"start": (*vm).start, "stop": (*vm).stop, "shutdown": (*vm).shutdown, "destroy": (*vm).destroy}

// Act does one of the Actions.
func (c *Cluster) Act(id int, action string) error { return c.onVM(id, Actions[action]) }
