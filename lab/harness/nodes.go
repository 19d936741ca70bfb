//go:build linux

package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"coldstart/lab/internal/k3s"
	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/proxmox"
)

// Node returns the VM of that name.
func (l *Lab) Node(name string) (*proxmox.Guest, error) {
	for _, guest := range l.Proxmox.Guests() {
		if guest.Name() == name {
			return guest, nil
		}
	}
	return nil, fmt.Errorf("there is no VM called %q", name)
}

func (l *Lab) each(names []string, do func(*proxmox.Guest) error) error {
	for _, name := range names {
		guest, err := l.Node(name)
		if err != nil {
			return err
		}
		if err := do(guest); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// Kill cuts the nodes' power. Their disks stay.
func (l *Lab) Kill(names ...string) error {
	return l.eachMachine(names, func(m *machine.Machine) error { m.Kill(); return nil })
}

// PowerOn starts nodes that are off. It does not wait for them to boot.
func (l *Lab) PowerOn(names ...string) error {
	return l.eachMachine(names, func(m *machine.Machine) error {
		if guest, err := l.Node(m.Name()); err == nil {
			return guest.Start()
		}
		return l.startExisting(m)
	})
}

// Erase deletes the nodes' VMs without Pulumi's knowledge.
func (l *Lab) Erase(names ...string) error { return l.each(names, l.Proxmox.Remove) }

// Partition cuts each node off from all the others. The operator still reaches it.
func (l *Lab) Partition(names ...string) error {
	return l.eachMachine(names, func(m *machine.Machine) error { return m.Isolate(true) })
}

// Heal undoes Partition.
func (l *Lab) Heal(names ...string) error {
	return l.eachMachine(names, func(m *machine.Machine) error { return m.Isolate(false) })
}

// Exec runs a command as root on a node's console, and returns its output.
func (l *Lab) Exec(name string, args ...string) (string, error) {
	m, err := l.Machine(name)
	if err != nil {
		return "", err
	}
	cmd, err := m.Console(args...)
	if err != nil {
		return "", err
	}
	return proc.Output(cmd)
}

// Occupy puts a machine that Proxmox does not know at an address on the nodes' subnet.
func (l *Lab) Occupy(address netip.Addr) (leave func() error, err error) {
	network := l.Settings.Network
	stranger, err := machine.New(l.lan, l.Logs(), machine.Config{
		Name: "stranger", User: "stranger", Listen: netip.AddrPortFrom(address, 22),
		Address: netip.PrefixFrom(address, network.CIDR.Bits()), Gateway: network.Gateway,
	})
	if err != nil {
		return nil, err
	}
	return stranger.Delete, cmp.Or(stranger.PowerOn(machine.Hardware{}), l.AwaitSSH(address))
}

// AwaitSSH waits until the machine at an address has booted far enough to take connections.
func (l *Lab) AwaitSSH(address netip.Addr) error {
	return proc.Wait(context.Background(), "sshd at "+address.String(), time.Minute, func() error {
		return l.lan.Router.Do(func() error {
			conn, err := net.DialTimeout("tcp4", netip.AddrPortFrom(address, 22).String(), time.Second)
			if err != nil {
				return err
			}
			return conn.Close()
		})
	})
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

// VIPHolder returns the one running server that has the VIP on its interface.
func (l *Lab) VIPHolder() (string, error) {
	var holders []string
	for _, guest := range l.Machines() {
		if addresses, _ := l.Exec(guest.Name(), "ip", "-4", "-o", "address"); strings.Contains(addresses, " "+l.Settings.Network.VIP.String()+"/") {
			holders = append(holders, guest.Name())
		}
	}
	if len(holders) != 1 {
		return "", fmt.Errorf("the VIP is held by %q, not by one server", holders)
	}
	return holders[0], nil
}
