package record

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Identity is what a VM cannot change and keep its disks and its place on the
// network. It is kept in state, so that a later edit can be judged against it.
type Identity struct {
	Name string `json:"name"`
	Role string `json:"role"`
	// Generation replaces the VM with a blank one when it changes.
	Generation int `json:"generation"`
	// Incarnation tells this VM from an earlier one of the same name and generation.
	// It is empty in a VM that is older than the field.
	Incarnation string `json:"incarnation,omitempty"`
	// Marked says that the VM's description and its replacement trigger hold the incarnation. An earlier VM's trigger is its generation.
	Marked     bool       `json:"marked,omitempty"`
	ID         int        `json:"vmId"`
	Host       string     `json:"host"`
	Address    netip.Addr `json:"address"`
	PrefixBits int        `json:"prefixBits"`
	Gateway    netip.Addr `json:"gateway"`
	Bridge     string     `json:"bridge"`
	VLAN       int        `json:"vlan"`
	User       string     `json:"user"`
	Root       Disk       `json:"root"`
	Disks      []Disk     `json:"disks"`
	// PCI and USB are resource mappings. They can change, and are here to tell them from those that the owner added by hand.
	PCI []string `json:"pci,omitempty"`
	USB []string `json:"usb,omitempty"`
	// These can change too. MAC and MTU are the first card's, and their zero values leave it as it is.
	MAC        string `json:"mac,omitempty"`
	MTU        int    `json:"mtu,omitempty"`
	NICs       []NIC  `json:"nics,omitempty"`
	GuestAgent bool   `json:"guestAgent,omitempty"`

	// Existing marks a machine that the stack did not make. It has none of a VM's fields, and its disks have only names.
	Existing bool `json:"existing,omitempty"`
	// SSHHost and SSHPort are its port forward, if any, which is still needed once the stack file no longer lists it.
	SSHHost string `json:"sshHost,omitempty"`
	SSHPort int    `json:"sshPort,omitempty"`
}

// Equal reports whether both describe a machine alike.
func (id Identity) Equal(other Identity) bool { return reflect.DeepEqual(id, other) }

// Serials returns the serial numbers of the data disks, in order.
func (id Identity) Serials() (serials []string) {
	for _, disk := range id.Disks {
		serials = append(serials, disk.Name)
	}
	return serials
}

const (
	description = "Managed by Pulumi. Change its cores, memory and disks in the stack file, not here."
	markPrefix  = " Incarnation: "
)

// Description is the VM's note in Proxmox. State has it from the moment that the VM is made, before any record.
func (id Identity) Description() string {
	if id.Marked {
		return description + markPrefix + id.Incarnation
	}
	return description
}

var mark = regexp.MustCompile(markPrefix + `(\w+)`)

// IncarnationIn returns the incarnation in a VM's description, or "".
func IncarnationIn(description string) string {
	return append(mark.FindStringSubmatch(description), "", "")[1]
}

// Disk is a virtual disk. A data disk's name is also its serial number.
type Disk struct {
	Name      string `json:"name,omitempty"`
	GiB       int    `json:"gib"`
	Datastore string `json:"datastore"`
}

// Hardware is a VM as the plugin last wrote or read it.
type Hardware struct {
	CPU struct {
		Type  string `json:"type"`
		Cores int    `json:"cores"`
	} `json:"cpu"`
	Memory struct {
		MiB int `json:"dedicated"`
	} `json:"memory"`
	// Drives are the stack's own disks, in order. One that a refresh did not find is empty.
	Drives []Drive `json:"disks"`
	CD     *CD     `json:"cdrom"`
	PCI    Passed  `json:"hostpcis"`
	USB    Passed  `json:"usbs"`
	Agent  struct {
		Enabled bool `json:"enabled"`
	} `json:"agent"`
}

// AgentDiffers reports whether the guest agent must be switched. One that the stack never asked for is the owner's.
func (h Hardware) AgentDiffers(wanted, earlier bool) bool {
	return wanted != earlier || wanted && !h.Agent.Enabled
}

// Passed are a VM's devices of one kind, in the order of their slots.
type Passed []PassedDevice

// PassedDevice is a device of the host. One that root added by its address has no mapping.
type PassedDevice struct {
	Mapping string `json:"mapping"`
}

// Differ reports whether the stack's own devices are not the wanted ones. earlier are those that it
// last asked for. Any others that follow them are the owner's.
func (p Passed) Differ(wanted, earlier []string) bool {
	for i, d := range p {
		if i < len(wanted) && d.Mapping != wanted[i] || i >= len(wanted) && slices.Contains(earlier, d.Mapping) {
			return true
		}
	}
	return len(p) < len(wanted)
}

// CD is a VM's CD drive.
type CD struct {
	FileID string `json:"fileId"`
}

// HasPhysicalCD reports whether the VM has the plugin's default drive, which is its host's.
func (h Hardware) HasPhysicalCD() bool { return h.CD != nil && h.CD.FileID == "" }

// Drive is a disk that is attached to a VM.
type Drive struct {
	Interface string `json:"interface"`
	GiB       int    `json:"size"`
	Datastore string `json:"datastoreId"`
	Serial    string `json:"serial"`
}

// Shape is the settings of a VM that take effect only at a restart.
type Shape struct {
	Cores, MemoryMiB int
	CPUType          string
	// PCI, USB and NICs are lists with commas, so that shapes can be compared.
	PCI, USB, NICs string
	MAC            string
	MTU            int
	GuestAgent     bool
}

// WithDevices returns s with a machine's devices.
func (s Shape) WithDevices(of Identity) Shape {
	s.PCI, s.USB = strings.Join(of.PCI, ","), strings.Join(of.USB, ",")
	var nics []string
	for _, nic := range of.NICs {
		nics = append(nics, nic.String())
	}
	s.NICs, s.MAC, s.MTU, s.GuestAgent = strings.Join(nics, ", "), of.MAC, of.MTU, of.GuestAgent
	return s
}

const shapeFormat = "%d cores, %d MiB, %s"

// String is a trigger of released steps, so changing it would restart every node.
func (s Shape) String() string {
	text := fmt.Sprintf(shapeFormat, s.Cores, s.MemoryMiB, s.CPUType)
	if s.PCI+s.USB != "" {
		text += " pci=" + s.PCI + " usb=" + s.USB
	}
	if s.MAC+s.NICs != "" || s.MTU != 0 {
		text += fmt.Sprintf(" mac=%s mtu=%d nics=%s", s.MAC, s.MTU, s.NICs)
	}
	if s.GuestAgent {
		text += " agent=on"
	}
	return text
}

// parseShape gives the zero value for a node without a VM.
func parseShape(text string) (s Shape) {
	text, s.GuestAgent = strings.CutSuffix(text, " agent=on")
	text, s.NICs, _ = strings.Cut(text, " nics=")
	text, mtu, _ := strings.Cut(text, " mtu=")
	s.MTU, _ = strconv.Atoi(mtu) // zero without one
	text, s.MAC, _ = strings.Cut(text, " mac=")
	text, s.USB, _ = strings.Cut(text, " usb=")
	text, s.PCI, _ = strings.Cut(text, " pci=")
	_, _ = fmt.Sscanf(text, shapeFormat, &s.Cores, &s.MemoryMiB, &s.CPUType)
	return s
}

// Machine is what state remembers of a VM or an existing machine.
type Machine struct {
	// Identity is nil if an update stopped between creating the VM and recording it.
	Identity *Identity
	// Exists is false once a refresh has found the VM gone.
	Exists    bool
	Protected bool
	// URN, ID and Incarnation are the VM's own. Incarnation is empty if its description has none.
	URN         URN
	ID          int
	Incarnation string
	// Purges is true of a VM that an earlier release made, until an update has reached it. Proxmox deletes more with such a VM.
	Purges bool
	// Host is where the VM was when it was made or last refreshed.
	Host     string
	Hardware *Hardware
	// HostKey is empty until a first boot has been seen. Booted says that it was this generation's.
	HostKey string
	Booted  bool
	// serials are those of the data disks that the VM was last given.
	serials []string
}

// IsExisting reports whether it is a machine that the stack did not make.
func (m Machine) IsExisting() bool { return m.Identity != nil && m.Identity.Existing }

// IsVM reports whether state has a VM for it.
func (m Machine) IsVM() bool { return m.Exists && !m.IsExisting() }

// Unrecorded reports whether an update has made the VM, and stopped before it recorded that.
func (m Machine) Unrecorded() bool {
	return m.Incarnation != "" && (m.Identity == nil || m.Identity.Incarnation != m.Incarnation)
}

// Serials returns the serial numbers of the VM's own data disks, in order.
func (m Machine) Serials() []string {
	if m.Identity == nil || m.Unrecorded() {
		return m.serials
	}
	return m.Identity.Serials()
}

// Machines returns the machines that were registered as prefix + a name, by that name.
func Machines(past Snapshot, prefix string) (map[string]Machine, error) {
	machines := map[string]Machine{}
	for _, name := range slices.Concat(past.nodesWith(VMType, prefix, "/vm"), past.nodesWith(StashType, prefix, "/identity")) {
		identity, err := Get[Identity](past, prefix+name+"/identity")
		if err != nil {
			return nil, err
		}
		boot := past[prefix+name+"/first-boot"]
		m := Machine{Identity: identity, HostKey: boot.Stdout, Booted: identity != nil && boot.When("generation") == strconv.Itoa(identity.Generation)}
		m.Exists = m.IsExisting()
		if vm := past[prefix+name+"/vm"]; vm.Type == VMType {
			m.Exists, m.Protected, m.Host, m.Hardware = true, vm.Protection, vm.Host, &vm.Hardware
			m.URN, m.ID, m.Purges = vm.URN, cmp.Or(vm.VMID, cmp.Or(identity, &Identity{}).ID), vm.Purge == nil || *vm.Purge
			m.Incarnation = IncarnationIn(vm.Description)
			for _, drive := range vm.Drives[min(1, len(vm.Drives)):] {
				m.serials = append(m.serials, drive.Serial)
			}
		}
		machines[name] = m
	}
	return machines, nil
}
