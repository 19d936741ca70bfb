package stacks

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"coldstart/components/k3s"
	"coldstart/components/node"
	"coldstart/components/state"
	"coldstart/components/vm"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

// protectState stops k3s on the removed existing machines, and then registers a protected record that waits for all work on the nodes.
//
// Pulumi deletes nothing that a protected resource depends on, so even `destroy --skip-preview` leaves the nodes' records whole.
// And if any of that work fails under --continue-on-error, the guard fails the program here, which keeps Pulumi from forgetting a node.
func protectState(ctx *pulumi.Context, u update, c *Cluster) error {
	after := []pulumi.Resource{c.verified}
	for _, removed := range slices.Compact(slices.Sorted(slices.Values(u.s.Remove))) {
		var stopped pulumi.Resource
		var err error
		name := u.name + "/" + removed + "/stop"
		switch past, known := u.State.Machines[removed]; {
		case !known && u.past.HasStep(name):
			stopped, err = node.Stop(ctx, name, u.past, nil, sshHost(u.s, settings.Node{}))
		case past.IsExisting() && !slices.Contains(u.Silent, removed):
			stopped, err = node.Stop(ctx, name, u.past, past.Identity, sshHost(u.s, plan.Unlisted(past)), c.removed)
		}
		if err != nil {
			return err
		}
		after = append(after, stopped)
	}
	_, err := state.Remember(ctx, u.name+"/protection", "on", pulumi.Protect(true), dependsOn(after...))
	return err
}

// deleteRemoved waits until the cluster has confirmed that the removed nodes have left, and then deletes their VMs.
func deleteRemoved(ctx *pulumi.Context, u update, nodes fleet, retirement *k3s.Retirement) error {
	if err := retirement.Confirmed(ctx); err != nil {
		return err
	}
	if len(u.Removed) > 0 && nodes.provider != nil { // so that they are deleted with the present token
		if _, err := internals.UnsafeAwaitOutput(ctx.Context(), nodes.provider.URN()); err != nil {
			return err
		}
	}
	// What stands for a VM stays while its name is under remove, which leaves the next preview empty.
	for _, d := range slices.Concat(u.Removed, u.Finished) {
		if !d.Replaced {
			if err := vm.Delete(ctx, u.name+"/"+d.Name+"/removed-"+d.Attempt, u.State.Machines[d.Name].URN); err != nil {
				return err
			}
		}
	}
	return nil
}
