package k3s

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"coldstart/components/node"
	"coldstart/components/state"
)

const foundingSuffix = "/founding"

// Founding is the record that a cluster exists, and what was fixed when it was made.
type Founding struct {
	Founder     string       `json:"founder"`
	Generation  int          `json:"generation"`
	VIP         netip.Addr   `json:"vip"`
	PodCIDR     netip.Prefix `json:"podCidr"`
	ServiceCIDR netip.Prefix `json:"serviceCidr"`
}

// NodeHistory is how far a node has come.
type NodeHistory struct {
	// Generation and Version are those of the last turn that the node finished; zero if none.
	Generation int
	Version    string
	// Attempted is the version of the last turn that it began.
	Attempted string
	// Unfinished is true if that turn failed or was interrupted.
	Unfinished bool
	// Retired is the generation that was taken out of the cluster, if any.
	Retired int
}

// History is what state remembers of a cluster.
type History struct {
	// Founding is nil until the first server has run.
	Founding *Founding
	Nodes    map[string]NodeHistory
	Restores Restores
	// Restore is set by Restoring alone.
	Restore *Restore
}

// Recall reads the history of the cluster that was registered as name.
func Recall(past state.Snapshot, name string) (History, error) {
	founding, err := state.Recall[Founding](past, name+foundingSuffix)
	restores, errRestores := recallRestores(past, name)
	h := History{Founding: founding, Nodes: map[string]NodeHistory{}, Restores: restores}
	for _, n := range past.Between(name+"/", "/drain") {
		drain, ready := past[name+"/"+n+"/drain"], past[name+"/"+n+"/ready"]
		generation, _ := strconv.Atoi(ready.When("generation")) // zero without a finished turn
		h.Nodes[n] = NodeHistory{
			Generation: generation, Version: ready.When("version"),
			Attempted: drain.When("version"), Unfinished: drain.Stdout != ready.When("run"),
		}
	}
	for _, phase := range []Phase{BeforeJoins, AfterJoins} {
		for line := range strings.Lines(past[name+"/"+string(phase)].Stdout) {
			var d Departure
			if _, err := fmt.Sscan(line, &d.Name, &d.Generation); err == nil {
				n := h.Nodes[d.Name]
				n.Retired = max(n.Retired, d.Generation)
				h.Nodes[d.Name] = n
			}
		}
	}
	return h, cmp.Or(err, errRestores)
}

// Joined reports whether this generation of a node has been part of the cluster.
func (h History) Joined(name string, generation int) bool {
	return generation > 0 && h.Nodes[name].Generation == generation
}

// standing ranks a node by how urgently it needs its turn.
type standing int

const (
	// A member whose last turn failed may be down, and no other may stop until it is back.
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

// order is the order of turns. It does not depend on the order of the list,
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

// Anchor picks the server most likely to be up: a settled one, else any member,
// else the first, which is about to found the cluster.
func (h History) Anchor(servers []*node.Node) *node.Node {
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
