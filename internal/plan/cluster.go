package plan

import (
	"slices"
	"strings"

	"coldstart/components/record"
	"coldstart/internal/settings"
)

const rebuild = "To change it, build the cluster again and bring its data back: follow \"Move the VIP or change the ranges\" in docs/operations.md"

// quorum counts etcd's members. Removals need no majority of their own: they happen one at a time, each shrinking etcd, after any joins.
func (p *planner) quorum() {
	var joined, members, staying, removed int
	var lost []string
	live, known := p.cluster()
	for name, past := range p.State.Machines {
		if past.Identity == nil || past.Identity.Role != Server {
			continue
		}
		history, hasJoined := p.State.Cluster.Nodes[name], p.State.Cluster.Joined(name, past.Identity.Generation)
		isLost, stays := p.Replaces(name) || !past.Exists, past.Exists && !p.leaves(name)
		// Only the cluster knows of one whose joining or leaving was interrupted. A preview leaves that to the update.
		inEtcd := hasJoined && (stays || !history.Departure.Of(*past.Identity)) || p.facts == nil && !isLost && history.Attempted != ""
		if known {
			inEtcd = live.holds(*past.Identity)
		}
		if inEtcd {
			members++
		}
		if inEtcd && isLost {
			lost = append(lost, name)
		}
		if hasJoined {
			joined++
		}
		if hasJoined && stays {
			staying++
		} else if hasJoined && !isLost && !history.Departed.Of(*past.Identity) {
			removed++
		}
	}
	slices.Sort(lost)
	switch {
	case 2*len(lost) >= members && len(lost) > 0 && (staying > 0 || removed == 0):
		p.refuse("servers", "without %s, %d of etcd's %d members are left, which is no majority. Replace one server at a time, "+
			"adding two first if there is only one. If they are already lost, restore a snapshot: see docs/recovery.md",
			strings.Join(lost, ", "), members-len(lost), members)
	case staying == 0 && joined > 0:
		p.refuse("servers", "keeps none of the cluster's servers, so nothing would hold its data. "+
			"Keep those that run, add the new servers, and remove the old ones in a later update")
	}
	if p.State.HasMembers() && !slices.ContainsFunc(p.s.Servers, func(n settings.Node) bool { return !p.Replaces(n.Name) }) {
		p.refuse("servers", "are all being replaced; keep at least one as it is")
	}
}

func (p *planner) addressing(was record.Founding) {
	n := p.s.Network
	if n.VIP != was.VIP {
		p.refuse("network.vip", "%s is not the %s that every certificate, worker and Cilium agent of this cluster uses; set it back. %s", n.VIP, was.VIP, rebuild)
	}
	if n.PodCIDR != was.PodCIDR {
		p.refuse("network.podCidr", "%s is not the %s that this cluster was founded with; set it back. %s", n.PodCIDR, was.PodCIDR, rebuild)
	}
	if n.ServiceCIDR != was.ServiceCIDR {
		p.refuse("network.serviceCidr", "%s is not the %s that this cluster was founded with; set it back. %s", n.ServiceCIDR, was.ServiceCIDR, rebuild)
	}
}
