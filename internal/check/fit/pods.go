package fit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
	"coldstart/internal/settings"
)

// everyNode is the replica count of a DaemonSet.
const everyNode = -1

// workload is a number of like pods.
type workload struct {
	name        string
	replicas    int
	memory, cpu float64
	tolerations []build.Fields
}

func (w workload) mayRunOn(n settings.Node) bool {
	return !slices.ContainsFunc(n.HardTaints(), func(taint settings.Taint) bool {
		return !slices.ContainsFunc(w.tolerations, func(t build.Fields) bool {
			return cmp.Or(t.Text("key"), taint.Key) == taint.Key && cmp.Or(t.Text("effect"), taint.Effect) == taint.Effect
		})
	})
}

var (
	anyTaint = []build.Fields{{}}
	// systemTaints are those that k3s's add-ons and KubeVirt's control plane tolerate.
	systemTaints = []build.Fields{
		{"key": "CriticalAddonsOnly"},
		{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"},
		{"key": "node-role.kubernetes.io/master", "effect": "NoSchedule"},
	}
)

// unlisted are the pods that no manifest of ours describes, with their makers' requests.
// They are by the type of the object that brings them; "" is for k3s and Flux.
var unlisted = map[string][]workload{
	"": {
		{"coredns", 2, 70 * mib, 0.1, systemTaints},
		{"metrics-server", 1, 70 * mib, 0.1, systemTaints},
		{"Flux's controllers", 6, 64 * mib, 0.1, nil},
	},
	"kubevirt.io/KubeVirt": {
		{"virt-operator", 2, 450 * mib, 0.01, systemTaints},
		{"virt-api", 2, 500 * mib, 0.005, systemTaints},
		{"virt-controller", 2, 275 * mib, 0.01, systemTaints},
		{"virt-handler", everyNode, 325 * mib, 0.01, nil},
	},
	"cdi.kubevirt.io/CDI":       {{"cdi-operator", 1, 150 * mib, 0.1, nil}, {"CDI's controllers", 3, 150 * mib, 0.1, nil}},
	"k8s.keycloak.org/Keycloak": {{"keycloak-operator", 1, 450 * mib, 0.3, nil}},
}

// daemonSets are the parts of a chart's values that describe a pod on every node.
var daemonSets = map[string][]string{"cilium": {"", "envoy"}, "longhorn": {"longhornManager"}, "alloy": {"alloy"}, "velero": {"nodeAgent"}}

// launcherOverhead is about what KubeVirt adds to a guest's memory, besides its page tables.
const launcherOverhead = 280 * mib

// workloads lists the pods that run all the time. Jobs are left out, since they can wait for room.
func (c *stack) workloads() []workload {
	var all []workload
	present, deployments := map[string]bool{"": true}, map[string]bool{}
	for _, o := range c.objects {
		present[o.Type()] = true
		spec := o.Body.Map("spec")
		w, pod := workload{name: o.String(), replicas: count(spec, "replicas", "instances")}, spec.Map("template", "spec")
		switch o.Type() {
		case "apps/DaemonSet":
			w.replicas = everyNode
			fallthrough
		case "apps/Deployment", "apps/StatefulSet":
			deployments[o.Name], w.tolerations = true, pod.Items("tolerations")
			for _, container := range pod.Items("containers") {
				w.add(container.Map("resources"))
			}
		case "postgresql.cnpg.io/Cluster", "k8s.keycloak.org/Keycloak":
			w.tolerations = append(spec.Items("affinity", "tolerations"), spec.Items("scheduling", "tolerations")...)
			w.add(spec.Map("resources"))
		case "kubevirt.io/VirtualMachine":
			if spec.Text("runStrategy") == "Halted" {
				continue
			}
			w.add(pod.Map("domain", "resources"))
			w.memory = cmp.Or(w.memory, build.Quantity(pod.Get("domain", "memory", "guest")))*513/512 + launcherOverhead
			w.cpu, w.tolerations = cmp.Or(w.cpu, float64(count(pod.Map("domain", "cpu"), "cores"))/10), pod.Items("tolerations")
		default:
			continue
		}
		all = append(all, w)
	}
	for _, objectType := range slices.Sorted(maps.Keys(unlisted)) {
		for _, w := range unlisted[objectType] {
			// An operator that has been vendored is among the manifests.
			if present[objectType] && !deployments[w.name] {
				all = append(all, w)
			}
		}
	}
	for _, r := range c.releases {
		all = append(all, chartWorkloads(r)...)
	}
	return all
}

// add counts a container. Kubernetes takes a limit as the request where there is none.
func (w *workload) add(resources build.Fields) {
	request := func(name string) float64 {
		if value := resources.Get("requests", name); value != nil {
			return build.Quantity(value)
		}
		return build.Quantity(resources.Get("limits", name))
	}
	w.memory, w.cpu = w.memory+request("memory"), w.cpu+request("cpu")
}

// count is the first of the keys that holds a number, or else 1.
func count(f build.Fields, keys ...string) int {
	for _, key := range keys {
		if n, ok := f.Int(key); ok {
			return max(n, 0)
		}
	}
	return 1
}

// chartWorkloads goes by the names that charts give their values. It does not see a chart's own defaults.
func chartWorkloads(r *tree.Release) (all []workload) {
	eachPart(r.Values, nil, func(keys []string, part build.Fields) {
		w := workload{name: r.String(), replicas: count(part, "replicas", "replicaCount"), tolerations: part.Items("tolerations")}
		if slices.Contains(daemonSets[r.Chart], strings.Join(keys, ".")) {
			w.replicas, w.tolerations = everyNode, anyTaint
		}
		if len(keys) == 0 || keys[len(keys)-1] != "container" {
			w.add(part.Map("resources"))
			w.add(part.Map("container", "resources"))
		}
		if w.memory+w.cpu > 0 {
			all = append(all, w)
		}
	})
	return all
}

// eachPart visits every mapping in a chart's values that is not switched off.
func eachPart(part build.Fields, keys []string, visit func(keys []string, part build.Fields)) {
	if part == nil || part.Get("enabled") == false {
		return
	}
	visit(keys, part)
	for _, key := range slices.Sorted(maps.Keys(part)) {
		eachPart(part.Map(key), append(slices.Clip(keys), key), visit)
	}
}
