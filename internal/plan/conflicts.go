package plan

import (
	"fmt"

	"coldstart/internal/finding"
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
