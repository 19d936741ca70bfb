package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"coldstart/internal/finding"
	"coldstart/internal/kube"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

func ifLost(n plan.Node) string { return "If it will not come back, " + n.Replacement() }

// nodes gives each node that has a machine at most one finding.
func (e *evaluation) nodes() {
	for _, n := range plan.Nodes(e.s) {
		seen, booted := e.Machines[n.Name]
		machine := e.State.Machines[n.Name]
		if !booted && !machine.Exists || e.down[n.Name] {
			continue
		}
		built := *cmp.Or(machine.Identity, &n.Identity)
		n.Generation = built.Generation // the settings may already describe its successor
		if e.State.Cluster.Nodes[n.Name].Departed.Of(built) {
			e.down[n.Name] = true // the rule on unfinished updates has the advice
			continue
		}
		if booted && e.State.Founded() && e.State.Cluster.Joined(n.Name, n.Generation) {
			e.joinedNode(n, seen)
		} else if cause, next := e.newcomerFault(n, seen); cause != "" {
			e.nodeDown(plan.NodeDown, n, n.Name+" has not finished joining: "+cause, next)
		}
	}
}

func (e *evaluation) joinedNode(n plan.Node, seen plan.Report) {
	rule, message := plan.NodeDown, "%s is down: %s"
	cause, next := e.machineFault(n, seen)
	if n.IsServer() {
		if cause == "" {
			cause, next = e.memberFault(n)
		}
		if cause != "" {
			rule, message, cause = plan.EtcdMember, "etcd has lost %s: %s", cause+e.etcd.margin()
		}
	}
	if cause == "" {
		cause, next = e.kubeletFault(n)
	}
	planned := func(f plan.Finding) bool { return f.Rule == plan.SSHAccess && f.Object == n.Name }
	switch {
	case cause != "":
		e.nodeDown(rule, n, fmt.Sprintf(message, n.Name, cause), next)
	case seen.Err != nil && !slices.ContainsFunc(e.findings, planned):
		e.fail(plan.SSHAccess, n.Name, fmt.Sprintf("%s runs, but cannot be examined or updated: %s", n.Name, plan.Excerpt(seen.Err.Error())), sshAdvice(n, seen))
	}
}

func (e *evaluation) nodeDown(rule plan.Rule, n plan.Node, message, next string) {
	e.down[n.Name] = true
	if e.failed(EtcdQuorum) { // no update can replace a node then
		next = strings.TrimSuffix(strings.TrimSuffix(next, ifLost(n)), ". ")
		next = strings.Replace(next, n.Replacement(), "see the finding on etcd's quorum", 1)
	}
	e.fail(rule, n.Name, message, next)
}

// newcomerFault is machineFault for a node that may rightly have no k3s yet, or not even the programs that the probe needs.
func (e *evaluation) newcomerFault(n plan.Node, seen plan.Report) (cause, next string) {
	// Without a quorum nobody may be able to list the members, and a newcomer that has fallen silent may be one.
	mayVote := n.IsServer() && e.State.Cluster.Nodes[n.Name].Attempted != "" && e.failed(EtcdQuorum)
	switch {
	case seen.Service == "activating", seen.Service == "failed":
		return e.serviceFault(n, seen)
	case seen.Err != nil && mayVote:
		return e.machineFault(n, seen)
	case seen.Service == "" && e.State.Machines[n.Name].Exists:
		return e.vmFault(n)
	}
	return "", ""
}

func sshAdvice(n plan.Node, seen plan.Report) string {
	if seen.Login == plan.OtherHostKey {
		return "another machine has its address, or it was reinstalled. In the second case, " + n.Replacement()
	}
	return "check the way to it from this machine: " + n.Key + ".ssh, ssh.bastion and any firewall"
}

func unit(n plan.Node) string {
	if n.IsServer() {
		return "k3s"
	}
	return "k3s-agent"
}

func journal(n plan.Node) string {
	return fmt.Sprintf("read `sudo journalctl -u %s` on it. %s", unit(n), ifLost(n))
}

// machineFault checks what is below Kubernetes: the VM and the service.
func (e *evaluation) machineFault(n plan.Node, seen plan.Report) (cause, next string) {
	if seen.Err == nil {
		return e.serviceFault(n, seen)
	}
	if cause, next = e.vmFault(n); cause != "" || e.seenByCluster(n) {
		return cause, next
	}
	console := "open its console in Proxmox"
	if n.Existing {
		console = "look at its console"
	}
	return "it does not answer (" + plan.Excerpt(seen.Err.Error()) + ")", console + ", and " + sshAdvice(n, seen) + ". " + ifLost(n)
}

func (e *evaluation) serviceFault(n plan.Node, seen plan.Report) (cause, next string) {
	reasons, separator := "", ". Its journal says: "
	for line := range strings.Lines(seen.Failures) {
		reasons, separator = reasons+separator+plan.Excerpt(line), " | "
	}
	switch {
	case seen.Service == "active":
	case seen.Service != "activating":
		return fmt.Sprintf("its %s service is %s%s", unit(n), cmp.Or(seen.Service, "missing"), reasons),
			fmt.Sprintf("run `sudo systemctl start --no-block %s` and %s", unit(n), journal(n))
	case e.waitsForOthers(n):
	// A k3s that fails late in each start is heard from for a moment every time.
	case seen.Restarts > 1 || !e.seenByCluster(n):
		return fmt.Sprintf("its %s service is still starting, after %s%s", unit(n), finding.Count(seen.Restarts, "restart"), reasons),
			"if that names an option of k3s.serverConfig or k3s.nodeConfig, correct it and run `pulumi up`. Otherwise " + journal(n)
	}
	return "", ""
}

// waitsForOthers reports whether a lost quorum explains why k3s does not start on a node. On a server it does
// only if another member is off or stopped. If all of them are starting, each may have a fault of its own.
func (e *evaluation) waitsForOthers(n plan.Node) bool {
	stopped := func(server settings.Node) bool {
		seen, booted := e.Machines[server.Name]
		if history := e.State.Cluster.Nodes[server.Name]; history.Generation == 0 { // a newcomer has no k3s at first
			return history.Attempted != "" && (seen.Err != nil || seen.Service == "failed")
		}
		return booted && seen.Service != "active" && seen.Service != "activating"
	}
	return e.failed(EtcdQuorum) && (!n.IsServer() || slices.ContainsFunc(e.s.Servers, stopped))
}

// seenByCluster reports whether the rest of the cluster still hears from a node.
func (e *evaluation) seenByCluster(n plan.Node) bool {
	if !e.State.Founded() {
		return false
	}
	if m := e.etcd.member(n.Node); m != nil {
		_, answered := e.etcd.health[m.Address]
		return answered
	}
	node := e.kubeNode(n.Name)
	return node != nil && node.Ready().Status == "True"
}

func (e *evaluation) memberFault(n plan.Node) (cause, next string) {
	if !e.etcd.quorate() {
		return "", ""
	}
	switch m := e.etcd.member(n.Node); {
	case m == nil:
	case m.Learner:
		return "it is a learner, which has no vote", "give it a minute to catch up, then " + journal(n)
	case !e.etcd.health[m.Address].Healthy:
		return "k3s runs, but its member is not healthy", "check that it reaches the other servers on port 2380, and " + journal(n)
	}
	return "", ""
}

func (e *evaluation) kubeNode(name string) *kube.Object {
	if i := slices.IndexFunc(e.Cluster.Nodes, func(o kube.Object) bool { return o.Name == name }); i >= 0 {
		return &e.Cluster.Nodes[i]
	}
	return nil
}

func (e *evaluation) kubeletFault(n plan.Node) (cause, next string) {
	switch node := e.kubeNode(n.Name); {
	case node == nil: // the planner reports a Node that is missing
	// A kubelet that reports False is alive, and usually waits for an agent that the Cilium rule reports.
	case node.Ready().Status == "False" && !e.hasReadyAgent(n.Name):
	case node.Ready().Status != "True":
		return "it is not Ready: " + cmp.Or(plan.Excerpt(node.Ready().Message), "its kubelet has not reported"), journal(n)
	}
	return "", ""
}

// staleLists is the age at which apt's lists say little about security updates.
const staleLists = 30 * 24 * time.Hour

// packages reports the nodes that share a need together, since one edit serves them all.
func (e *evaluation) packages() {
	var behind, updates, rebooting, stale []string
	generation := e.s.OS.Generation
	for _, n := range e.s.Nodes() {
		generation = max(generation, e.State.Cluster.Nodes[n.Name].OS)
		p, asked := e.Packages[n.Name]
		if !asked || e.down[n.Name] {
			continue
		}
		if p.Reboot != "" {
			rebooting = append(rebooting, fmt.Sprintf("%s (%s)", n.Name, p.Reboot))
		}
		switch {
		case p.Err != nil:
			e.unsure(SecurityUpdates, n.Name, "apt could not be asked: "+plan.Excerpt(p.Err.Error()), "run `sudo apt-get -s upgrade` on "+n.Name)
		case len(p.Security) > 0:
			behind, updates = append(behind, n.Name), append(updates, p.Security...)
		case e.Now.Sub(p.Listed) > staleLists:
			stale = append(stale, n.Name)
		}
	}
	const key = "os.generation"
	next := fmt.Sprintf("set %s to %d and run `pulumi up`, which upgrades and reboots one drained node at a time", key, generation+1)
	if updates = slices.Compact(slices.Sorted(slices.Values(updates))); len(updates) > 0 {
		e.warn(SecurityUpdates, key, fmt.Sprintf("%s on %s: %s", finding.Count(len(updates), "pending security update"), finding.Some(behind), finding.Some(updates)), next)
	}
	if len(stale) > 0 {
		e.unsure(SecurityUpdates, key, "the package lists are over 30 days old on "+finding.Some(stale), "run `sudo apt-get update` there and ask again, or "+next)
	}
	if len(rebooting) > 0 {
		e.warn(RebootPending, key, "a reboot is pending on "+finding.Some(rebooting), next)
	}
}
