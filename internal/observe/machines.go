package observe

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"coldstart/components/record"
	"coldstart/components/shell"
	"coldstart/internal/plan"
	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

//go:embed report.sh
var report string

var reportScript = shell.Journal + shell.Etcd + report

// Dial logs in to a node, which must show the host key that state recorded.
func (r Reader) Dial(ctx context.Context, n settings.Node) (*remote.Shell, error) {
	n.HostKey = r.State.Machines[n.Name].HostKey
	return r.dial(ctx, n)
}

func (r Reader) dial(ctx context.Context, n settings.Node) (*remote.Shell, error) {
	ctx, cancel := r.Within(ctx, 1)
	defer cancel()
	login, err := remote.Dial(ctx, r.Network, r.Settings, n)
	return login, Explain(ctx, err)
}

// Run logs in to a node for one script; see remote.Shell.Run.
func (r Reader) Run(ctx context.Context, n settings.Node, script string, vars map[string]string) ([]byte, error) {
	login, err := r.Dial(ctx, n)
	if err != nil {
		return nil, err
	}
	defer login.Close()
	return login.Run(ctx, script, vars)
}

// DialServer logs in to the first server whose API is ready, for scripts that use kubectl.
func (r Reader) DialServer(ctx context.Context) (*remote.Shell, error) {
	failures := errors.New("no server has a working Kubernetes API; see `coldstart doctor`")
	for _, server := range r.Settings.Servers {
		login, err := r.Dial(ctx, server)
		if err == nil {
			if _, err = login.Run(ctx, "kc get --raw /readyz", nil); err == nil {
				return login, nil
			}
			login.Close()
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

// ask runs a script that only reads, on a machine that must show n.HostKey, and says how far it got.
func (r Reader) ask(ctx context.Context, n settings.Node, script string, vars map[string]string) (plan.Login, []byte, error) {
	login, err := r.dial(ctx, n)
	switch {
	case errors.Is(err, remote.ErrKeyRejected):
		return plan.KeyRejected, nil, err
	case errors.Is(err, remote.ErrOtherHostKey):
		return plan.OtherHostKey, nil, err
	case err != nil:
		return plan.Silent, nil, err
	}
	defer login.Close()
	ctx, cancel := r.Within(ctx, 4)
	defer cancel()
	printed, err := login.Run(ctx, script, vars)
	return plan.LoggedIn, printed, err
}

func (r Reader) reports(ctx context.Context) map[string]plan.Report {
	booted, reports := r.State.Booted(r.Settings), map[string]plan.Report{}
	for i, report := range Each(booted, func(n settings.Node) plan.Report {
		login, printed, err := r.ask(ctx, n, reportScript, map[string]string{"ROLE": r.State.Machines[n.Name].Identity.Role, "ROOT": ""})
		if err != nil {
			return plan.Report{Login: login, Err: err}
		}
		return parseReport(printed)
	}) {
		reports[booted[i].Name] = report
	}
	return reports
}

func parseReport(printed []byte) plan.Report {
	var said struct {
		plan.Report
		Served       string
		Certificates map[string]string
	}
	if json.Unmarshal(printed, &said) != nil {
		return plan.Report{Login: plan.LoggedIn, Err: errors.New("its report is not JSON; does its login shell print something?")}
	}
	r := said.Report
	r.Login, r.Served = plan.LoggedIn, ParseCertificate("the API's certificate", []byte(said.Served))
	for _, name := range slices.Sorted(maps.Keys(said.Certificates)) {
		if c := ParseCertificate(name, []byte(said.Certificates[name])); c != nil {
			r.Certificates = append(r.Certificates, *c)
		}
	}
	if r.Served != nil {
		r.Certificates = append(r.Certificates, *r.Served)
	}
	return r
}

// ParseCertificate reads the first of a PEM chain, and returns nil if there is none.
func ParseCertificate(name string, text []byte) *plan.Certificate {
	c := record.ParseCertificate(text)
	if c == nil {
		return nil
	}
	hosts := c.DNSNames
	for _, ip := range c.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	return &plan.Certificate{Name: name, NotAfter: c.NotAfter, Authority: c.IsCA, Hosts: hosts}
}

// inspections asks each new existing machine whether it can become a node.
func (r Reader) inspections(ctx context.Context) map[string]plan.Inspection {
	key, _ := remote.PublicKey(r.Settings.SSHPrivateKey.Reveal()) // the settings report a key that cannot be read
	machines, found := r.State.NewMachines(r.Settings), map[string]plan.Inspection{}
	for i, inspection := range Each(machines, func(n plan.Node) plan.Inspection {
		n.HostKey = cmp.Or(n.HostKey, remote.FirstContact)
		login, printed, err := r.ask(ctx, n.Node, shell.Obstacle+"obstacle", map[string]string{"ADDRESS": n.Address.String()})
		return plan.Inspection{Login: login, Err: err, Obstacle: strings.TrimSpace(string(printed)), PublicKey: key}
	}) {
		found[machines[i].Name] = inspection
	}
	return found
}

//go:embed packages.sh
var packagesScript string

// Packages is what a node's operating system is waiting for.
type Packages struct {
	// Err is set when apt could not be asked.
	Err error `json:"-"`
	// Security names the packages that have an update in a security archive.
	Security []string
	// Reboot is why the node needs one, if it does.
	Reboot string
	// Listed is when apt's lists last changed.
	Listed time.Time
}

// Packages asks apt on a node. It is no part of Facts, since only the doctor needs it and apt can be slow.
func (r Reader) Packages(ctx context.Context, n settings.Node) (found Packages) {
	n.HostKey = r.State.Machines[n.Name].HostKey
	_, printed, err := r.ask(ctx, n, shell.Reboot+packagesScript, map[string]string{"ROOT": ""})
	if found.Err = err; err == nil {
		found.Err = json.Unmarshal(printed, &found)
	}
	return found
}
