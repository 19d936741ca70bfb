package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"coldstart/components/record"
	"coldstart/internal/settings"
)

// Restart is a member of the cluster that the update drains and restarts.
type Restart struct {
	Node    Node
	Reasons []string
}

// Restarts returns the members that restart. configs holds, by role, the fingerprint of k3s's configuration.
func (p Plan) Restarts(s *settings.Settings, memory Memory, configs map[string]string) []Restart {
	var restarts []Restart
	for _, n := range p.Nodes {
		if n.Current == nil || !memory.Cluster.Joined(n.Name, n.Generation) {
			continue
		}
		was, r := memory.Cluster.Nodes[n.Name], Restart{Node: n}
		differs := func(format string, from, to any) {
			if from != to {
				r.Reasons = append(r.Reasons, fmt.Sprintf(format, from, to))
			}
		}
		differs("k3s %v → %v", was.Attempted, s.Versions.K3s)
		differs("cores %v → %v", was.Shape.Cores, n.shape().Cores)
		differs("memory %v → %v GB", float64(was.Shape.MemoryMiB)/1024, float64(n.shape().MemoryMiB)/1024)
		differs("CPU type %v → %v", was.Shape.CPUType, n.CPUType)
		differs("PCI devices [%v] → [%v]", was.Shape.PCI, n.shape().PCI)
		differs("USB devices [%v] → [%v]", was.Shape.USB, n.shape().USB)
		differs("MAC address %v → %v", cmp.Or(was.Shape.MAC, "automatic"), cmp.Or(n.shape().MAC, "automatic"))
		differs("MTU %v → %v", mtuText(was.Shape.MTU), mtuText(n.shape().MTU))
		differs("further network cards [%v] → [%v]", was.Shape.NICs, n.shape().NICs)
		differs("guest agent %v → %v", was.Shape.GuestAgent, n.shape().GuestAgent)
		differs("memory reserved for the system %v → %v MB", was.ReservedMiB, int(n.ReservedMemory))
		if was.Config != configs[n.Identity.Role] {
			r.Reasons = append(r.Reasons, "k3s's configuration changes (its options, registries, etcd snapshots or DNS)")
		}
		if next := was.NextOS(s.OS.Generation); next > was.OS {
			r.Reasons = append(r.Reasons, fmt.Sprintf("OS generation %d upgrades the packages, with a reboot where needed", next))
		}
		if n.NeedsGPUDrivers() && !was.GPUDrivers {
			r.Reasons = append(r.Reasons, "GPU drivers and firmware are installed, with a reboot where needed")
		}
		if was.Unfinished {
			r.Reasons = append(r.Reasons, "the last rollout did not finish")
		}
		if len(r.Reasons) > 0 {
			restarts = append(restarts, r)
		}
	}
	return restarts
}

// WorksOnNodes reports whether the update adds, restarts, replaces or removes a node of a cluster that exists.
func (p Plan) WorksOnNodes(memory Memory, restarts []Restart) bool {
	return memory.Cluster.Founding != nil && (len(restarts)+len(p.Removed) > 0 ||
		slices.ContainsFunc(p.Nodes, func(n Node) bool { return !memory.Cluster.Joined(n.Name, n.Generation) || n.editsDisks() }))
}

// Summary says in plain words what the update does to the nodes, one line for each kind of work.
func (p Plan) Summary(s *settings.Settings, memory Memory, restarts []Restart) []string {
	var work groups
	for _, n := range p.Nodes {
		role := n.Identity.Role
		switch {
		case p.Replaces(n.Name) && n.Existing:
			work.add("replace", role, n.Name, "", "each leaves the cluster, and joins again as the blank machine that you have made of it")
		case p.Replaces(n.Name):
			work.add("replace", role, n.Name, "", "each gets a blank VM; "+deletion(memory))
		case memory.Cluster.Restore != nil:
			work.add("restore etcd on", role, n.Name, "", "k3s and every container stop, and the snapshot is loaded")
		case !memory.Cluster.Joined(n.Name, n.Generation) && n.Existing:
			work.add("add", role, n.Name, "", "each is an existing machine, on which nothing is formatted")
		case !memory.Cluster.Joined(n.Name, n.Generation):
			work.add("add", role, n.Name, "", "")
		case n.editsDisks():
			work.add("grow or add disks on", role, n.Name, "", "this needs no restart")
		}
	}
	for _, r := range restarts {
		pace := ", one at a time"
		if r.Node.Identity.Role == Worker && s.Rollout.WorkerBatch > 1 {
			pace = fmt.Sprintf(", %d at a time", s.Rollout.WorkerBatch)
		}
		work.add("restart", r.Node.Identity.Role, r.Node.Name, pace, strings.Join(r.Reasons, ", "))
	}
	for _, d := range p.Removed {
		past, effect := memory.Machines[d.Name], deletion(memory)
		if past.IsExisting() {
			effect = "the machine stays, and k3s is stopped there once it has left the cluster; " + leftBehind
		}
		work.add("remove", cmp.Or(past.Identity, &record.Identity{Role: "node"}).Role, d.Name, "", effect)
	}

	var lines []string
	for _, g := range work {
		lines = append(lines, g.String())
	}
	lines = append(lines, p.Snapshots.Summary()...)
	switch {
	case len(p.Removed) > 0:
		return append(lines, "leave the wait for Flux's tiers to the next update, so that no app holds up a removal")
	case len(p.Replaced) > 0:
		return lines
	case len(lines) == 0:
		return []string{"no node is added, restarted or removed"}
	}
	return append(lines, "no VM is replaced, no data is lost")
}

func deletion(memory Memory) string {
	if memory.Cluster.Founding == nil || memory.Cluster.Restore != nil {
		return "the old VM and its disks are deleted"
	}
	return "the old VM and its disks are deleted once the cluster confirms that it has left and holds no last replica"
}

// group is the nodes of one role that get the same work for the same reason.
type group struct {
	verb, role, pace, reason string
	names                    []string
}

type groups []*group

func (all *groups) add(verb, role, name, pace, reason string) {
	i := slices.IndexFunc(*all, func(g *group) bool { return g.verb == verb && g.role == role && g.reason == reason })
	if i < 0 {
		i, *all = len(*all), append(*all, &group{verb: verb, role: role, pace: pace, reason: reason})
	}
	(*all)[i].names = append((*all)[i].names, name)
}

func (g group) String() string {
	names := strings.Join(g.names, ", ")
	text := fmt.Sprintf("%s %d %ss%s (%s)", g.verb, len(g.names), g.role, g.pace, names)
	if len(g.names) == 1 {
		text = fmt.Sprintf("%s 1 %s (%s)", g.verb, g.role, names)
	}
	return strings.TrimSuffix(text+": "+g.reason, ": ")
}
