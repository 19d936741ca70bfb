package plan

import (
	"fmt"
	"strings"

	"coldstart/internal/finding"
	"coldstart/internal/settings"
)

const wrongBackend = "If it is this stack's own, you are using the wrong state backend: check `pulumi whoami -v`"

// conflicts refuses to build over what is already there. A wrong state backend looks just like a first install.
func (p *planner) conflicts() {
	if err := p.facts.AnsweringErr; err != nil {
		p.report(Finding{
			Rule: AddressInUse, Severity: finding.Unknown, Key: "network", Object: "network", Blocks: true,
			Message: "cannot tell whether the addresses are free: " + err.Error(), Next: "fix that, then run this again",
		})
	}
	for _, c := range p.facts.Answering {
		p.report(Finding{
			Rule: AddressInUse, Key: c.Key, Object: c.Key, Blocks: true,
			Message: fmt.Sprint(c.Address, " is already in use"), Next: "free it, or pick another; nothing that exists is adopted. " + wrongBackend,
		})
	}
}

// newID refuses the id of a new VM unless Proxmox says that it is free. The plugin would take a VM that has it for its own.
func (p *proxmoxCheck) newID(n Node) {
	if past := p.State.Machines[n.Name]; past.Exists && past.ID == n.VMID {
		return
	}
	owner := "a guest that the token may not see"
	if g := p.pve.Guest(n.VMID); g != nil && g.Name != "" {
		owner = fmt.Sprintf("%q on %s", g.Name, g.Host)
	} else if g != nil {
		owner = "a guest on " + g.Host
	} else if free, known := p.pve.Free[n.VMID]; free || !known {
		p.need(known)
		return
	}
	p.report(Finding{
		Rule: VMIDInUse, Key: n.Key + ".vmId", Object: n.Key + ".vmId", Blocks: true, Message: fmt.Sprintf("%d is already in use by %s", n.VMID, owner),
		Next: "pick another id. If an update was killed while creating it, delete it in Proxmox. " + wrongBackend,
	})
}

// source refuses to declare tiers and variables for manifests that Flux would not see, and to undo what a later stack file has done.
func (p *planner) source() {
	source, git := p.facts.Source, p.s.Git
	if source == nil {
		return
	}
	const anyway = "or set git.allowDrift to true"
	if source.Err != nil {
		p.refuse("git", "cannot read branch %s of %s: %v. Push the branch, and check git.knownHosts and the deploy key; %s", git.Branch, git.URL, source.Err, anyway)
	}
	if n := len(source.Differing); n > 0 {
		p.refuse("git.branch", "gitops/ here differs from %s, which Flux follows, in %d files (%q). Push or pull first, %s",
			git.Branch, n, strings.Join(source.Differing[:min(n, 5)], ", "), anyway)
	}
	if source.Stale {
		p.refuse("git.branch", "%s here is not the one on %s, and this folder lacks that branch's latest commit, so the update could undo later edits. "+
			"Pull first, in a git checkout; %s", settings.FileName(p.s.Stack), git.Branch, anyway)
	}
}
