package systemd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"coldstart/lab/internal/proc"
)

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
	properties                 []string
}

// Systemctl carries out one systemctl command line.
func (m *Manager) Systemctl(args []string) Reply {
	var c call
	flags := pflag.NewFlagSet("systemctl", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&c.noBlock, "no-block", false, "")
	flags.BoolVar(&c.now, "now", false, "")
	flags.BoolVarP(&c.quiet, "quiet", "q", false, "")
	flags.BoolVar(&c.value, "value", false, "")
	flags.StringSliceVarP(&c.properties, "property", "p", nil, "")
	flags.Bool("no-pager", false, "")
	if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
		return Reply{Stderr: fmt.Sprintf("systemctl: cannot understand %q\n", args), Status: 1}
	}
	verb, names := flags.Arg(0), flags.Args()[1:]
	if verb == "daemon-reload" {
		m.reload()
		return c.Reply
	}
	if verb == "reboot" {
		if err := m.reboot(); err != nil {
			return Reply{Stderr: fmt.Sprintf("Failed to reboot: %v\n", err), Status: 1}
		}
		return c.Reply
	}
	if len(names) == 0 {
		return Reply{Stderr: "Too few arguments.\n", Status: 1}
	}
	for _, name := range names {
		if !slices.Contains([]string{".service", ".socket", ".timer", ".target", ".mount"}, filepath.Ext(name)) {
			name += ".service"
		}
		if err := m.act(&c, verb, name); err != nil {
			c.Stderr += fmt.Sprintf("Failed to %s %s: Unit %[2]s %v\n", verb, name, err)
			if c.Status = 1; errors.Is(err, errNotFound) && verb != "enable" && verb != "disable" {
				c.Status = 5
			}
		}
	}
	return c.Reply
}

func (m *Manager) act(c *call, verb, name string) error {
	s := m.service(name)
	then := func(err error, next string) error {
		if err != nil || !c.now {
			return err
		}
		return m.act(c, next, name)
	}
	switch verb {
	case "start", "restart", "try-restart":
		unit, stale, err := m.load(name)
		if err != nil || (verb == "try-restart" && s.current().active != "active") {
			return err
		}
		if stale {
			c.Stderr += fmt.Sprintf("Warning: The unit file of %s changed on disk. Run 'systemctl daemon-reload'.\n", name)
		}
		if outcome := s.start(unit, verb != "start"); !c.noBlock {
			return <-outcome
		}
	case "stop":
		if _, err := m.file(name); errors.Is(err, errNotFound) && s.current().active == "inactive" {
			return err
		}
		if done := s.stop(); !c.noBlock {
			<-done
		}
	case "enable":
		return then(m.enable(name), "start")
	case "disable":
		return then(m.disable(name), "stop")
	case "mask":
		if m.fileState(name) == "masked" {
			return then(nil, "stop")
		}
		return then(os.Symlink(os.DevNull, filepath.Join(m.admin, name)), "stop")
	case "unmask":
		if m.fileState(name) == "masked" {
			return os.Remove(filepath.Join(m.admin, name))
		}
	case "reset-failed":
		s.update(func(st *state) {
			if st.restarts = 0; st.active == "failed" {
				st.active, st.sub = "inactive", "dead"
			}
		})
	case "is-active", "status":
		c.answer(s.current().active, "active", 3)
	case "is-failed":
		c.answer(s.current().active, "failed", 1)
	case "is-enabled":
		c.answer(m.fileState(name), "enabled", 1)
	case "cat":
		text, err := m.read(name)
		c.Stdout += text
		return err
	case "show":
		return m.show(c, name)
	default:
		return errors.New("cannot be handled: the lab's systemctl lacks this verb")
	}
	return nil
}

func (c *call) answer(got, want string, otherwise int) {
	if !c.quiet {
		c.Stdout += got + "\n"
	}
	if got != want {
		c.Status = otherwise
	}
}

func (m *Manager) show(c *call, name string) error {
	st := m.service(name).current()
	_, stale, err := m.load(name)
	values := map[string]string{
		"ActiveState": st.active, "SubState": st.sub, "Result": st.result, "InvocationID": st.invocation,
		"MainPID": strconv.Itoa(st.pid), "NRestarts": strconv.Itoa(st.restarts), "ExecMainStatus": strconv.Itoa(st.exit),
		"UnitFileState": m.fileState(name), "LoadState": "loaded", "NeedDaemonReload": "no", "ActiveEnterTimestamp": "",
	}
	switch {
	case errors.Is(err, errNotFound):
		values["LoadState"] = "not-found"
	case errors.Is(err, errMasked):
		values["LoadState"] = "masked"
	case err != nil:
		values["LoadState"] = "bad-setting"
	case stale:
		values["NeedDaemonReload"] = "yes"
	}
	if !st.since.IsZero() {
		values["ActiveEnterTimestamp"] = st.since.Format("Mon 2006-01-02 15:04:05 MST")
	}
	for _, property := range c.properties {
		value, known := values[property]
		if !known {
			return fmt.Errorf("has no property %s in the lab's systemctl", property)
		}
		if !c.value {
			value = property + "=" + value
		}
		c.Stdout += value + "\n"
	}
	return nil
}

// Journalctl is the journalctl command, for one unit.
func Journalctl(args []string) error {
	flags := pflag.NewFlagSet("journalctl", pflag.ContinueOnError)
	unit := flags.StringP("unit", "u", "", "")
	lines := flags.IntP("lines", "n", 1<<30, "")
	flags.StringP("output", "o", "", "")
	since := flags.StringP("since", "S", "", "")
	flags.BoolP("boot", "b", false, "")
	flags.BoolP("quiet", "q", false, "")
	flags.Bool("no-pager", false, "")
	flags.Bool("no-hostname", false, "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(Journal, strings.TrimSuffix(*unit, ".service")+".service.log"))
	if err != nil {
		text = []byte("-- No entries --")
	}
	fmt.Println(proc.Tail(startedSince(string(text), *since), *lines))
	return nil
}

// startedSince drops the runs that began before a time such as @1700000000. It understands no other form.
func startedSince(journal, since string) string {
	var seconds int64
	if _, err := fmt.Sscanf(since, "@%d", &seconds); err != nil {
		return journal
	}
	for line := range strings.Lines(journal) {
		stamp, _, _ := strings.Cut(line, " systemd: Starting ")
		if at, err := time.Parse(time.RFC3339, stamp); err == nil && at.Unix() >= seconds {
			break
		}
		journal = journal[len(line):]
	}
	return journal
}
