package plan

import (
	"slices"
	"strings"

	"coldstart/internal/settings"
)

// SnapshotMove says where the etcd snapshots that were taken on request go when servers leave. Only the server
// that took one has it, unlike the scheduled ones. Each node has the host key that state recorded.
type SnapshotMove struct {
	// From are the servers that leave, and To those that stay.
	From, To []settings.Node
}

func (j *judge) snapshotMove() (m SnapshotMove) {
	history := j.memory.Cluster
	if history.Founding == nil {
		return m
	}
	forwards := map[string]settings.Forward{}
	for _, n := range j.plan.Nodes {
		forwards[n.Name] = n.SSH
		if n.Identity.Role == Server && n.Current != nil && n.Current.HostKey != "" && (history.Joined(n.Name, n.Generation) || history.Restore != nil) {
			n.HostKey = n.Current.HostKey
			m.To = append(m.To, n.Node)
		}
	}
	for _, d := range slices.Concat(j.plan.Replaced, j.plan.Removed) {
		past := j.memory.Machines[d.Name]
		blank := past.HostKey == "" || past.IsExisting() && j.plan.Replaces(d.Name)
		if !past.Exists || blank || past.Identity == nil || past.Identity.Role != Server {
			continue
		}
		server := Unlisted(past)
		if forward, listed := forwards[d.Name]; listed {
			server.SSH = forward
		}
		m.From = append(m.From, server)
	}
	return m
}

// Summary is the plan's line about those snapshots. It has none if no server leaves.
func (m SnapshotMove) Summary() []string {
	if len(m.From) == 0 {
		return nil
	}
	var names []string
	for _, n := range m.From {
		names = append(names, n.Name)
	}
	servers := strings.Join(names, ", ")
	if len(m.To) == 0 {
		return []string{"lose the etcd snapshots that are only on " + servers + ", since no server stays; first download those that you need with `coldstart snapshot get`"}
	}
	return []string{"first copy the named and before- snapshots of etcd from " + servers + " to a server that stays; those that are only on a server that does not answer over SSH are lost"}
}
