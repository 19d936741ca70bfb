package proxmox

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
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
	boots, unplugged int
	instanceID       string
	pooled           bool
	// The HA manager, if it has the VM, acts on the latest request after haDelay.
	haDelay    *time.Duration
	haRequests int
	// machine is nil for a VM that nobody logs in to. Only then does on count.
	machine *machine.Machine
	on      bool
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
	if err := v.applyPending(); err != nil {
		return err
	}
	cards, badCard := v.plugCards()
	devices, badDevice := v.plugDevices()
	if err := cmp.Or(badCard, badDevice); err != nil {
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
		defer v.cluster.unlock()()
		how(v.machine)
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

var userPattern = regexp.MustCompile(`^[a-z_][a-z0-9_-]*$`)

// sshKeys decodes the sshkeys option, which is URL-encoded inside the form's own encoding.
func sshKeys(option string) []string {
	text, _ := url.PathUnescape(option)
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
}

// machineConfig is what the cloud image would make of the VM. Proxmox would run a
// VM that fails here, and nobody could log in to it.
func (v *vm) machineConfig() (machine.Config, error) {
	ip := ParseProperties(v.config["ipconfig0"], "")
	address, badAddress := netip.ParsePrefix(ip["ip"])
	gateway, badGateway := netip.ParseAddr(ip["gw"])
	config := machine.Config{
		Name: v.config["name"], User: v.config["ciuser"], Keys: sshKeys(v.config["sshkeys"]),
		Address: address, Gateway: gateway, Listen: netip.AddrPortFrom(netip.IPv4Unspecified(), 22),
	}
	var problems []error
	require := func(ok bool, problem string) {
		if !ok {
			problems = append(problems, errors.New("the lab cannot boot this VM: "+problem))
		}
	}
	require(slices.Contains(BootOrder(v.config["boot"]), "scsi0"), "scsi0 is not in its boot order")
	require(v.config["serial0"] != "", "it has no serial device, so the cloud image would panic when its disk grows")
	require(v.config["net0"] != "", "it has no network device")
	require(slices.ContainsFunc(slices.Collect(maps.Values(drives(v.config))), Drive.IsCloudInit), "it has no cloud-init drive")
	require(badAddress == nil && badGateway == nil, "cloud-init has no static address and gateway, and the lab has no DHCP")
	require(userPattern.MatchString(config.User) && len(config.Keys) > 0, "cloud-init has no valid user with a key")
	return config, errors.Join(problems...)
}

// install gives a new VM its machine.
func (v *vm) install(imported bool) error {
	config, err := v.machineConfig()
	if !imported {
		err = errors.Join(errors.New("the lab cannot boot this VM: scsi0 was not imported from an image"), err)
	}
	if err != nil || v.cluster.lan == nil {
		return err
	}
	if v.machine, err = machine.New(v.cluster.lan, v.cluster.logs, config); err != nil {
		v.machine = nil
		return err
	}
	return v.attachDisks()
}

// runCloudInit follows Proxmox, which writes the cloud-init drive afresh at each
// start, with a hash of its user and network data as the instance id. A guest
// that sees a new id goes through its first boot again.
func (v *vm) runCloudInit() error {
	c := v.config
	data := []string{c["name"], c["searchdomain"], c["nameserver"], c["ciuser"], c["cipassword"], c["ciupgrade"], strings.Join(sshKeys(c["sshkeys"]), "\n")}
	for slot := range maxCards { // cloud-init is not told of a card without an ipconfig
		if card, ip := c[fmt.Sprint("net", slot)], c[fmt.Sprint("ipconfig", slot)]; card != "" && ip != "" {
			data = append(data, macPattern.FindString(card), ParseProperties(ip, "").String())
		}
	}
	last := v.instanceID
	v.instanceID = fmt.Sprintf("%.20x", sha256.Sum256(fmt.Appendf(nil, "%q", data)))
	if v.machine == nil || last == "" || last == v.instanceID {
		return nil
	}
	config, err := v.machineConfig()
	if err == nil && config.Address.Addr() != v.machine.Address() {
		err = errors.New("the lab cannot give an existing VM another address")
	}
	if err != nil {
		return err
	}
	return v.machine.RepeatFirstBoot(config.Keys)
}
