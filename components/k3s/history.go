package k3s

import (
	"cmp"
	"fmt"
	"slices"

	"coldstart/components/node"
	"coldstart/components/state"
	"coldstart/internal/record"
)

type (
	// History is what state remembers of a cluster.
	History record.History
	// Founding is the record that a cluster exists, and what was fixed when it was made.
	Founding = record.Founding
	// NodeHistory is how far a node has come.
	NodeHistory = record.NodeHistory
	// Departure is one machine that leaves the cluster.
	Departure = record.Departure
	// Restore asks an update to put etcd back to a snapshot.
	Restore = record.Restore
	// Restores holds the IDs of the last restores that began and that finished.
	Restores = record.Restores
)

// RestoreVariable is the environment variable in which `coldstart restore etcd` hands the program a Restore.
const RestoreVariable = record.RestoreVariable

// Recall reads the history of the cluster that was registered as name.
func Recall(past state.Snapshot, name string) (History, error) {
	h, err := record.Recall(past, name)
	return History(h), err
}

// Joined reports whether this generation of a node has been part of the cluster.
func (h History) Joined(name string, generation int) bool {
	return record.History(h).Joined(name, generation)
}

// Restoring is the history of the update that carries out r.
func (h History) Restoring(r Restore) History { return History(record.History(h).Restoring(r)) }

// SnapshotName starts the name of the snapshots taken before a change to version.
func SnapshotName(version string) string { return record.SnapshotName(version) }

// standing ranks a node by how urgently it needs its rollout.
type standing int

const (
	// A member whose last rollout failed may be down, and no other may stop until it is back.
	unfinished standing = iota
	// A newcomer adds to the quorum that the others' restarts draw on.
	newcomer
	settled
)

func (h History) standing(n *node.Node) standing {
	switch {
	case !h.Joined(n.Name, n.Generation):
		return newcomer
	case h.Nodes[n.Name].Unfinished:
		return unfinished
	default:
		return settled
	}
}

// order is the order of rollouts. It does not depend on the order of the list,
// except that the first listed founds a cluster that does not exist yet.
func (h History) order(members []Member) []Member {
	order := slices.Clone(members)
	rest := order
	if h.Founding == nil && len(order) > 0 {
		rest = order[1:]
	}
	slices.SortFunc(rest, func(a, b Member) int {
		return cmp.Or(cmp.Compare(h.standing(a.Node), h.standing(b.Node)), byName(a, b))
	})
	return order
}

// Anchor is another name for ControlHost.
func (h History) Anchor(servers []*node.Node) *node.Node { return h.ControlHost(servers) }

// ControlHost picks the server most likely to be up: a settled one, else any member,
// else the first, which is about to found the cluster.
func (h History) ControlHost(servers []*node.Node) *node.Node {
	for _, want := range []standing{settled, unfinished} {
		if i := slices.IndexFunc(servers, func(n *node.Node) bool { return h.standing(n) == want }); i >= 0 && h.Founding != nil {
			return servers[i]
		}
	}
	return servers[0]
}

// Minor returns the 36 of v1.36.4+k3s1.
func Minor(version string) (int, error) {
	var major, minor int
	_, err := fmt.Sscanf(version, "v%d.%d.", &major, &minor)
	return minor, err
}
