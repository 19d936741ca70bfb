// Package machine is a throw-away computer: its own network, mount and PID
// namespaces, a disk in memory, the real sshd and sudo, and shims for what a
// namespace cannot have.
package machine

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"coldstart/lab/internal/network"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/sandbox"
	"coldstart/lab/internal/systemd"
)

// Config is what cloud-init would be told.
type Config struct {
	Name, User string
	Keys       []string
	// Address and Gateway place the machine on the nodes' subnet. Without an
	// address, it shares the router's network.
	Address netip.Prefix
	Gateway netip.Addr
	// Listen is where sshd listens.
	Listen netip.AddrPort
}

// Machine is one computer, on or off.
type Machine struct {
	config     Config
	lan        *network.Network
	disk, logs string

	mu       sync.Mutex
	process  *os.Process
	off      chan struct{}
	port     *network.Port
	isolated bool
}

// New installs a machine, which is off. Its journal goes in a new folder under logs.
func New(lan *network.Network, logs string, config Config) (*Machine, error) {
	m := &Machine{config: config, lan: lan}
	// A rebuilt machine has the same name, and must not inherit the old journal.
	for n := 1; ; n++ {
		name := config.Name
		if n > 1 {
			name = fmt.Sprintf("%s.%d", name, n)
		}
		m.disk, m.logs = filepath.Join(sandbox.Root, "disks", name), filepath.Join(logs, name)
		if err := os.Mkdir(m.logs, 0o755); err == nil {
			return m, m.install()
		} else if !errors.Is(err, os.ErrExist) {
			return nil, err
		}
	}
}

// Name is the machine's host name.
func (m *Machine) Name() string { return m.config.Name }

// Address is the machine's address on the nodes' subnet.
func (m *Machine) Address() netip.Addr { return m.config.Address.Addr() }

// Path returns where one of the machine's files lies, seen from outside it.
func (m *Machine) Path(elements ...string) string {
	return filepath.Join(append([]string{m.disk}, elements...)...)
}

// Running reports whether the machine is on.
func (m *Machine) Running() bool { return m.PID() != 0 }

// PID is the id of the machine's first process, or 0 while it is off.
func (m *Machine) PID() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.process == nil {
		return 0
	}
	return m.process.Pid
}

// PowerOn boots the machine from its disk.
func (m *Machine) PowerOn(hardware Hardware) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.boot(hardware)
}

func (m *Machine) boot(hardware Hardware) (err error) {
	if m.process != nil {
		return nil
	}
	hardware.BootID = fmt.Sprintf("%x", randomBytes(16))
	spec := bootSpec{Name: m.config.Name, Disk: m.disk, Logs: m.logs, Hardware: hardware, Containers: m.runsContainers()}
	encoded, _ := json.Marshal(spec) // Plain data always encodes.
	console, err := proc.OpenLog(filepath.Join(m.logs, "console.log"))
	if err != nil {
		return err
	}
	defer console.Close()
	cmd := &exec.Cmd{Path: sandbox.Self, Args: []string{RoleBoot, string(encoded)}, Env: []string{}, Stdout: console, Stderr: console, SysProcAttr: m.namespaces()}
	// The first process waits until its input ends.
	hold, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer hold.Close()
	if err := m.lan.Router.Do(cmd.Start); err != nil {
		return err
	}
	if err = m.plug(cmd.Process.Pid, hardware); err == nil && spec.Containers {
		err = sandbox.Confine(cmd.Process.Pid, spec.cgroup())
	}
	if err != nil {
		m.unplug()
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	off := make(chan struct{})
	m.process, m.off = cmd.Process, off
	go func() {
		defer close(off)
		killed := cmd.Wait() != nil
		m.mu.Lock()
		defer m.mu.Unlock()
		m.unplug()
		m.process = nil
		// A reboot from within keeps the hardware, as under QEMU.
		if os.Remove(m.Path(systemd.RebootFile)) == nil && !killed {
			if err := m.boot(hardware); err != nil {
				log.Printf("%s did not boot again: %v", m.config.Name, err)
			}
		}
	}()
	return nil
}

func (m *Machine) runsContainers() bool { return m.config.Address.IsValid() && sandbox.HasContainers() }

func (m *Machine) namespaces() *syscall.SysProcAttr {
	own := &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC}
	if m.config.Address.IsValid() {
		own.Cloneflags |= syscall.CLONE_NEWNET
	}
	// With a user namespace of its own, no container has a capability on the host, even in a sandbox that has none.
	if m.runsContainers() {
		ids := []syscall.SysProcIDMap{{Size: sandbox.IDCount}}
		own.Cloneflags |= syscall.CLONE_NEWUSER
		own.UidMappings, own.GidMappings, own.GidMappingsEnableSetgroups = ids, ids, true
	}
	return own
}

// plug puts the network namespace of the machine's first process on the nodes' subnet.
func (m *Machine) plug(pid int, hardware Hardware) error {
	if !m.config.Address.IsValid() || hardware.Unplugged {
		return nil
	}
	own, err := network.Of(pid)
	if err != nil {
		return err
	}
	if m.port, err = m.lan.Connect(own, m.config.Address, m.config.Gateway); err != nil {
		return err
	}
	for _, card := range hardware.Cards {
		err = cmp.Or(err, m.port.AddCard(card))
	}
	if m.isolated {
		err = cmp.Or(err, m.port.Isolate(true))
	}
	return err
}

func (m *Machine) unplug() {
	if m.port != nil {
		_ = m.port.Unplug()
		m.port = nil
	}
}

// Kill cuts the power. The cable goes first, so that peers see silence and not
// the connection resets of a dying process.
func (m *Machine) Kill() {
	m.stop(func() {
		m.unplug()
		_ = m.process.Kill()
	})
}

// Shutdown stops the machine's services and then the machine.
func (m *Machine) Shutdown() {
	m.stop(func() { _ = m.process.Signal(syscall.SIGTERM) })
}

func (m *Machine) stop(how func()) {
	m.mu.Lock()
	if m.process == nil {
		m.mu.Unlock()
		return
	}
	off := m.off
	how()
	m.mu.Unlock()
	<-off
}

// Delete cuts the power and erases the disk.
func (m *Machine) Delete() error {
	m.Kill()
	return os.RemoveAll(m.disk)
}

// Isolate cuts the machine off from the other machines, or reconnects it. The
// setting survives a restart.
func (m *Machine) Isolate(isolated bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isolated = isolated; m.port == nil {
		return nil
	}
	return m.port.Isolate(isolated)
}

// Run runs a command as root on the machine's console, with no SSH, and returns its output.
func (m *Machine) Run(args ...string) (string, error) {
	pid := m.PID()
	if pid == 0 {
		return "", fmt.Errorf("%s is off", m.config.Name)
	}
	enter := []string{"--target", fmt.Sprint(pid), "--mount", "--net", "--pid", "--uts", "--root", "--wd"}
	if m.runsContainers() {
		enter = append(enter, "--user")
	}
	return proc.Output(exec.Command("nsenter", slices.Concat(enter, []string{"env", "-i"}, environment, args)...))
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return data
}
