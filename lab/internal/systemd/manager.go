package systemd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
)

const socketPath = "/run/systemd/private"

// RebootFile is on the disk of a machine that shut down in order to start again.
const RebootFile = "/var/lib/systemd/reboot"

// Manager holds a machine's services.
type Manager struct {
	// admin and vendor are the folders of unit files; admin wins.
	admin, vendor string
	journal       string
	// shutDown ends Serve.
	shutDown context.CancelFunc

	mu       sync.Mutex
	services map[string]*service
	// loaded keeps each unit's text until daemon-reload, as systemd does.
	loaded map[string]string
}

// VendorUnits is where packages put their units. A node's /usr is the host's.
const VendorUnits = "/var/lib/systemd/system"

// NewManager returns the manager of the machine that calls it.
func NewManager() *Manager {
	return &Manager{admin: "/etc/systemd/system", vendor: VendorUnits, journal: Journal, services: map[string]*service{}, loaded: map[string]string{}}
}

// Serve starts the enabled units and answers systemctl. When ctx ends, it stops
// every service.
func (m *Manager) Serve(ctx context.Context) error {
	ctx, m.shutDown = context.WithCancel(ctx)
	defer m.shutDown()
	if err := os.MkdirAll(filepath.Dir(socketPath), 0o755); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socketPath)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	enabled, _ := filepath.Glob(filepath.Join(m.admin, "multi-user.target.wants", "*"))
	for _, link := range enabled {
		if reply := m.Systemctl([]string{"start", "--no-block", filepath.Base(link)}); reply.Status != 0 {
			fmt.Fprint(os.Stderr, reply.Stderr)
		}
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			break
		}
		go func() {
			defer conn.Close()
			var args []string
			if json.NewDecoder(conn).Decode(&args) == nil {
				_ = json.NewEncoder(conn).Encode(m.Systemctl(args))
			}
		}()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.services {
		<-s.stop()
	}
	return nil
}

func (m *Manager) reboot() error {
	if err := os.WriteFile(RebootFile, nil, 0o644); err != nil {
		return err
	}
	m.shutDown()
	return nil
}

func (m *Manager) service(name string) *service {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.services[name] == nil {
		m.services[name] = &service{name: name, journal: m.journal, state: state{active: "inactive", sub: "dead", result: "success"}}
	}
	return m.services[name]
}

var (
	errNotFound = errors.New("not found")
	errMasked   = errors.New("is masked")
)

// file finds a unit's file.
func (m *Manager) file(name string) (string, error) {
	if target, _ := os.Readlink(filepath.Join(m.admin, name)); target == os.DevNull {
		return "", errMasked
	}
	for _, dir := range []string{m.admin, m.vendor} {
		if path := filepath.Join(dir, name); exists(path) {
			return path, nil
		}
	}
	return "", errNotFound
}

// read returns a unit's text as it is on disk now, with its drop-ins.
func (m *Manager) read(name string) (string, error) {
	path, err := m.file(name)
	if err != nil {
		return "", err
	}
	dropIns, _ := filepath.Glob(filepath.Join(m.admin, name+".d", "*.conf"))
	var all []byte
	for _, path := range append([]string{path}, dropIns...) {
		text, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		all = append(append(all, text...), '\n')
	}
	return string(all), nil
}

// load returns the unit as last loaded, and whether the disk has moved on since.
func (m *Manager) load(name string) (unit *Unit, stale bool, err error) {
	text, err := m.read(name)
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.loaded[name]; !known || errors.Is(err, errMasked) {
		if err != nil {
			return nil, false, err
		}
		m.loaded[name] = text
	}
	if unit, err = ParseUnit(m.loaded[name]); err != nil {
		return nil, false, fmt.Errorf("has a bad unit file setting: %w", err)
	}
	return unit, m.loaded[name] != text, nil
}

func (m *Manager) reload() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.loaded)
}

func (m *Manager) links(name string) []string {
	links, _ := filepath.Glob(filepath.Join(m.admin, "*.wants", name))
	return links
}

func (m *Manager) enable(name string) error {
	// Enabling reloads the manager, unless asked not to.
	m.reload()
	unit, _, err := m.load(name)
	if err != nil {
		return err
	}
	path, _ := m.file(name)
	for _, target := range unit.WantedBy {
		link := filepath.Join(m.admin, target+".wants", name)
		if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
			return err
		}
		if err := os.Symlink(path, link); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return nil
}

func (m *Manager) disable(name string) error {
	_, err := m.file(name)
	if errors.Is(err, errMasked) {
		return nil
	}
	for _, link := range m.links(name) {
		err = errors.Join(err, os.Remove(link))
	}
	return err
}

func (m *Manager) fileState(name string) string {
	switch _, err := m.file(name); {
	case errors.Is(err, errMasked):
		return "masked"
	case err != nil:
		return ""
	case len(m.links(name)) > 0:
		return "enabled"
	}
	return "disabled"
}
