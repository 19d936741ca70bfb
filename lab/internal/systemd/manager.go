package systemd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/spf13/pflag"

	"coldstart/lab/internal/proc"
)

const (
	// Journal is the folder with one log per unit.
	Journal = "/var/log/journal"
	// VendorUnits is where packages put their units. A node's /usr is the host's.
	VendorUnits = "/var/lib/systemd/system"
	// RebootFile is on the disk of a machine that shut down in order to start again.
	RebootFile = "/var/lib/systemd/reboot"

	socketPath = "/run/systemd/private"
)

var errNotFound = errors.New("unit not found")

// Manager holds a machine's services.
type Manager struct {
	// admin and vendor are the folders of unit files; admin wins.
	admin, vendor, journal string
	// shutDown ends Serve.
	shutDown context.CancelFunc
	// services has a *service for each name.
	services sync.Map
	// loaded keeps each unit's text until daemon-reload, as systemd does.
	loaded sync.Map
}

// NewManager returns the manager of the machine that calls it.
func NewManager() *Manager {
	return &Manager{admin: "/etc/systemd/system", vendor: VendorUnits, journal: Journal}
}

// Serve starts the enabled units and answers systemctl. When ctx ends, it stops every service.
func (m *Manager) Serve(ctx context.Context) error {
	ctx, m.shutDown = context.WithCancel(ctx)
	defer m.shutDown()
	_ = os.MkdirAll(filepath.Dir(socketPath), 0o755) // Without the folder, the next line fails.
	listener, err := net.Listen("unix", socketPath)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	enabled, _ := filepath.Glob(m.link("*"))
	for _, link := range enabled {
		fmt.Fprint(os.Stderr, m.Systemctl([]string{"start", "--no-block", filepath.Base(link)}).Stderr)
	}
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go func() {
			defer conn.Close()
			var args []string
			if json.NewDecoder(conn).Decode(&args) == nil {
				_ = json.NewEncoder(conn).Encode(m.Systemctl(args))
			}
		}()
	}
	for _, s := range m.services.Range {
		<-s.(*service).stop()
	}
	return nil
}

func (m *Manager) service(name string) *service {
	s, _ := m.services.LoadOrStore(name, &service{
		name: name, logPath: filepath.Join(m.journal, name+".log"), state: state{active: "inactive"}, cancel: func() {},
	})
	return s.(*service)
}

// link is the path that exists while a unit is enabled.
func (m *Manager) link(name string) string {
	return filepath.Join(m.admin, "multi-user.target.wants", name)
}

// read returns a unit's file, and its text as it is on disk now, with its drop-ins.
func (m *Manager) read(name string) (file, text string, err error) {
	if file = filepath.Join(m.admin, name); !exists(file) {
		file = filepath.Join(m.vendor, name)
	}
	if !exists(file) {
		return "", "", errNotFound
	}
	dropIns, _ := filepath.Glob(filepath.Join(m.admin, name+".d", "*.conf"))
	for _, path := range append([]string{file}, dropIns...) {
		part, unreadable := os.ReadFile(path)
		text, err = text+string(part)+"\n", cmp.Or(err, unreadable)
	}
	return file, text, err
}

// load returns the unit as last loaded, and whether the disk has moved on since.
func (m *Manager) load(name string) (u *unit, stale bool, err error) {
	_, text, err := m.read(name)
	if _, known := m.loaded.Load(name); !known && err != nil {
		return nil, false, err
	}
	loaded, _ := m.loaded.LoadOrStore(name, text)
	u, err = parseUnit(loaded.(string))
	return u, loaded != text, err
}

// enable reloads the manager too, as systemctl does unless it is asked not to.
func (m *Manager) enable(name string) error {
	m.loaded.Clear()
	u, _, err := m.load(name)
	if err != nil || u.settings["WantedBy"] == "" || exists(m.link(name)) {
		return err
	}
	file, _, err := m.read(name)
	return cmp.Or(err, os.MkdirAll(m.link(""), 0o755), os.Symlink(file, m.link(name)))
}

// Reply is the outcome of one systemctl call.
type Reply struct {
	Stdout, Stderr string
	Status         int
}

// Systemctl is the systemctl command: it hands its arguments to the manager.
func Systemctl(args []string) error {
	conn, err := net.Dial("unix", socketPath)
	if err != nil {
		return fmt.Errorf("systemctl needs root here: %w", err)
	}
	defer conn.Close()
	var reply Reply
	if err := errors.Join(json.NewEncoder(conn).Encode(args), json.NewDecoder(conn).Decode(&reply)); err != nil {
		return err
	}
	fmt.Print(reply.Stdout)
	fmt.Fprint(os.Stderr, reply.Stderr)
	return proc.ExitError(reply.Status)
}

// call is a parsed systemctl command line.
type call struct {
	Reply
	noBlock, now, quiet, value bool
	property                   string
}

// Systemctl carries out one systemctl command line.
func (m *Manager) Systemctl(args []string) Reply {
	var c call
	flags := pflag.NewFlagSet("systemctl", pflag.ContinueOnError)
	flags.BoolVar(&c.noBlock, "no-block", false, "")
	flags.BoolVar(&c.now, "now", false, "")
	flags.BoolVar(&c.quiet, "quiet", false, "")
	flags.BoolVar(&c.value, "value", false, "")
	flags.StringVar(&c.property, "property", "", "")
	switch err := flags.Parse(args); {
	case err == nil && flags.Arg(0) == "daemon-reload":
		m.loaded.Clear()
	case err == nil && flags.Arg(0) == "reboot":
		if err := os.WriteFile(RebootFile, nil, 0o644); err != nil {
			return Reply{Stderr: fmt.Sprintf("Failed to reboot: %v\n", err), Status: 1}
		}
		m.shutDown()
	case err != nil || flags.NArg() < 2:
		return Reply{Stderr: fmt.Sprintf("the lab's systemctl cannot understand %q\n", args), Status: 1}
	}
	verb := flags.Arg(0)
	for _, name := range flags.Args()[1:] {
		if filepath.Ext(name) == "" {
			name += ".service"
		}
		if err := m.act(&c, verb, name); err != nil {
			c.Stderr += fmt.Sprintf("Failed to %s %s: %v\n", verb, name, err)
			if c.Status = 1; errors.Is(err, errNotFound) && verb != "enable" && verb != "disable" {
				c.Status = 5
			}
		}
	}
	return c.Reply
}

func (m *Manager) act(c *call, verb, name string) error {
	s := m.service(name)
	now := s.current()
	_, _, missing := m.read(name)
	switch verb {
	case "start", "restart":
		u, stale, err := m.load(name)
		if stale {
			c.Stderr += fmt.Sprintf("Warning: The unit file of %s changed on disk. Run 'systemctl daemon-reload'.\n", name)
		}
		if err != nil || verb == "start" && (now.active == "active" || now.active == "activating") {
			return err
		}
		return c.await(s.restart(u))
	case "stop":
		if missing != nil && now.active == "inactive" {
			return missing
		}
		return c.await(s.stop())
	case "enable":
		if err := m.enable(name); err != nil || !c.now {
			return err
		}
		return m.act(c, "start", name)
	case "disable":
		if err := cmp.Or(os.RemoveAll(m.link(name)), missing); err != nil || !c.now {
			return err
		}
		return m.act(c, "stop", name)
	case "is-active", "status":
		c.answer(now.active, "active", 3)
	case "is-enabled":
		enabled := "disabled"
		if missing == nil && exists(m.link(name)) {
			enabled = "enabled"
		}
		c.answer(enabled, "enabled", 1)
	case "show":
		value, known := map[string]string{"InvocationID": now.invocation, "NRestarts": strconv.Itoa(now.restarts)}[c.property]
		if !known || !c.value {
			return errors.New("the lab's systemctl shows only the --value of InvocationID or NRestarts")
		}
		c.Stdout += value + "\n"
	default:
		return errors.New("the lab's systemctl lacks this verb")
	}
	return nil
}

func (c *call) await(outcome <-chan error) error {
	if c.noBlock {
		return nil
	}
	return <-outcome
}

func (c *call) answer(got, want string, otherwise int) {
	if !c.quiet {
		c.Stdout += got + "\n"
	}
	if got != want {
		c.Status = otherwise
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
