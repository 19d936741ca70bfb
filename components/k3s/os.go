package k3s

import (
	_ "embed"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/node"
	"coldstart/components/shell"
	"coldstart/components/step"
)

var (
	//go:embed os_upgrade.sh
	osUpgradeScript string
	//go:embed load_drivers.sh
	loadDriversScript string
	//go:embed rebooted.sh
	rebootedScript string
)

// osGeneration is the node's, or zero if none was ever asked for. It is a trigger of both the drain and
// the upgrade, which therefore never runs on a node that was not drained for it.
func (k *K3s) osGeneration(n *node.Node) int {
	return k.args.History.Nodes[n.Name].NextOS(k.args.OSGeneration)
}

// upgradeOS registers the steps that upgrade a drained node's packages and see it back, and returns the last.
func (k *K3s) upgradeOS(ctx *pulumi.Context, name string, t rollout, children component.Children, drained pulumi.Resource) (pulumi.Resource, error) {
	n := t.Node
	if k.osGeneration(n) == 0 {
		return drained, nil
	}
	host, triggers := k.booting(n), step.Values{"os": step.Number(k.osGeneration(n)), "generation": step.Number(n.Generation)}
	// In place, so that after a failure state has the last generation that was reached, and going back to it runs nothing.
	upgraded, err := step.Run(ctx, name+"/os-upgrade", host, step.Step{
		Script:   clusterFunctions + shell.Reboot + osUpgradeScript,
		Vars:     k.args.Timeouts.vars(step.Values{"NODE": pulumi.String(n.Name), "OUTAGE": step.Flag(t.outage)}),
		Triggers: triggers, InPlace: true, Past: k.args.History.Past,
	}, children.After(drained, n)...)
	if err != nil {
		return nil, err
	}
	return step.Run(ctx, name+"/back-from-reboot", host, k.backFromReboot(n, triggers), children.After(upgraded)...)
}

// loadDrivers registers the steps that reboot a node if its baseline has installed a GPU's drivers, and returns the last.
// They follow the word that the drain printed, so they run only on a node that has just been drained.
func (k *K3s) loadDrivers(ctx *pulumi.Context, name string, n *node.Node, run pulumi.StringOutput, children component.Children, drained pulumi.Resource) (pulumi.Resource, error) {
	if !n.GPUDrivers {
		return drained, nil
	}
	host, triggers := k.booting(n), step.Values{"run": run}
	rebooting, err := step.Run(ctx, name+"/load-drivers", host, step.Step{
		Script: shell.Reboot + loadDriversScript, Vars: step.Values{"NODE": pulumi.String(n.Name)}, Triggers: triggers, InPlace: true, Past: k.args.History.Past,
	}, children.After(drained, n)...)
	if err != nil {
		return nil, err
	}
	return step.Run(ctx, name+"/back-with-drivers", host, k.backFromReboot(n, triggers), children.After(rebooting)...)
}

func (k *K3s) backFromReboot(n *node.Node, triggers step.Values) step.Step {
	return step.Step{
		Script: rebootedScript, Triggers: triggers, Query: true, Past: k.args.History.Past,
		Unreachable: "Open the console of " + n.Name + " to see why it is not back from its reboot, then run pulumi up again. If it is only slow, raise timeouts.join",
	}
}

// booting is the way in to a node that may have just been restarted.
func (k *K3s) booting(n *node.Node) step.Host {
	host := n.SSH
	host.Patience = max(host.Patience, k.args.Timeouts.Join)
	return host
}
