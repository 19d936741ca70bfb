package plan

import (
	"strings"

	"coldstart/internal/settings"
)

// SnapshotMove says where the etcd snapshots that were taken on request go when servers leave. Only the server
// that took one has it, unlike the scheduled ones. Each node has the host key that state recorded.
type SnapshotMove struct {
	// From are the servers that leave, and To those that stay.
	From, To []settings.Node
}

func (p *planner) snapshotMove() (m SnapshotMove) {
	history := p.State.Cluster
	if !p.State.HasMembers() { // in a restore, no machine that leaves is there to ask
		return m
	}
	for _, server := range p.State.Booted(p.s) {
		past, n := p.State.Machines[server.Name], p.listed(server.Name)
		switch blank := p.State.Blank(server.Name) || past.IsExisting() && p.Replaces(server.Name); {
		case past.Identity.Role != Server || !past.Exists || blank:
		case p.leaves(server.Name):
			m.From = append(m.From, server)
		case n != nil && history.Joined(n.Name, n.Generation):
			m.To = append(m.To, server)
		}
	}
	return m
}

// summary is the plan's line about those snapshots. It has none if no server leaves.
func (m SnapshotMove) summary() []string {
	if len(m.From) == 0 {
		return nil
	}
	var names []string
	for _, n := range m.From {
		names = append(names, n.Name)
	}
	return []string{"first copy the named and before- snapshots of etcd from " + strings.Join(names, ", ") +
		" to a server that stays; those that are only on a server that does not answer over SSH are lost"}
}
