package fit

import (
	"cmp"
	"fmt"
	"slices"

	"coldstart/internal/finding"
	"coldstart/internal/settings"
)

const (
	// kernelShare is about the part of a VM's memory that the kubelet never sees.
	kernelShare = 0.03
	// longhornShare is the part of each node's cores that Longhorn's instance manager requests.
	longhornShare = 0.12
)

// resource is something that pods request of a node.
type resource struct {
	// key is its setting, and sizeFormat that setting's value.
	key, sizeFormat string
	amount          func(float64) string
	request         func(workload) float64
	// allocatable is what a node offers, once raised to at least size.
	allocatable func(n settings.Node, size int) float64
}

var resources = []resource{
	{
		key: "memory", sizeFormat: "%dGB",
		amount:  func(bytes float64) string { return fmt.Sprintf("%.1f GiB", bytes/gib) },
		request: func(w workload) float64 { return w.memory },
		allocatable: func(n settings.Node, size int) float64 {
			return max(float64(n.Memory)*mib, float64(size)*gib)*(1-kernelShare) - float64(n.ReservedMemory)*mib
		},
	},
	{
		key: "cores", sizeFormat: "%d",
		amount:      func(cores float64) string { return fmt.Sprintf("%.1f cores", cores) },
		request:     func(w workload) float64 { return w.cpu },
		allocatable: func(n settings.Node, size int) float64 { return float64(max(n.Cores, size)) * (1 - longhornShare) },
	},
}

// checkRequests refuses a stack whose pods do not fit, and warns of one whose pods fit only while every node is up.
func (c *stack) checkRequests() {
	workloads, nodes := c.workloads(), c.Nodes()
	for _, r := range resources {
		slices.SortStableFunc(workloads, func(a, b workload) int { return cmp.Compare(r.request(b), r.request(a)) })
		left, down := c.withoutLargest(nodes, func(n settings.Node) float64 {
			if len(n.HardTaints()) > 0 {
				return 0
			}
			return r.allocatable(n, 0)
		})
		severity, when, on := finding.Error, "", nodes
		if r.schedule(workloads, nodes, 0) {
			if r.schedule(workloads, left, 0) {
				continue
			}
			severity, when, on = finding.Warning, " while "+down+" is down or drained", left
		}
		remedy := "run less"
		if size := least(func(size int) bool { return r.schedule(workloads, left, size) }); size > 0 {
			remedy = fmt.Sprintf("raise each node's %s to "+r.sizeFormat+", add a worker, or run less", r.key, size)
		}
		requested, offered := r.totals(workloads, on)
		c.report(finding.Capacity, severity, "nodeDefaults."+r.key,
			"the pods do not fit%s: they request %s, the largest is %s with %s, and the nodes offer them %s together; %s",
			when, r.amount(requested), workloads[0].name, r.amount(r.request(workloads[0])), r.amount(offered), remedy)
	}
}

// schedule reports whether every pod finds a node. The largest go first, each to the fullest node
// that has room. The real scheduler packs less tightly, so a stack that fails here fails there.
func (r resource) schedule(largestFirst []workload, nodes []settings.Node, size int) bool {
	free := make([]float64, len(nodes))
	for i, n := range nodes {
		free[i] = r.allocatable(n, size)
		for _, w := range largestFirst {
			if w.replicas == everyNode && w.mayRunOn(n) {
				free[i] -= r.request(w)
			}
		}
		if free[i] < 0 {
			return false
		}
	}
	for _, w := range largestFirst {
		request := r.request(w)
		for waiting := float64(w.replicas); waiting > 0 && request > 0; {
			best := -1
			for i, n := range nodes {
				if free[i] >= request && (best < 0 || free[i] < free[best]) && w.mayRunOn(n) {
					best = i
				}
			}
			if best < 0 {
				return false
			}
			placed := min(waiting, float64(int64(free[best]/request)))
			free[best], waiting = free[best]-placed*request, waiting-placed
		}
	}
	return true
}

// totals leaves out the tainted nodes, which most pods cannot use.
func (r resource) totals(workloads []workload, nodes []settings.Node) (requested, offered float64) {
	untainted := 0
	for _, n := range nodes {
		if len(n.HardTaints()) == 0 {
			untainted, offered = untainted+1, offered+r.allocatable(n, 0)
		}
	}
	for _, w := range workloads {
		if w.replicas == everyNode {
			w.replicas = untainted
		}
		requested += float64(w.replicas) * r.request(w)
	}
	return requested, offered
}
