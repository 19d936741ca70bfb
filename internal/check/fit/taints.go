package fit

import (
	"slices"

	"coldstart/internal/finding"
)

// checkTaints reports whether the platform's pods have a node that they may run on.
func (c *stack) checkTaints() bool {
	first := c.Servers[0]
	switch {
	case len(c.UntaintedNodes()) == 0:
		c.report(finding.Taints, finding.Error, "servers",
			"every node has a taint, such as %s on %s, so Flux and the platform can run nowhere; take the taints off a node, or add a worker with taints: []",
			first.HardTaints()[0], first.Name)
	case c.Platform.VMs.Enabled && !slices.ContainsFunc(c.Servers, workload{tolerations: systemTaints}.mayRunOn):
		c.report(finding.Taints, finding.Error, "servers",
			"KubeVirt must run on a server, and each has a taint that it does not tolerate, such as %s on %s; "+
				"use only CriticalAddonsOnly=true:NoExecute or node-role.kubernetes.io/control-plane:NoSchedule, or set platform.vms.enabled to false",
			first.HardTaints(), first.Name)
	default:
		return true
	}
	return false
}
