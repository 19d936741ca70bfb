package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"coldstart/internal/plan"
	"coldstart/internal/settings"
	"coldstart/lab/internal/k3s"
	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/network"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/sandbox"
)

// Machines returns the machines of the VMs, and then the existing ones, which stay when the stack stops listing them.
func (l *Lab) Machines() (all []*machine.Machine) {
	all = l.Proxmox.Guests()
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

// Exec runs a command as root on a node's console, and returns its output.
func (l *Lab) Exec(name string, args ...string) (string, error) {
	m, err := l.Machine(name)
	if err != nil {
		return "", err
	}
	return m.Run(args...)
}

// plugIn boots a machine that Proxmox does not know on the nodes' subnet, with the stack's login.
func (l *Lab) plugIn(name string, address netip.Addr, prepare func(*machine.Machine) error, hardware machine.Hardware) (*machine.Machine, error) {
	s := l.Settings
	m, err := machine.New(l.LAN, l.Logs(), machine.Config{
		Name: name, User: s.SSH.User, Keys: []string{l.sshPub}, Listen: netip.AddrPortFrom(netip.IPv4Unspecified(), 22),
		Address: netip.PrefixFrom(address, s.Network.CIDR.Bits()), Gateway: s.Network.Gateway,
	})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(prepare(m), m.PowerOn(hardware)); err != nil {
		return nil, err
	}
	return m, proc.Wait(context.Background(), "sshd on "+name, time.Minute, func() error {
		return l.LAN.Router.Do(func() error {
			conn, err := net.DialTimeout("tcp4", netip.AddrPortFrom(address, 22).String(), time.Second)
			if err != nil {
				return err
			}
			return conn.Close()
		})
	})
}

// Occupy puts a stranger's machine at an address.
func (l *Lab) Occupy(address netip.Addr) (*machine.Machine, error) {
	return l.plugIn("stranger", address, func(*machine.Machine) error { return nil }, machine.Hardware{})
}

// installExisting does what the owner of an existing machine does before listing it: it gives it the
// address, the stack's login and a file system for each disk. A pinned host key becomes the new machine's.
func (l *Lab) installExisting(s *settings.Settings) error {
	var pins []string
	for _, n := range plan.Nodes(s) {
		if _, missing := l.Machine(n.Name); !n.Existing || missing == nil {
			continue
		}
		hardware := machine.Hardware{Cores: n.Cores, MemoryMiB: int(n.Memory)}
		if len(n.PCI) > 0 {
			hardware.Devices = []string{"/dev/dri"}
		}
		m, err := l.plugIn(n.Name, n.Address, func(m *machine.Machine) error {
			key, err := m.HostKey()
			if n.HostKey != "" {
				pins = append(pins, n.Key+".hostKey="+key)
			}
			for _, disk := range n.Disks {
				// A lab's disk has a MiB for each GiB.
				err = cmp.Or(err, sandbox.Tmpfs(m.Path("var/mnt", disk.Name), fmt.Sprintf("size=%dm", disk.Size)))
			}
			return err
		}, hardware)
		if err != nil {
			return err
		}
		l.existing.Store(n.Name, m)
	}
	if pins == nil {
		return nil
	}
	return l.EditStack(pins...)
}

// startBastion runs a real sshd on the router, and puts its host key in the stack.
func (l *Lab) startBastion(plan network.Plan) (err error) {
	l.bastion, err = machine.New(l.LAN, l.Logs(), machine.Config{
		Name: "bastion", User: cmp.Or(l.Settings.SSH.Bastion.User, l.Settings.SSH.User), Keys: []string{l.sshPub}, Listen: plan.Bastion,
	})
	if err != nil {
		return err
	}
	key, err := l.bastion.HostKey()
	return cmp.Or(err, l.bastion.PowerOn(machine.Hardware{}), l.EditStack("ssh.bastion.hostKey="+key))
}

// CheckEtcd asks every running server for its etcd cluster. All must name the same
// one, whose voting members are exactly the stack's servers. It returns its id.
func (l *Lab) CheckEtcd() (id string, err error) {
	var want []string
	for _, server := range l.Settings.Servers {
		want = append(want, server.Name)
	}
	slices.Sort(want)
	for _, name := range want {
		if m, err := l.Machine(name); err == nil && !m.Running() {
			continue
		}
		var view k3s.Membership
		answer, err := l.Exec(name, k3s.MembersCommand...)
		if err := cmp.Or(err, json.Unmarshal([]byte(answer), &view)); err != nil {
			return "", fmt.Errorf("asking %s for etcd's members: %w", name, err)
		}
		var got []string
		for _, member := range view.Members {
			node := member.Name[:max(0, strings.LastIndex(member.Name, "-"))]
			if member.IsLearner {
				node += " (learner)"
			}
			got = append(got, node)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return "", fmt.Errorf("%s sees the etcd members %q, not %q", name, got, want)
		}
		if id = cmp.Or(id, view.Header.ClusterID); id != view.Header.ClusterID {
			return "", fmt.Errorf("%s belongs to a second etcd cluster", name)
		}
	}
	if id == "" {
		return "", fmt.Errorf("none of %q is running", want)
	}
	return id, nil
}

// VIPHolders returns the running machines that have the VIP on their interface.
func (l *Lab) VIPHolders() (holders []*machine.Machine) {
	return slices.DeleteFunc(l.Machines(), func(m *machine.Machine) bool {
		addresses, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/fib_trie", m.PID())) // One that is off has none.
		return !strings.Contains(string(addresses), "-- "+l.Settings.Network.VIP.String()+"\n")
	})
}
