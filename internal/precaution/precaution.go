// Package precaution does what a plan asks for before its update begins, once nothing is left to refuse. None of it can be a step.
package precaution

import (
	"context"
	"fmt"

	"coldstart/internal/observe"
	"coldstart/internal/plan"
	"coldstart/internal/pve"
)

// Take copies the snapshots of the servers that leave, and lets Proxmox delete the VMs that never booted.
func Take(ctx context.Context, stack observe.Reader, p plan.Plan) (warnings []string, err error) {
	if warnings, err = keepSnapshots(ctx, stack, p.Snapshots); err != nil {
		return nil, fmt.Errorf("no node has left the cluster, because %w", err)
	}
	// The plugin cannot lift the protection itself, since each of its updates of such a VM tries the same start again.
	for _, vm := range p.Unprotect {
		if err := stack.Proxmox().Configure(ctx, vm, pve.Config{"protection": "0"}); err != nil {
			return nil, fmt.Errorf("cannot lift the protection of the blank VM %d, to make it again: %w", vm.ID, err)
		}
	}
	return warnings, nil
}
