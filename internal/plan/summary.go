package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"coldstart/components/record"
)

// nodeWork says what the update does to the nodes, one line for each kind of work.
func (p *planner) nodeWork() (lines []string) {
	var work groups
	history := p.State.Cluster
	for _, n := range p.Nodes {
		role := n.Identity.Role
		switch {
		case p.Replaces(n.Name) && n.Existing:
			work.add("replace", role, n.Name, "", "each leaves the cluster, and joins again as the blank machine that you have made of it")
		case p.Replaces(n.Name):
			work.add("replace", role, n.Name, "", "each gets a blank VM; "+p.deletion(n.Name))
		case history.Restore != nil:
			work.add("restore etcd on", role, n.Name, "", "k3s and every container stop, and the snapshot is loaded")
		case !history.Joined(n.Name, n.Generation) && n.Existing:
			work.add("add", role, n.Name, "", "each is an existing machine, on which nothing is formatted")
		case !history.Joined(n.Name, n.Generation):
			work.add("add", role, n.Name, "", "")
		case n.editsDisks():
			work.add("grow or add disks on", role, n.Name, "", "this needs no restart")
		}
	}
	for _, r := range p.Restarts {
		pace := ", one at a time"
		if !r.Node.IsServer() && p.s.Rollout.WorkerBatch > 1 {
			pace = fmt.Sprintf(", %d at a time", p.s.Rollout.WorkerBatch)
		}
		work.add("restart", r.Node.Identity.Role, r.Node.Name, pace, strings.Join(r.Reasons, ", "))
	}
	for _, d := range p.Removed {
		past, effect := p.State.Machines[d.Name], p.deletion(d.Name)
		if past.IsExisting() {
			effect = "the machine stays, and k3s is stopped there once it has left the cluster; " + leftBehind
		}
		work.add("remove", cmp.Or(past.Identity, &record.Identity{Role: "node"}).Role, d.Name, "", effect)
	}
	for _, g := range work {
		lines = append(lines, g.String())
	}
	if len(lines) == 0 {
		lines = []string{"no node is added, restarted or removed"}
	}
	if end, known := record.KubeconfigEnds(history.Past, p.State.Name); known && end.Sub(p.now) < record.RenewalWindow {
		lines = append(lines, "renew the kubeconfig, whose certificate ends on "+end.UTC().Format(time.DateOnly)+"; afterwards, save any copy of it again")
	}
	return append(lines, p.Snapshots.summary()...)
}

func (p *planner) deletion(name string) string {
	switch {
	case !p.State.Machines[name].Exists || p.State.Cluster.Restore != nil:
		return "the old VM is gone, with the replicas that it held"
	case p.State.Blank(name):
		return "the old VM has never booted, and is deleted"
	case !p.State.Founded():
		return "the old VM and its disks are deleted"
	}
	return "the old VM and its disks are deleted once the cluster confirms that it has left and holds no last replica"
}

// assurance ends the summary of an update that works on nodes.
func (p *planner) assurance() []string {
	switch {
	case len(p.Removed) > 0:
		return []string{"leave the wait for Flux's tiers to the next update, so that no app holds up a removal"}
	case len(p.Replaced) == 0 && p.State.Cluster.Restore == nil && (p.WorksOnNodes() || !p.State.Founded()):
		return []string{"no VM is replaced, no data is lost"}
	}
	return nil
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
