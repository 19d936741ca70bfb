package scaffold

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"coldstart/internal/secrets/needs"
	"coldstart/internal/settings"
)

// WriteAddresses prints what goes where.
func (d *Draft) WriteAddresses(w io.Writer) error {
	s := d.Settings
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "  Kubernetes API\t%s\n", s.Network.VIP)
	for _, n := range s.Nodes() {
		fmt.Fprintf(table, "  %s\t%s, VM %d on %s\n", n.Name, n.Address, n.VMID, n.Host)
	}
	fmt.Fprintf(table, "  Services\t%s\n", s.Network.LoadBalancerPool)
	return table.Flush()
}

// NextSteps is what is left to do, in order.
func (r *Result) NextSteps() []string {
	s := r.Settings
	var steps []string
	add := func(needed bool, text string, commands ...string) {
		if needed {
			steps = append(steps, strings.Join(append([]string{text}, commands...), "\n       "))
		}
	}
	add(true, fmt.Sprintf("On the router, keep %s-%s out of DHCP, and point *.%s at %s.",
		s.Network.VIP, s.Network.LoadBalancerPool.Last, s.Platform.Domain, s.Network.IngressAddress))
	add(!s.ProxmoxToken.IsSet(), "Make a Proxmox API token, as docs/getting-started.md shows, and store it:", "pulumi config set --secret proxmoxToken")
	add(s.Git.UsesSSH(), "Give the repository this deploy key, with write access:", r.DeployKey)
	add(s.Git.UsesSSH() && s.Git.KnownHosts == "", "Record the git server's host keys:",
		ServerOf(s.Git.URL).scanCommand()+" | pulumi config set --plaintext --path git.knownHosts")
	add(!s.Git.UsesSSH(), "Store an access token that may push to the repository:", "pulumi config set --secret gitPassword")
	add(len(r.Missing) > 0, "Supply "+strings.Join(r.Missing, ", ")+":", "coldstart secrets --stack "+s.Stack)

	edited := !s.ProxmoxToken.IsSet() || s.Git.KnownHosts == "" || len(r.Missing) > 0
	var commands []string
	switch message := " && git commit -m 'Set up the " + s.Stack + " stack'"; {
	case !r.InGit:
		commands = []string{"git init -b " + s.Git.Branch + " && git remote add origin " + r.Remote, "git add ." + message}
	case !r.Committed && len(r.Removed) > 0:
		commands = []string{"git add --all 'Pulumi.*.yaml' gitops" + message}
	case !r.Committed || edited:
		commands = []string{"git add " + settings.FileName(s.Stack) + " " + needs.Folder(s.Stack, false) + message}
	}
	add(true, "Push, and build the cluster:", append(commands, "git push origin HEAD:"+s.Git.Branch, "pulumi up")...)
	return steps
}
