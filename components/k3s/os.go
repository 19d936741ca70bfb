package k3s

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/node"
	"coldstart/components/shell"
	"coldstart/components/step"
)

// osGeneration is the node's, or zero if none was ever asked for. It is a trigger of both the drain and
// the upgrade, which therefore never runs on a node that was not drained for it.
func (k *K3s) osGeneration(n *node.Node) int {
	return k.args.History.Nodes[n.Name].NextOS(k.args.OSGeneration)
}

// upgradeOS registers the steps that upgrade a drained node's packages and see it back, and returns the last.
func (k *K3s) upgradeOS(children component.Children, name string, t rollout, drained pulumi.Resource) pulumi.Resource {
	n := t.Node
	if k.osGeneration(n) == 0 {
		return drained
	}
	return k.mayReboot(children, name+"/os-upgrade", name+"/back-from-reboot", n, drained, step.Step{
		Script:   clusterFunctions + shell.Reboot + file("os_upgrade.sh"),
		Vars:     k.args.Timeouts.vars(step.Values{"NODE": pulumi.String(n.Name), "OUTAGE": step.Flag(t.outage)}),
		Triggers: step.Values{"os": step.Number(k.osGeneration(n)), "generation": step.Number(n.Generation)},
	})
}

// loadDrivers registers the steps that reboot a node if its baseline has installed a GPU's drivers, and returns the last.
// They follow the word that the drain printed, so they run only on a node that has just been drained.
func (k *K3s) loadDrivers(children component.Children, name string, n *node.Node, run pulumi.StringOutput, drained pulumi.Resource) pulumi.Resource {
	if !n.GPUDrivers {
		return drained
	}
	return k.mayReboot(children, name+"/load-drivers", name+"/back-with-drivers", n, drained, step.Step{
		Script: shell.Reboot + file("load_drivers.sh"), Vars: step.Values{"NODE": pulumi.String(n.Name)}, Triggers: step.Values{"run": run},
	})
}

// mayReboot registers a step that may reboot a drained node, and returns the one after it, which sees the node back.
func (k *K3s) mayReboot(children component.Children, name, backName string, n *node.Node, drained pulumi.Resource, s step.Step) pulumi.Resource {
	// In place, so that after a failure state has the last triggers that were reached, and going back to them runs nothing.
	s.InPlace, s.Past = true, k.args.History.Past
	rebooting := children.Run(name, k.booting(n), s, drained, n)
	return children.Run(backName, k.booting(n), step.Step{
		Script: file("rebooted.sh"), Triggers: s.Triggers, Query: true, Past: s.Past,
		Unreachable: "Open the console of " + n.Name + " to see why it is not back from its reboot, then run pulumi up again. If it is only slow, raise timeouts.join",
	}, rebooting)
}

// booting is the way in to a node that may have just been restarted.
func (k *K3s) booting(n *node.Node) step.Host {
	host := n.SSH
	host.Patience = max(host.Patience, k.args.Timeouts.Join)
	return host
}
