package k3s

import (
	"cmp"
	"fmt"
	"slices"

	"coldstart/components/node"
	"coldstart/components/record"
)

// Recall reads the history of the cluster that was registered as name.
func Recall(past record.Snapshot, name string) (record.History, error) {
	return record.Recall(past, name)
}

// standing ranks a node by how urgently it needs its rollout.
type standing int

const (
	// A member whose last rollout failed may be down, and no other may stop until it is back.
	unfinished standing = iota
	// A newcomer adds to the quorum that the others' restarts draw on.
	newcomer
	settled
)

func standingOf(h record.History, n *node.Node) standing {
	switch {
	case !h.Joined(n.Name, n.Generation):
		return newcomer
	case h.Nodes[n.Name].Unfinished:
		return unfinished
	default:
		return settled
	}
}

// rolloutOrder is the order of rollouts. It does not depend on the order of the list,
// except that the first listed founds a cluster that does not exist yet.
func rolloutOrder(h record.History, members []Member) []Member {
	order := slices.Clone(members)
	rest := order
	if h.Founding == nil && len(order) > 0 {
		rest = order[1:]
	}
	slices.SortFunc(rest, func(a, b Member) int {
		return cmp.Or(cmp.Compare(standingOf(h, a.Node), standingOf(h, b.Node)), byName(a, b))
	})
	return order
}

// ControlHost picks the server most likely to be up: a settled one, else any member,
// else the first, which is about to found the cluster.
func ControlHost(h record.History, servers []*node.Node) *node.Node {
	for _, want := range []standing{settled, unfinished} {
		if i := slices.IndexFunc(servers, func(n *node.Node) bool { return standingOf(h, n) == want }); i >= 0 && h.Founding != nil {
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
