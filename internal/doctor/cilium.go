package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"coldstart/internal/finding"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// apiHost returns a Cilium agent's KUBERNETES_SERVICE_HOST. literal is false if it comes from another object.
func apiHost(spec corev1.PodSpec) (host string, literal bool) {
	literal = true
	for _, c := range spec.Containers {
		for _, env := range c.Env {
			if c.Name == "cilium-agent" && env.Name == "KUBERNETES_SERVICE_HOST" {
				host, literal = env.Value, env.ValueFrom == nil // the last one wins
			}
		}
	}
	return host, literal
}

func (e *evaluation) hasReadyAgent(node string) bool {
	return slices.ContainsFunc(e.Cluster.Agents, func(p corev1.Pod) bool {
		return p.Spec.NodeName == node &&
			slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == "Ready" && c.Status == "True" })
	})
}

// agentHosts returns what the agent on each node dials. The process's own
// environment is preferred to its pod's, and the DaemonSet's is never used: an
// agent keeps what it started with.
func (e *evaluation) agentHosts() (hosts map[string]string, unknown []string) {
	hosts = map[string]string{}
	for _, pod := range e.Cluster.Agents {
		node := pod.Spec.NodeName
		switch host, literal := apiHost(pod.Spec); {
		case node == "" || pod.Status.Phase == "Failed" || pod.Status.Phase == "Succeeded":
		case literal:
			hosts[node] = host
		case e.Machines[node].CiliumHost == "" && !e.down[node]:
			unknown = append(unknown, node)
		}
	}
	for node, seen := range e.Machines {
		if seen.CiliumHost != "" {
			hosts[node] = seen.CiliumHost
		}
	}
	return hosts, unknown
}

func (e *evaluation) cilium() {
	vip := e.State.Cluster.Founding.VIP.String()
	hosts, unknown := e.agentHosts()
	if len(unknown) > 0 {
		e.unsure(CiliumEndpoint, "cilium", "cannot tell what the Cilium agent dials on "+finding.Some(unknown)+": its pod takes that from another object",
			"set k8sServiceHost to ${K3S_API_HOST} in gitops/cilium/values.yaml")
	}
	next := "make sure that gitops/cilium/values.yaml on the branch has `k8sServiceHost: ${K3S_API_HOST}`, run `pulumi up`, " +
		"then `flux reconcile helmrelease cilium -n kube-system --force`"
	declaresVIP := slices.ContainsFunc(e.Cluster.Cilium, func(w appsv1.DaemonSet) bool {
		host, _ := apiHost(w.Spec.Template.Spec)
		return host == vip
	})
	for _, node := range slices.Sorted(maps.Keys(hosts)) {
		if hosts[node] == vip {
			continue
		}
		if declaresVIP {
			next = fmt.Sprintf("the DaemonSet is right, so restart the agent: `kubectl -n kube-system delete pod -l k8s-app=cilium --field-selector spec.nodeName=%s`", node)
		}
		e.fail(CiliumEndpoint, node, fmt.Sprintf("the Cilium agent on %s %s, not the VIP %s", node, e.dialling(hosts[node]), vip), next)
	}
	e.agents(hosts, vip)
}

func (e *evaluation) dialling(host string) string {
	if host == "" {
		return "has no KUBERNETES_SERVICE_HOST, so it dials a Service that only it could serve"
	}
	for _, n := range e.s.Nodes() {
		if host == n.Address.String() || host == n.Name {
			return fmt.Sprintf("would stop following the cluster if %s went down: its KUBERNETES_SERVICE_HOST is %s", n.Name, host)
		}
	}
	return "has KUBERNETES_SERVICE_HOST " + host
}

// agents reports the working nodes that have no ready agent.
func (e *evaluation) agents(hosts map[string]string, vip string) {
	if e.Cluster.Agents == nil || e.failed(VIPHolder) {
		return
	}
	if len(e.Cluster.Agents) == 0 {
		e.fail(CiliumAgent, "cilium", "no Cilium agent exists, so no pod has a network", "run `pulumi up`; if that changes nothing, see `kubectl -n kube-system describe daemonset cilium`")
		return
	}
	for _, node := range e.Cluster.Nodes {
		name := node.Name
		if host, known := hosts[name]; e.down[name] || e.hasReadyAgent(name) || known && host != vip {
			continue
		}
		state, next := "missing", "see `kubectl -n kube-system describe daemonset cilium`"
		if i := slices.IndexFunc(e.Cluster.Agents, func(p corev1.Pod) bool { return p.Spec.NodeName == name }); i >= 0 {
			state, next = cmp.Or(podFault(e.Cluster.Agents[i]), "not ready"), podAdvice("kubectl", e.Cluster.Agents[i])
		}
		e.fail(CiliumAgent, name, fmt.Sprintf("the Cilium agent on %s is %s", name, state), next)
	}
}
