package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"coldstart/internal/doctor/probe"
	"coldstart/internal/preflight"
	"coldstart/internal/record"
)

func replace(n preflight.Node) string {
	if n.Existing {
		return fmt.Sprintf("make it blank (reinstall it, or run coldstart-uninstall on it), set %s.generation to %d and run `pulumi up`", n.Key, n.Generation+1)
	}
	return fmt.Sprintf("set %s.generation to %d and run `pulumi up`", n.Key, n.Generation+1)
}

func ifLost(n preflight.Node) string { return "If it will not come back, " + replace(n) }

// nodes gives each node that has been part of the cluster at most one finding.
func (e *evaluation) nodes() {
	for _, n := range preflight.Nodes(e.s) {
		seen, booted := e.Nodes[n.Name]
		if !booted || e.Memory.Cluster.Nodes[n.Name].Generation == 0 || e.down[n.Name] {
			continue
		}
		built := *cmp.Or(e.Memory.Machines[n.Name].Identity, &n.Identity)
		n.Generation = built.Generation // the settings may already describe its successor
		if e.Memory.Cluster.Nodes[n.Name].Departed.Of(built) {
			e.down[n.Name] = true // the rule on settings, or that on unfinished updates, has the advice
			continue
		}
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
			e.down[n.Name] = true
			if e.failed(EtcdQuorum) { // no update can replace a node then
				next = strings.TrimSuffix(strings.TrimSuffix(next, ifLost(n)), ". ")
				next = strings.Replace(next, replace(n), "see the finding on etcd's quorum", 1)
			}
			e.fail(rule, n.Name, fmt.Sprintf(message, n.Name, cause), next)
		case seen.Err != nil:
			e.fail(SSHAccess, n.Name, fmt.Sprintf("%s runs, but cannot be examined or updated: %s", n.Name, excerpt(seen.Err.Error())), sshAdvice(n, seen.Err))
		}
	}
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
	return fmt.Sprintf("read `journalctl -u %s` on it. %s", unit(n), ifLost(n))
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
		// Without a quorum, k3s stops and starts on the servers that are not at fault.
		if seen.Service == "active" || seen.Service == "activating" && (e.failed(EtcdQuorum) || e.seenByCluster(n)) {
			return "", ""
		}
		return fmt.Sprintf("its %s service is %s", unit(n), cmp.Or(seen.Service, "missing")),
			fmt.Sprintf("run `systemctl start --no-block %s` and %s", unit(n), journal(n))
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

// seenByCluster reports whether the rest of the cluster still hears from a node.
func (e *evaluation) seenByCluster(n preflight.Node) bool {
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
		return "Kubernetes has no such node", "restart " + unit(n) + " on it to register it again. " + ifLost(n)
	// A kubelet that reports False is alive, and usually waits for an agent that the Cilium rule reports.
	case node.Ready().Status == "False" && !e.hasReadyAgent(n.Name):
	case node.Ready().Status != "True":
		return "it is not Ready: " + cmp.Or(excerpt(node.Ready().Message), "its kubelet has not reported"), journal(n)
	}
	return "", ""
}
