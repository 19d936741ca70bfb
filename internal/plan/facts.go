package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"coldstart/components/record"
	"coldstart/internal/settings"
)

// Facts are what the live checks found before an update. A preview has the zero value.
type Facts struct {
	// Servers holds each server that was asked, by name.
	Servers map[string]ServerStatus
	// Guests holds Proxmox's VMs and containers by id. It is nil if Proxmox did not answer.
	Guests map[int]Guest
	// Answering are the claims whose address some machine already has.
	Answering []Claim
	// Mapped holds the hosts of each resource mapping that the token may use, by kind/name. It is read only for Plan.DeviceEdits.
	Mapped map[string][]string
	// Bridges holds, by host, those that the token may use. It is read only for Plan.CardEdits.
	Bridges map[string][]string
	// Inspections holds, by name, the answers of Plan.Arrivals.
	Inspections map[string]Inspection
	// Silent are the removed existing machines that cannot be logged in to.
	Silent []string
}

// ServerStatus is one server's answer.
type ServerStatus struct {
	// LoggedIn is true if SSH worked, and KeyRejected if only the login key was at fault.
	LoggedIn, KeyRejected bool
	// Down is true if k3s is installed there and its API does not answer.
	Down bool
	// Cluster is nil unless both etcd and the API answer there.
	Cluster *Membership
}

// Membership is who is in the cluster now.
type Membership struct {
	// Etcd holds the members' addresses.
	Etcd []netip.Addr `json:"etcd"`
	// Ready holds every Node by name, and whether it is Ready.
	Ready map[string]bool `json:"ready"`
}

// Guest is a VM or container in Proxmox. Its name is unknown while its host is down.
type Guest struct {
	Name, Host string
	// ForeignDisks are the slots of disks that were added by hand. They are read only for Plan.DiskEdits.
	ForeignDisks []string
	// Devices are the mappings of its passed devices by slot, read only for Plan.DeviceEdits. One that root added has none.
	Devices map[string]string
	// Cards are the MAC addresses of its network cards by slot, read only for Plan.CardEdits.
	Cards map[string]string
}

func (g Guest) String() string {
	what := "a guest"
	if g.Name != "" {
		what = fmt.Sprintf("%q", g.Name)
	}
	return what + " on " + cmp.Or(g.Host, "a host that the token cannot see")
}

// DiskEdits returns the kept nodes that grow or gain a disk.
func (p Plan) DiskEdits() []Node {
	return slices.DeleteFunc(slices.Clone(p.Nodes), func(n Node) bool { return !n.editsDisks() })
}

// ControlHost names a server that keeps its VM and answers, if any does. One whose API answers comes first.
func (p Plan) ControlHost(memory Memory, f Facts) string {
	best, bestRank := "", 0
	for _, n := range p.Nodes {
		status, rank := f.Servers[n.Name], 0
		if n.Current == nil || !memory.Cluster.Joined(n.Name, n.Generation) {
			continue
		}
		for _, good := range []bool{status.LoggedIn, status.Cluster != nil, status.Cluster != nil && !memory.Cluster.Nodes[n.Name].Unfinished} {
			if good {
				rank++
			}
		}
		if rank > bestRank {
			best, bestRank = n.Name, rank
		}
	}
	return best
}

// Down names the servers that keep their machines and whose k3s is not serving. It is an outage if no server
// may be serving, and those that are down outnumber those that cannot be asked, so that they can make a quorum.
func (p Plan) Down(memory Memory, f Facts) (down []string, outage bool) {
	if memory.Cluster.Founding == nil || memory.Cluster.Restore != nil {
		return nil, false
	}
	silent, serving := 0, false
	for _, n := range p.Nodes {
		switch status, asked := f.Servers[n.Name]; {
		case !asked:
		case status.Down && n.Current != nil:
			down = append(down, n.Name)
		case status.Down || !status.LoggedIn:
			silent++
		case status.Cluster != nil || memory.Cluster.Joined(n.Name, n.Generation):
			serving = true
		}
	}
	return down, !serving && len(down) > silent
}

// Confirm holds a plan against the facts. It returns the plan with dead nodes
// leaving first and what the owner should know, or every reason to refuse.
func Confirm(s *settings.Settings, memory Memory, plan Plan, restarts []Restart, f Facts) (Plan, []string, error) {
	j := &judge{s: s, memory: memory, plan: plan}
	j.vacancy(f)
	j.login(f)
	j.upgradeInOutage(f)
	j.devices(f)
	j.cards(f)
	warnings, live := append(j.whereabouts(f), j.silence(f)...), f.Servers[plan.ControlHost(memory, f)].Cluster
	j.arrivals(f, live)
	if live != nil {
		j.membership(*live)
		j.replacements(f, *live)
		j.stoppedServers(f, restarts)
	}
	return j.plan, warnings, errors.Join(j.refusals...)
}

// login catches a key that was replaced by hand. Steps that are not due never log in, so nothing else would.
func (j *judge) login(f Facts) {
	var rejecting []string
	for _, name := range slices.Sorted(maps.Keys(f.Servers)) {
		if f.Servers[name].LoggedIn {
			return
		}
		if f.Servers[name].KeyRejected {
			rejecting = append(rejecting, name)
		}
	}
	if len(rejecting) > 0 {
		j.refuse("sshPrivateKey", "is not accepted by %s. Put the earlier key back, from git's history of %s or the recovery kit; "+
			"then change it with `coldstart rotate ssh --stack %s`", strings.Join(rejecting, ", "), settings.FileName(j.s.Stack), j.s.Stack)
	}
}

// whereabouts compares each VM's host with state. The plugin sends every change to the host that state has.
func (j *judge) whereabouts(f Facts) (warnings []string) {
	if f.Guests == nil {
		return nil
	}
	changing := map[string]bool{}
	for _, n := range j.plan.Nodes {
		changing[n.Name] = n.Current == nil || n.reshaped() || n.editsDisks() || n.Protect != n.Current.Protected
		if slots := f.Guests[n.VMID].ForeignDisks; n.editsDisks() && len(slots) > 0 {
			j.refuse(n.Key+".disks", "this edit would detach the disks that were added to %s in Proxmox (%s). Detach them yourself for this update, and attach them again after it",
				n.Name, strings.Join(slots, ", "))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(j.memory.Machines)) {
		past := j.memory.Machines[name]
		if !past.Exists || past.Identity == nil || past.IsExisting() {
			continue
		}
		switch g, found := f.Guests[past.Identity.ID]; {
		case !found: // also while a replacement is half done, which a refresh does not change
			warnings = append(warnings, fmt.Sprintf("Proxmox has no VM %d for %s. If you deleted it, run pulumi refresh", past.Identity.ID, name))
		case g.Name != "" && g.Name != name:
			j.refuse("vmId", "VM %d is called %q in Proxmox, not %s. If you renamed it, rename it back. If it is another VM, which this "+
				"update could change or delete, drop %s/%s/vm from state with `pulumi state delete`", past.Identity.ID, g.Name, name, record.Cluster, name)
		case g.Host == past.Host:
		case departs(j.plan.Replaced, name) || departs(j.plan.Removed, name):
			// A refresh passes over a VM that was deleted to be replaced, so it never finds a successor that state missed.
			j.refuse("host", "the VM of %s is on %s, not %s, and this update deletes it. Run pulumi refresh first. If you see this again "+
				"after that, an update was killed while it made the new VM: delete that blank VM in Proxmox", name, g.Host, past.Host)
		case changing[name]:
			j.refuse("host", "%s has been migrated from %s to %s, and this update changes its VM. Run pulumi refresh first", name, past.Host, g.Host)
		default:
			warnings = append(warnings, fmt.Sprintf("%s has been migrated from %s to %s. Run pulumi refresh to follow it", name, past.Host, g.Host))
		}
	}
	return warnings
}

func (m Membership) holds(machine record.Identity) bool {
	if machine.Role == Server {
		return slices.Contains(m.Etcd, machine.Address)
	}
	_, registered := m.Ready[machine.Name]
	return registered
}

// membership refuses a node that state takes for a member and the cluster does not.
func (j *judge) membership(live Membership) {
	for _, n := range j.plan.Nodes {
		history := j.memory.Cluster
		wasIn := history.Joined(n.Name, n.Generation) || departs(j.plan.CalledOff, n.Name) && history.Nodes[n.Name].Attempted != ""
		switch {
		case n.Current == nil || !wasIn || live.holds(n.Identity):
		case n.Current.Protected && !n.Protect: // it can be neither replaced nor removed until this update has run
		case n.Identity.Role == Worker && !departs(j.plan.CalledOff, n.Name):
			j.refuse(n.Key, "%s has no Node. If that was deleted by mistake, run `systemctl restart k3s-agent` on it. If its removal was begun, "+
				"it has already been taken out of the cluster: set this node's generation to %d, or move its name to remove", n.Name, n.Generation+1)
		default:
			j.hasLeft(n, n.Generation)
		}
	}
}

// replacements lets only one running node be replaced, since its replicas and its vote are missing until it is back.
func (j *judge) replacements(f Facts, live Membership) {
	var running, dead []record.Departure
	var names []string
	for _, d := range j.plan.Replaced {
		machine := j.memory.Machines[d.Name].Identity
		if status, asked := f.Servers[d.Name]; machine != nil && live.holds(*machine) && (asked && status.Cluster != nil || !asked && live.Ready[d.Name]) {
			running, names = append(running, d), append(names, d.Name)
		} else {
			dead = append(dead, d)
		}
	}
	if j.plan.Replaced = slices.Concat(dead, running); len(running) > 1 {
		j.refuse("generation", "%s are all running, and would be replaced at once. Raise one node's generation at a time", strings.Join(names, " and "))
	}
}

// stoppedServers refuses to restart servers while one is off, unless the update itself may start that one.
func (j *judge) stoppedServers(f Facts, restarts []Restart) {
	if !slices.ContainsFunc(restarts, func(r Restart) bool { return r.Node.Identity.Role == Server }) {
		return
	}
	for _, n := range j.plan.Nodes {
		history := j.memory.Cluster.Nodes[n.Name]
		if status, asked := f.Servers[n.Name]; asked && !status.LoggedIn && n.Current != nil && !history.Unfinished && history.Shape == n.shape() {
			j.refuse(n.Key, "%s does not answer over SSH, and this update restarts servers, which could lose quorum while one is down. "+
				"Start it; or first set its generation to %d, or move its name to remove, in an update of its own", n.Name, n.Generation+1)
		}
	}
}
