//go:build linux

// Package machine is a throw-away computer: its own network, mount and PID
// namespaces, a disk in memory, the real sshd and sudo, and shims for what a
// namespace cannot have.
package machine

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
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

// Hardware is what a machine sees of its VM. It changes only at power-on.
type Hardware struct {
	Cores     int
	MemoryMiB int
	// Devices are the names in /dev of what is passed through. No such files are made.
	Devices []string
	// Cards are the network cards after the first.
	Cards []network.Card
	// BootID is new at each power-on.
	BootID string
}

// HardwareFile holds the running machine's Hardware as JSON.
const HardwareFile = "/run/hardware.json"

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
func (m *Machine) Running() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.process != nil
}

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
	place := m.lan.Router
	if m.config.Address.IsValid() {
		if m.port, err = m.lan.Plug(m.config.Address, m.config.Gateway); err != nil {
			return err
		}
		for _, card := range hardware.Cards {
			if err := m.port.AddCard(card); err != nil {
				return err
			}
		}
		if place = m.port.Namespace; m.isolated {
			if err := m.port.Isolate(true); err != nil {
				return err
			}
		}
	}
	hardware.BootID = fmt.Sprintf("%x", randomBytes(16))
	spec, err := json.Marshal(bootSpec{Name: m.config.Name, Disk: m.disk, Logs: m.logs, Hardware: hardware})
	if err != nil {
		return err
	}
	console, err := proc.OpenLog(filepath.Join(m.logs, "console.log"))
	if err != nil {
		return err
	}
	defer console.Close()
	cmd := &exec.Cmd{Path: sandbox.Self, Args: []string{RoleBoot, string(spec)}, Env: []string{}, Stdout: console, Stderr: console}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	if err := place.Do(cmd.Start); err != nil {
		return err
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

// Console returns a command that runs as root in the machine, with no SSH.
func (m *Machine) Console(args ...string) (*exec.Cmd, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.process == nil {
		return nil, fmt.Errorf("%s is off", m.config.Name)
	}
	enter := []string{"--target", fmt.Sprint(m.process.Pid), "--mount", "--net", "--pid", "--uts", "--root", "--wd", "env", "-i"}
	return exec.Command("nsenter", append(append(enter, environment...), args...)...), nil
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return data
}
