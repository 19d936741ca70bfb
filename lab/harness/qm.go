//go:build linux

package harness

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"coldstart/lab/internal/proxmox"
)

//go:embed qm.sh
var qmScript []byte

var errQMUsage = errors.New("the lab's qm has: list, start VM, stop VM, shutdown VM, and migrate VM HOST. VM is an id or a name")

// installQM gives the shell the few commands of Proxmox's qm that an owner practises with.
func (l *Lab) installQM() error {
	listener, err := net.Listen("unix", homeDir+"/qm.sock")
	if err != nil {
		return err
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		line, err := io.ReadAll(r.Body)
		if err == nil {
			err = l.qm(w, strings.Fields(string(line)))
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})}
	go func() { _ = server.Serve(listener) }() // it ends with the lab
	return os.WriteFile(binDir+"/qm", qmScript, 0o755)
}

func (l *Lab) qm(out io.Writer, args []string) error {
	// Every migration in the lab is a live one, with the disks.
	args = slices.DeleteFunc(args, func(arg string) bool { return arg == "--online" || arg == "--with-local-disks" })
	guests := l.Proxmox.Guests()
	if slices.Equal(args, []string{"list"}) {
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		_, _ = fmt.Fprintln(table, "VMID\tNAME\tSTATUS\tHOST")
		for _, guest := range guests {
			vm, _ := l.Proxmox.VM(guest.ID())
			_, _ = fmt.Fprintf(table, "%d\t%s\t%s\t%s\n", vm.ID, vm.Name, map[bool]string{true: "running", false: "stopped"}[vm.Running], vm.Host)
		}
		return table.Flush()
	}
	if len(args) < 2 {
		return errQMUsage
	}
	i := slices.IndexFunc(guests, func(g *proxmox.Guest) bool { return g.Name() == args[1] || strconv.Itoa(g.ID()) == args[1] })
	if i < 0 {
		return fmt.Errorf("there is no VM %s; see qm list", args[1])
	}
	switch name, alone := guests[i].Name(), len(args) == 2; {
	case alone && args[0] == "start":
		return l.PowerOn(name)
	case alone && args[0] == "stop":
		return l.Kill(name)
	case alone && args[0] == "shutdown":
		return l.Shutdown(name)
	case len(args) == 3 && args[0] == "migrate":
		if hosts := l.practiceHosts(); !slices.Contains(hosts, args[2]) {
			return fmt.Errorf("there is no host %s; the hosts are %s", args[2], strings.Join(hosts, ", "))
		}
		return l.Migrate(name, args[2])
	}
	return errQMUsage
}

// practiceHosts are the stack's Proxmox hosts and a spare one, so that a VM always has somewhere to go.
func (l *Lab) practiceHosts() []string {
	var hosts []string
	for _, node := range l.Settings.Nodes() {
		if node.Host != "" && !slices.Contains(hosts, node.Host) {
			hosts = append(hosts, node.Host)
		}
	}
	return append(hosts, spareHost)
}

const spareHost = "pve-spare"
