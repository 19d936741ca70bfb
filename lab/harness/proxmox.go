package harness

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"coldstart/internal/doctor"
	"coldstart/internal/settings"
	"coldstart/lab/internal/proxmox"
)

// GrantRole gives the token the role in the checkout's README, and no other. A project with a README of its own gets what the doctor asks for.
func (l *Lab) GrantRole() {
	page, _ := os.ReadFile(filepath.Join(l.Dir, "README.md"))
	role, err := proxmox.ParseRole(page)
	if err != nil {
		l.Progress.Notef("the Proxmox token gets the privileges that coldstart doctor asks for: README.md: %v", err)
		for _, need := range doctor.Needs(l.Settings) {
			role = append(role, need.Privileges...)
		}
	}
	l.Proxmox.Revoke(l.Proxmox.Privileges()...)
	l.Proxmox.Grant(role...)
	if pool := l.Settings.Proxmox.Pool; pool != "" {
		l.Proxmox.Confine(page, pool, l.Settings.Image.Datastore)
	}
}

const (
	// absent is the name of a host or a storage that never exists.
	absent = "absent"
	// spareHost is empty, so that a VM always has somewhere to go.
	spareHost = "pve-spare"
)

// furnish makes the hosts, storages and mappings that the settings name exist. Bridges and VLANs are
// those that the stack named at first, so that an edit can name one that is missing.
func (l *Lab) furnish(s *settings.Settings, first bool) {
	l.Proxmox.AddStorage(s.Image.Datastore, proxmox.ContentImport)
	for _, node := range s.VMs() {
		if node.Host == absent || node.Datastore == absent {
			continue
		}
		l.Proxmox.AddHost(node.Host)
		l.Proxmox.AddStorage(node.Datastore, proxmox.ContentImages)
		for _, disk := range node.Disks {
			l.Proxmox.AddStorage(disk.Datastore, proxmox.ContentImages)
		}
		for _, device := range node.Devices() {
			l.Proxmox.AddMapping(device.Kind, device.Name, node.Host)
		}
		for _, card := range node.Cards() {
			if first {
				l.Proxmox.AddBridge(card.Bridge)
				l.Proxmox.AddVLAN(card.VLAN)
			}
		}
	}
	l.Proxmox.AddHost(spareHost)
}

//go:embed qm.sh
var qmScript []byte

var errQMUsage = errors.New("the lab's qm has: list, start VM, stop VM, shutdown VM, destroy VM, migrate VM HOST, and set VM --OPTION VALUE... " +
	"VM is an id or a name, or several with commas")

// installQM gives the owner's machine a few commands of Proxmox's qm.
func (l *Lab) installQM() error {
	listener, err := net.Listen("unix", homeDir+"/qm.sock")
	if err != nil {
		return err
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		line, err := io.ReadAll(r.Body)
		if err := cmp.Or(err, l.qm(w, strings.Fields(string(line)))); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})}
	go func() { _ = server.Serve(listener) }() // it ends with the lab
	return os.WriteFile(binDir+"/qm", qmScript, 0o755)
}

// VM returns a snapshot of the VM with that name or id.
func (l *Lab) VM(name string) (proxmox.VM, error) {
	for _, vm := range l.Proxmox.VMs() {
		if vm.Name == name || strconv.Itoa(vm.ID) == name {
			return vm, nil
		}
	}
	return proxmox.VM{}, fmt.Errorf("there is no VM %s; see qm list", name)
}

func (l *Lab) qm(out io.Writer, args []string) error {
	// Every migration in the lab is a live one, with the disks.
	args = slices.DeleteFunc(args, func(arg string) bool { return arg == "--online" || arg == "--with-local-disks" })
	if slices.Equal(args, []string{"list"}) {
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		_, _ = fmt.Fprintln(table, "VMID\tNAME\tSTATUS\tHOST")
		for _, vm := range l.Proxmox.VMs() {
			_, _ = fmt.Fprintf(table, "%d\t%s\t%s\t%s\n", vm.ID, vm.Name, vm.Status, vm.Host)
		}
		return table.Flush()
	}
	if len(args) < 2 {
		return errQMUsage
	}
	for name := range strings.SplitSeq(args[1], ",") {
		vm, err := l.VM(name)
		switch verb, rest := args[0], args[2:]; {
		case err != nil:
		case verb == "migrate" && len(rest) == 1:
			err = l.Proxmox.Migrate(vm.ID, rest[0])
		case verb == "set" && len(rest)%2 == 0:
			options := map[string]string{}
			for pair := range slices.Chunk(rest, 2) {
				options[strings.TrimPrefix(pair[0], "--")] = pair[1]
			}
			err = l.Proxmox.Configure(vm.ID, options)
		case len(rest) == 0 && proxmox.Actions[verb] != nil:
			err = l.Proxmox.Act(vm.ID, verb)
		default:
			err = errQMUsage
		}
		if err != nil {
			return err
		}
	}
	return nil
}
