//go:build linux

package harness

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"coldstart/internal/plan"
	"coldstart/internal/settings"
	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/sandbox"
)

// Machines returns the machines of the VMs, and then the existing ones, which stay when the stack stops listing them.
func (l *Lab) Machines() (all []*machine.Machine) {
	for _, guest := range l.Proxmox.Guests() {
		all = append(all, guest.Machine)
	}
	for _, m := range l.existing.Range {
		all = append(all, m.(*machine.Machine))
	}
	return all
}

// Machine returns the VM's machine or the existing machine of that name.
func (l *Lab) Machine(name string) (*machine.Machine, error) {
	for _, m := range l.Machines() {
		if m.Name() == name {
			return m, nil
		}
	}
	return nil, fmt.Errorf("there is no machine called %q", name)
}

func (l *Lab) eachMachine(names []string, do func(*machine.Machine) error) error {
	for _, name := range names {
		m, err := l.Machine(name)
		if err != nil {
			return err
		}
		if err := do(m); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// installExisting does what the owner of an existing machine does before listing it: it gives it the
// address, the stack's login and a file system for each disk. A pinned host key becomes the new machine's.
func (l *Lab) installExisting(s *settings.Settings) error {
	var pins []string
	for _, n := range plan.Nodes(s) {
		if _, missing := l.Machine(n.Name); !n.Existing || missing == nil {
			continue
		}
		m, err := machine.New(l.lan, l.Logs(), machine.Config{
			Name: n.Name, User: s.SSH.User, Keys: []string{l.sshPub}, Listen: netip.AddrPortFrom(netip.IPv4Unspecified(), 22),
			Address: netip.PrefixFrom(n.Address, s.Network.CIDR.Bits()), Gateway: s.Network.Gateway,
		})
		if err != nil {
			return err
		}
		l.existing.Store(n.Name, m)
		key, err := m.HostKey()
		for _, disk := range n.Disks {
			// A lab's disk has a MiB for each GiB.
			err = cmp.Or(err, sandbox.Tmpfs(m.Path("var/mnt", disk.Name), fmt.Sprintf("size=%dm", disk.Size)))
		}
		if err := cmp.Or(err, l.startExisting(m), l.AwaitSSH(n.Address)); err != nil {
			return err
		}
		if n.HostKey != "" {
			pins = append(pins, n.Key+".hostKey="+key)
		}
	}
	if pins == nil {
		return nil
	}
	return l.EditStack(pins...)
}

func (l *Lab) startExisting(m *machine.Machine) error {
	nodes, size := l.Settings.Nodes(), l.Settings.NodeDefaults
	if i := slices.IndexFunc(nodes, func(n settings.Node) bool { return n.Name == m.Name() }); i >= 0 {
		size = nodes[i].Machine
	}
	hardware := machine.Hardware{Cores: size.Cores, MemoryMiB: int(size.Memory)}
	if len(size.PCI) > 0 {
		hardware.Devices = []string{"/dev/dri"}
	}
	return m.PowerOn(hardware)
}
