package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"coldstart/components/record"
	"coldstart/internal/settings"
)

const (
	leftBehind = "its files, with the cluster's secrets, stay until you run coldstart-uninstall there, and the data under /var/mnt stays after that too"
	addAgain   = "move its name to remove and run pulumi up; then list the node anew"
)

func existingIdentity(n settings.Node, role string) record.Identity {
	identity := record.Identity{Name: n.Name, Role: role, Generation: n.Generation, Address: n.Address, Existing: true, SSHHost: n.SSH.Host, SSHPort: n.SSH.Port}
	for _, d := range n.Disks {
		identity.Disks = append(identity.Disks, record.Disk{Name: d.Name})
	}
	return identity
}

// Unlisted is the way in to an existing machine that only state knows.
func Unlisted(past record.Machine) settings.Node {
	was := past.Identity
	return settings.Node{Name: was.Name, Address: was.Address, HostKey: past.HostKey, SSH: settings.Forward{Host: was.SSHHost, Port: was.SSHPort}}
}

// sameMachine refuses what no generation allows. Pulumi deletes a VM that is no longer registered only at the
// end of the update, when it may have joined as the existing machine; and k3s would run on at an old address.
func (j *judge) sameMachine(n Node, past record.Machine) bool {
	switch {
	case past.Identity == nil && !past.Exists:
		return true
	case n.Existing && !past.IsExisting():
		j.refuse(n.Key+".existing", "%s is a VM that this stack made, and this edit would delete it with its disks. Undo the edit. To give the name to another machine, %s", n.Name, addAgain)
	case !n.Existing && past.IsExisting():
		j.refuse(n.Key+".existing", "%s is an existing machine, and a VM cannot take its place while it is in the cluster. Set this to true again, or %s", n.Name, addAgain)
	case n.Existing && n.Address != past.Identity.Address:
		j.refuse(n.Key+".address", "%s cannot change from %s to %s and keep its place in the cluster. Undo the edit, or %s", n.Name, past.Identity.Address, n.Address, addAgain)
	default:
		return true
	}
	return false
}

// keptExisting judges the edits of an existing machine that stays.
func (j *judge) keptExisting(n Node, past record.Machine) {
	for _, c := range destructiveChanges(n.Key, *past.Identity, n.Identity) {
		j.refuse(c.key, "%s cannot change from %s to %s and keep its place in the cluster. Undo the edit, or %s", n.Name, c.from, c.to, addAgain)
	}
	if known := strings.TrimSpace(past.HostKey); n.HostKey != "" && known != "" && n.HostKey != known {
		j.refuse(n.Key+".hostKey", "is not the key that %s showed when it was added, which is %q. Correct it; or, if you have reinstalled the machine, set this node's generation to %d",
			n.Name, known, n.Generation+1)
	}
}

// lastVMs keeps Proxmox in the settings for the checks that come before a VM's deletion.
func (j *judge) lastVMs() {
	if j.memory.HasVMs() && j.s.Proxmox.Endpoint == "" {
		j.refuse("proxmox.endpoint", "is missing, and the stack still has VMs. Keep it and proxmoxToken until an update has removed them")
	}
}

// HasVMs reports whether state holds any VM.
func (m Memory) HasVMs() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.Machines)), func(past record.Machine) bool { return past.Exists && !past.IsExisting() })
}

// Arrivals returns the existing machines that are to join as blank ones.
func (p Plan) Arrivals(memory Memory) []Node {
	return slices.DeleteFunc(slices.Clone(p.Nodes), func(n Node) bool {
		past := memory.Machines[n.Name]
		return !n.Existing || past.Exists && (!past.IsExisting() || n.Generation <= past.Identity.Generation)
	})
}

// Inspection is what stands in the way of an existing machine's joining. The zero value is nothing.
type Inspection struct {
	// Err is why it could not be asked.
	Err error
	// Obstacle is what it answered, with the remedy.
	Obstacle string
	// PublicKey is the one that it must accept.
	PublicKey string
}

// Advice says what is wrong with the machine, and what to do. Both are empty if it is fit.
func (i Inspection) Advice(s *settings.Settings, n Node) (fault, remedy string) {
	switch {
	case i.Err != nil && strings.Contains(i.Err.Error(), "host key mismatch"):
		return i.Err.Error(), "Make sure that this is the machine you mean, and set " + n.Key + ".hostKey to the line in its /etc/ssh/ssh_host_ed25519_key.pub"
	case i.Err != nil:
		return i.Err.Error(), fmt.Sprintf("It must be on, with an SSH server, and let %[1]s in with sudo. To make that account, run there as root:\n"+
			"  useradd -m -s /bin/bash %[1]s; echo '%[1]s ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/coldstart\n"+
			"  su %[1]s -c 'umask 077; mkdir -p ~/.ssh; echo %[2]s >>~/.ssh/authorized_keys'", s.SSH.User, i.PublicKey)
	case i.Obstacle != "":
		fault, remedy, _ = strings.Cut(n.Name+" "+i.Obstacle, ". ")
	}
	return fault, remedy
}

// arrivals refuses the existing machines that cannot join. live may be nil.
func (j *judge) arrivals(f Facts, live *Membership) {
	for _, n := range j.plan.Arrivals(j.memory) {
		found, was := f.Inspections[n.Name], j.memory.Machines[n.Name].Identity
		switch fault, remedy := found.Advice(j.s, n); {
		case fault == "":
		case found.Obstacle != "" && was != nil && (live == nil || live.holds(*was)) && !j.memory.Cluster.Nodes[n.Name].Departed.Of(*was):
			j.refuse(n.Key+".generation", "%d is above the %d that %s has, but an existing machine is never wiped, and this one is not blank; set it back to %[2]d. To rebuild it, %[4]s",
				n.Generation, was.Generation, n.Name, addAgain)
		default:
			j.refuse(n.Key, "%s. %s", fault, remedy)
		}
	}
}

// silence notes the removed machines on which k3s cannot be stopped.
func (j *judge) silence(f Facts) (warnings []string) {
	j.plan.Silent = f.Silent
	for _, d := range j.plan.Removed {
		// A restore stops only the listed nodes, so this one would run the old etcd beside the restored one.
		if j.memory.Cluster.Restore != nil && j.memory.Machines[d.Name].IsExisting() && !slices.Contains(f.Silent, d.Name) {
			j.refuse("remove", "%s still runs, and the restore would not stop it. List it again until the restore is done, or switch it off", d.Name)
		}
	}
	for _, name := range f.Silent {
		warnings = append(warnings, fmt.Sprintf("%s does not answer, so k3s cannot be stopped there, and may try to join again when the machine is back. "+
			"Run coldstart-uninstall on it before it returns to this network", name))
	}
	return warnings
}
