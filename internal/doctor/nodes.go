package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"coldstart/components/record"
	"coldstart/internal/doctor/probe"
	"coldstart/internal/finding"
	preflight "coldstart/internal/plan"
	"coldstart/internal/settings"
)

func replace(n preflight.Node) string {
	if n.Existing {
		return fmt.Sprintf("make it blank (reinstall it, or run `sudo coldstart-uninstall --yes` on it), set %s.generation to %d and run `pulumi up`", n.Key, n.Generation+1)
	}
	return fmt.Sprintf("set %s.generation to %d and run `pulumi up`", n.Key, n.Generation+1)
}

func ifLost(n preflight.Node) string { return "If it will not come back, " + replace(n) }

// nodes gives each node that has a machine at most one finding.
func (e *evaluation) nodes() {
	for _, n := range preflight.Nodes(e.s) {
		seen, booted := e.Nodes[n.Name]
		machine := e.Memory.Machines[n.Name]
		if !booted && !machine.Exists || e.down[n.Name] {
			continue
		}
		built := *cmp.Or(machine.Identity, &n.Identity)
		n.Generation = built.Generation // the settings may already describe its successor
		if e.Memory.Cluster.Nodes[n.Name].Departed.Of(built) {
			e.down[n.Name] = true // the rule on settings, or that on unfinished updates, has the advice
			continue
		}
		if booted && e.Founded() && e.Memory.Cluster.Joined(n.Name, n.Generation) {
			e.joinedNode(n, built, seen)
		} else if cause, next := e.newcomerFault(n, seen); cause != "" {
			e.nodeDown(NodeDown, n, n.Name+" has not finished joining: "+cause, next)
		}
	}
}

func (e *evaluation) joinedNode(n preflight.Node, built record.Identity, seen probe.Node) {
	rule, message := NodeDown, "%s is down: %s"
	cause, next := e.departureFault(n, built)
	if cause == "" {
		cause, next = e.machineFault(n, seen)
	}
	if n.Identity.Role == preflight.Server {
		if cause == "" {
			cause, next = e.memberFault(n)
		}
		if cause != "" {
			rule, message, cause = EtcdMember, "etcd has lost %s: %s", cause+e.etcd.margin()
		}
	}
	if cause == "" {
		cause, next = e.kubeletFault(n)
	}
	switch {
	case cause != "":
		e.nodeDown(rule, n, fmt.Sprintf(message, n.Name, cause), next)
	case seen.Err != nil:
		e.fail(SSHAccess, n.Name, fmt.Sprintf("%s runs, but cannot be examined or updated: %s", n.Name, excerpt(seen.Err.Error())), sshAdvice(n, seen.Err))
	}
}

func (e *evaluation) nodeDown(rule Rule, n preflight.Node, message, next string) {
	e.down[n.Name] = true
	if e.failed(EtcdQuorum) { // no update can replace a node then
		next = strings.TrimSuffix(strings.TrimSuffix(next, ifLost(n)), ". ")
		next = strings.Replace(next, replace(n), "see the finding on etcd's quorum", 1)
	}
	e.fail(rule, n.Name, message, next)
}

// newcomerFault is machineFault for a node that may rightly have no k3s yet, or not even the programs that the probe needs.
func (e *evaluation) newcomerFault(n preflight.Node, seen probe.Node) (cause, next string) {
	// Without a quorum nobody may be able to list the members, and a newcomer that has fallen silent may be one.
	mayVote := n.Identity.Role == preflight.Server && e.Memory.Cluster.Nodes[n.Name].Attempted != "" && e.failed(EtcdQuorum)
	switch {
	case seen.Service == "activating", seen.Service == "failed":
		return e.serviceFault(n, seen)
	case seen.Err != nil && mayVote:
		return e.machineFault(n, seen)
	case seen.Service == "" && e.Memory.Machines[n.Name].Exists:
		return e.vmFault(n)
	}
	return "", ""
}

func sshAdvice(n preflight.Node, err error) string {
	switch {
	case strings.Contains(err.Error(), "host key mismatch"):
		return "another machine has its address, or it was reinstalled. In the second case, " + replace(n)
	case strings.Contains(err.Error(), "unable to authenticate"):
		return "put back the sshPrivateKey that it knows, and change keys only with `coldstart rotate ssh`"
	}
	return "check the way to it from this machine: " + n.Key + ".ssh, ssh.bastion and any firewall"
}

func unit(n preflight.Node) string {
	if n.Identity.Role == preflight.Server {
		return "k3s"
	}
	return "k3s-agent"
}

func journal(n preflight.Node) string {
	return fmt.Sprintf("read `sudo journalctl -u %s` on it. %s", unit(n), ifLost(n))
}

// departureFault finds a node that has left the cluster, which starting or restarting it would not mend.
func (e *evaluation) departureFault(n preflight.Node, built record.Identity) (cause, next string) {
	switch {
	case built.Role == preflight.Server && e.etcd.quorate() && e.etcd.member(n.Node) == nil:
		return "it is no longer a member", replace(n)
	case e.Memory.Cluster.Nodes[n.Name].Departure.Of(built) && e.Cluster.Nodes != nil && e.kubeNode(n.Name) == nil:
		return "an update that did not finish has taken it out of the cluster", replace(n) + ", or move its name to remove"
	}
	return "", ""
}

// machineFault checks what is below Kubernetes: the VM and the service.
func (e *evaluation) machineFault(n preflight.Node, seen probe.Node) (cause, next string) {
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
	return "it does not answer (" + excerpt(seen.Err.Error()) + ")", console + ", and " + sshAdvice(n, seen.Err) + ". " + ifLost(n)
}

func (e *evaluation) serviceFault(n preflight.Node, seen probe.Node) (cause, next string) {
	reasons, separator := "", ". Its journal says: "
	for line := range strings.Lines(seen.Failures) {
		reasons, separator = reasons+separator+excerpt(line), " | "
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
func (e *evaluation) waitsForOthers(n preflight.Node) bool {
	stopped := func(server settings.Node) bool {
		seen, booted := e.Nodes[server.Name]
		if history := e.Memory.Cluster.Nodes[server.Name]; history.Generation == 0 { // a newcomer has no k3s at first
			return history.Attempted != "" && (seen.Err != nil || seen.Service == "failed")
		}
		return booted && seen.Service != "active" && seen.Service != "activating"
	}
	return e.failed(EtcdQuorum) && (n.Identity.Role != preflight.Server || slices.ContainsFunc(e.s.Servers, stopped))
}

// seenByCluster reports whether the rest of the cluster still hears from a node.
func (e *evaluation) seenByCluster(n preflight.Node) bool {
	if !e.Founded() {
		return false
	}
	if m := e.etcd.member(n.Node); m != nil {
		_, answered := e.etcd.health[m.Address]
		return answered
	}
	node := e.kubeNode(n.Name)
	return node != nil && node.Ready().Status == "True"
}

func (e *evaluation) memberFault(n preflight.Node) (cause, next string) {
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

func (e *evaluation) kubeNode(name string) *probe.Object {
	if i := slices.IndexFunc(e.Cluster.Nodes, func(o probe.Object) bool { return o.Metadata.Name == name }); i >= 0 {
		return &e.Cluster.Nodes[i]
	}
	return nil
}

func (e *evaluation) kubeletFault(n preflight.Node) (cause, next string) {
	switch node := e.kubeNode(n.Name); {
	case e.Cluster.Nodes == nil:
	case node == nil:
		return "Kubernetes has no such node", "run `sudo systemctl restart " + unit(n) + "` on it to register it again. " + ifLost(n)
	// A kubelet that reports False is alive, and usually waits for an agent that the Cilium rule reports.
	case node.Ready().Status == "False" && !e.hasReadyAgent(n.Name):
	case node.Ready().Status != "True":
		return "it is not Ready: " + cmp.Or(excerpt(node.Ready().Message), "its kubelet has not reported"), journal(n)
	}
	return "", ""
}
