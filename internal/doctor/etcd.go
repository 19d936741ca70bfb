package doctor

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"coldstart/components/shell"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

// etcdView is what the servers together know of etcd.
type etcdView struct {
	// members is the best-placed server's list, or nil if none gave one.
	members []plan.Member
	// health holds each member's best answer to any server.
	health map[netip.Addr]plan.Health
	// splitOff are the servers that are healthy in some other cluster.
	splitOff []string
}

func viewEtcd(f *Facts) etcdView {
	v := etcdView{health: map[netip.Addr]plan.Health{}}
	healthy := func(s settings.Node) bool { return f.Machines[s.Name].Health[s.Address].Healthy }
	// A server that is cut off may have an old list. Of two clusters, the larger is taken for the real one.
	weight := func(s settings.Node) int {
		if healthy(s) {
			return 1000 + len(f.Machines[s.Name].Members)
		}
		return len(f.Machines[s.Name].Members)
	}
	v.members = f.Machines[slices.MaxFunc(f.Settings.Servers, func(a, b settings.Node) int { return cmp.Compare(weight(a), weight(b)) }).Name].Members
	for _, s := range f.Settings.Servers {
		node := f.Machines[s.Name]
		if healthy(s) && !slices.ContainsFunc(node.Members, func(m plan.Member) bool { return slices.Contains(v.members, m) }) {
			v.splitOff = append(v.splitOff, s.Name)
		}
		for address, health := range node.Health {
			if !v.health[address].Healthy {
				v.health[address] = health
			}
		}
	}
	return v
}

func (v etcdView) member(n settings.Node) *plan.Member {
	if i := slices.IndexFunc(v.members, func(m plan.Member) bool { return m.Node == n.Name || m.Name == "" && m.Address == n.Address }); i >= 0 {
		return &v.members[i]
	}
	return nil
}

// votes counts the voting members: healthy, answering at all, and in all.
func (v etcdView) votes() (healthy, answering, all int) {
	for _, m := range v.members {
		if m.Learner {
			continue
		}
		all++
		if health, answered := v.health[m.Address]; answered {
			if answering++; health.Healthy {
				healthy++
			}
		}
	}
	return healthy, answering, all
}

// quorate needs only one healthy member, since a member without a quorum is not healthy.
func (v etcdView) quorate() bool {
	return slices.ContainsFunc(v.members, func(m plan.Member) bool {
		return v.health[m.Address].Healthy && !slices.Contains(v.splitOff, m.Node)
	})
}

// margin says how much more the cluster can lose, for the end of a finding about a member.
func (v etcdView) margin() string {
	healthy, _, all := v.votes()
	switch {
	case !v.quorate():
		return ""
	case healthy <= all/2+1:
		return fmt.Sprintf(". %d of %d members are healthy; losing one more stops the cluster", healthy, all)
	}
	return fmt.Sprintf(". %d of %d members are healthy", healthy, all)
}

func (e *evaluation) quorum() {
	v := e.etcd
	for _, name := range v.splitOff {
		e.down[name] = true
		e.fail(EtcdSplit, name, name+" runs a second etcd cluster, apart from the other servers",
			"run `sudo systemctl disable --now k3s` on it at once, or both will announce the VIP. Then raise its generation and run `pulumi up`")
	}
	if v.quorate() {
		return
	}
	_, answering, all := v.votes()
	var alarm string
	for _, m := range v.members {
		if reason := v.health[m.Address].Reason; strings.Contains(reason, "ALARM") {
			alarm = reason
		}
	}
	const restore = "If they are gone for good, restore a snapshot as docs/recovery.md describes"
	switch {
	case strings.Contains(alarm, "NOSPACE"):
		e.fail(EtcdQuorum, "etcd", "etcd takes no writes: "+plan.Excerpt(alarm),
			"run `sudo systemctl restart --no-block k3s` on each server in turn: as it starts, k3s defragments its member and clears that member's alarm. "+
				"If the alarm returns, raise the quota as docs/recovery.md describes")
	case alarm != "":
		e.fail(EtcdQuorum, "etcd", "etcd takes no writes: "+plan.Excerpt(alarm), "restore a snapshot as docs/recovery.md describes")
	case e.Cluster.Err == nil: // the API has just read from it
		e.unsure(EtcdQuorum, "etcd", "etcd has a quorum, but its members could not be seen", "restore SSH access to a server, and check that port 2381 answers on its address")
	case all == 0:
		e.fail(EtcdQuorum, "etcd", "etcd answers on no server", "bring the servers back, as the next findings say; if there are none, read `sudo journalctl -u k3s` on one. "+restore)
	case answering > all/2:
		e.fail(EtcdQuorum, "etcd", fmt.Sprintf("etcd has no quorum, although %d of %d members run", answering, all),
			"check that the servers reach each other on port 2380, and read `sudo journalctl -u k3s` on one")
	default:
		e.fail(EtcdQuorum, "etcd", fmt.Sprintf("etcd has no quorum: %d of %d members answer, and it needs %d", answering, all, all/2+1),
			"bring the others back, as the next findings say; the API and the VIP then return unaided. "+restore)
	}
}

// strayMembers count against the quorum, though no server of the stack is behind them.
func (e *evaluation) strayMembers() {
	for _, m := range e.etcd.members {
		if slices.ContainsFunc(e.s.Servers, func(s settings.Node) bool { return s.Name == m.Node || m.Name == "" && s.Address == m.Address }) {
			continue
		}
		name := cmp.Or(m.Node, m.Address.String())
		if _, ours := e.State.Machines[name]; ours { // the rules on settings and on unfinished updates report it
			continue
		}
		e.warn(plan.EtcdMember, name, fmt.Sprintf("etcd has a member %s at %s that is not among the stack's servers", name, m.Address), e.removal(m))
	}
}

// removal says how to take a member out of etcd. A node has no etcdctl, and k3s removes a voter only through its Node.
func (e *evaluation) removal(m plan.Member) string {
	const request = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %q, "labels": {"node-role.kubernetes.io/etcd": "true"}, "annotations": ` +
		`{"etcd.k3s.cattle.io/node-name": %q, "etcd.k3s.cattle.io/node-address": "%s", "etcd.k3s.cattle.io/remove": "true"}}}`
	switch {
	case m.Learner || m.Name == "":
		return "stop k3s at that address. The servers drop a learner that has made no progress for five minutes"
	case e.Cluster.Nodes == nil || e.kubeNode(m.Node) != nil:
		return "stop k3s there, and remove it with `kubectl delete node " + m.Node + "`"
	}
	return fmt.Sprintf("it has no Node, so make one that asks k3s to remove it: `echo %s | kubectl create -f -`. Once this finding has gone, run `kubectl delete node %s`",
		shell.Quote(fmt.Sprintf(request, m.Node, m.Name, m.Address)), m.Node)
}
