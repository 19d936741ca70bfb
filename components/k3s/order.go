package k3s

import (
	"cmp"
	"slices"

	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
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

func (a Args) isDown(m Member) bool { return slices.Contains(a.Down, m.Node.Name) }

// serverOrder puts the servers that are down first. No other may stop until they are back.
func (a Args) serverOrder() []Member {
	order := rolloutOrder(a.History, a.Servers)
	down := slices.DeleteFunc(slices.Clone(order), func(m Member) bool { return !a.isDown(m) })
	return append(down, slices.DeleteFunc(order, a.isDown)...)
}

// rollServers registers every server's rollout, after start, and returns a fingerprint of their runs.
// etcd admits one new member at a time, and survives one restart at a time.
func (k *K3s) rollServers(children component.Children, name string, order []Member, start pulumi.Resource) pulumi.StringOutput {
	rolls := k.endOutage(children, name, order, start)
	previous := []pulumi.Resource{start}
	for _, r := range rolls {
		previous = append(previous, r.ready)
	}
	founding := k.args.History.Founding == nil
	var runs pulumi.StringArray
	for i, m := range order {
		if i >= len(rolls) {
			t, after := k.serverRollout(order, i), previous
			if founding { // A new cluster has no quorum to keep, so only the installs take turns.
				t.installAfter, after = previous[0], []pulumi.Resource{start}
			}
			r := k.roll(children, name, t, after...)
			rolls, previous = append(rolls, r), []pulumi.Resource{r.ready}
		}
		runs = append(runs, rolls[i].run)
		if i == 0 {
			// From here on a blank server may only join, so nobody else starts before this is stored.
			recorded := children.Remember(name+record.FoundingSuffix, k.args.founding(m.Node), previous...)
			previous = []pulumi.Resource{recorded}
		}
	}
	return component.Combine(runs)
}

// endOutage rolls the servers that are down together, if none is serving. They are the first of order.
// No server is touched until each has confirmed that it is still down.
func (k *K3s) endOutage(children component.Children, name string, order []Member, start pulumi.Resource) []rolled {
	var drains []*remote.Command
	confirmed := children
	for i, m := range order {
		if !k.args.Outage || !k.args.isDown(m) {
			break
		}
		t := k.serverRollout(order, i)
		t.outage, t.drainer = true, m.Node
		drain := k.drain(children, name, t, start)
		drains, confirmed = append(drains, drain), confirmed.Following(drain)
	}
	var rolls []rolled
	for i, drain := range drains {
		t := k.serverRollout(order, i)
		t.outage = true
		rolls = append(rolls, k.bringBack(confirmed, name, t, drain))
	}
	return rolls
}
