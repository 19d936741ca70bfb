package stacks

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"coldstart/components/k3s"
	"coldstart/components/node"
	"coldstart/components/vm"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

// stopRemoved stops k3s on the removed existing machines, once they have left.
func stopRemoved(ctx *pulumi.Context, u update, c *Cluster) (err error) {
	for _, removed := range slices.Compact(slices.Sorted(slices.Values(u.s.Remove))) {
		name := u.name + "/" + removed + "/stop"
		switch past, known := u.State.Machines[removed]; {
		case !known && u.past.HasStep(name):
			_, err = node.Stop(ctx, name, u.past, nil, sshHost(u.s, settings.Node{}))
		case past.IsExisting() && !slices.Contains(u.Silent, removed):
			_, err = node.Stop(ctx, name, u.past, past.Identity, sshHost(u.s, plan.Unlisted(past)), c.removed)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
