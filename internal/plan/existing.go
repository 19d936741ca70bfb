package plan

import (
	"fmt"
	"strings"

	"coldstart/components/record"
)

const (
	leftBehind = "its files, with the cluster's secrets, stay until you run coldstart-uninstall there, and the data under /var/mnt stays after that too"
	addAgain   = "move its name to remove and run pulumi up; then list the node anew"
)

// sameMachine refuses what no generation allows. Pulumi deletes a VM that is no longer registered only at the
// end of the update, when it may have joined as the existing machine; and k3s would run on at an old address.
func (p *planner) sameMachine(n Node, past record.Machine) bool {
	switch {
	case past.Identity == nil && !past.Exists:
		return true
	case n.Existing && !past.IsExisting():
		p.refuse(n.Key+".existing", "%s is a VM that this stack made, and this edit would delete it with its disks. Undo the edit. To give the name to another machine, %s", n.Name, addAgain)
	case !n.Existing && past.IsExisting():
		p.refuse(n.Key+".existing", "%s is an existing machine, and a VM cannot take its place while it is in the cluster. Set this to true again, or %s", n.Name, addAgain)
	case n.Existing && n.Address != past.Identity.Address:
		p.refuse(n.Key+".address", "%s cannot change from %s to %s and keep its place in the cluster. Undo the edit, or %s", n.Name, past.Identity.Address, n.Address, addAgain)
	default:
		return true
	}
	return false
}

// keptExisting judges the edits of an existing machine that stays.
func (p *planner) keptExisting(n Node, past record.Machine) {
	for _, c := range destructiveChanges(n.Key, *past.Identity, n.Identity) {
		p.refuse(c.key, "%s cannot change from %s to %s and keep its place in the cluster. Undo the edit, or %s", n.Name, c.from, c.to, addAgain)
	}
	if known := strings.TrimSpace(past.HostKey); n.HostKey != "" && known != "" && n.HostKey != known {
		p.refuse(n.Key+".hostKey", "is not the key that %s showed when it was added, which is %q. Correct it; or, if you have reinstalled the machine, set this node's generation to %d",
			n.Name, known, n.Generation+1)
	}
}

// newMachines refuses the existing machines that cannot join.
func (p *planner) newMachines() {
	live, known := p.cluster()
	for _, n := range p.State.NewMachines(p.s) {
		found, was := p.facts.Inspections[n.Name], p.State.Machines[n.Name].Identity
		f := Finding{Rule: ExistingMachine, Key: n.Key, Object: n.Name, Blocks: true}
		switch {
		case found.Login == OtherHostKey:
			f.Message, f.Next = Excerpt(found.Err.Error()), "see that this is the machine you mean, and set "+n.Key+".hostKey to the line in its /etc/ssh/ssh_host_ed25519_key.pub"
		case found.Err != nil:
			f.Message, f.Next = Excerpt(found.Err.Error()), fmt.Sprintf("it must be on, with an SSH server, and let %[1]s in with sudo. To make that account, run there as root:\n"+
				"  useradd -m -s /bin/bash %[1]s; echo '%[1]s ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/coldstart\n"+
				"  su %[1]s -c 'umask 077; mkdir -p ~/.ssh; echo %[2]s >>~/.ssh/authorized_keys'", p.s.SSH.User, found.PublicKey)
		case found.Obstacle == "":
			continue
		case was != nil && (!known || live.holds(*was)) && !p.State.Cluster.Nodes[n.Name].Departed.Of(*was):
			f.Key += ".generation"
			f.Message = fmt.Sprintf("%d is above the %d that %s has, but an existing machine is never wiped, and this one is not blank", n.Generation, was.Generation, n.Name)
			f.Next = fmt.Sprintf("set it back to %d. To rebuild it, %s", was.Generation, addAgain)
		default:
			f.Message, f.Next, _ = strings.Cut(n.Name+" "+found.Obstacle, ". ")
		}
		p.report(f)
	}
}

// removedMachines notes the removed existing machines on which k3s cannot be stopped.
func (p *planner) removedMachines() {
	for _, d := range p.Removed {
		if p.State.Machines[d.Name].IsExisting() && p.facts.Machines[d.Name].Login != LoggedIn {
			p.Silent = append(p.Silent, d.Name)
			p.warn("%s does not answer, so k3s cannot be stopped there, and may try to join again when the machine is back. "+
				"Run coldstart-uninstall on it before it returns to this network", d.Name)
		}
	}
}
