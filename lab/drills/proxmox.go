//go:build linux

package drills

import (
	"context"
	"fmt"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proxmox"
)

// The nodes of proxmoxLab.
const (
	protectedServer = "server"
	plainWorker     = "worker"
)

// twoVMs is the smallest stack with a VM that is protected and one that is not.
var twoVMs = with(lean,
	"servers=[{name: server, address: 192.168.2.10, vmId: 210, host: pve1, protect: true}]",
	"workers=[{name: worker, address: 192.168.2.11, vmId: 211, host: pve2, disks: [{name: data, size: 100GB}]}]",
	"nodeDefaults={memory: 8GB, rootDisk: 40GB}",
)

// proxmoxLab is shared by drills that leave its two VMs running, though their hosts and sizes move on.
// The first of them builds the cluster, and none waits for its tiers.
var proxmoxLab = &Setup{Stack: "prod", Set: with(twoVMs, "rollout.waitForTiers=false")}

// buildOnce builds the cluster of a shared lab, unless an earlier drill has.
func buildOnce(ctx context.Context, l *harness.Lab) error {
	if len(l.Proxmox.Guests()) > 0 {
		return nil
	}
	return steps(upAfter(ctx, l), func() error { return l.Connect(ctx) })
}

// sameVMs wraps a drill in which no VM may be rebuilt or repeat its first boot, and that leaves nothing to do.
func sameVMs(run drillFunc) drillFunc {
	return func(ctx context.Context, l *harness.Lab) error {
		if err := buildOnce(ctx, l); err != nil {
			return err
		}
		var checks []func() error
		for _, n := range l.Settings.Nodes() {
			before, err := l.VM(n.Name)
			if err != nil {
				return err
			}
			checks = append(checks, vmIs(l, n.Name, "the same VM, with the same cloud-init instance", func(vm proxmox.VM) bool {
				return vm.Incarnation == before.Incarnation && vm.InstanceID == before.InstanceID && vm.Running
			}))
		}
		if err := run(ctx, l); err != nil {
			return err
		}
		return steps(append(checks, func() error { return nodesAsListed(ctx, l) }, previewIsEmpty(ctx, l))...)
	}
}

// vmIs is a step that requires something of a node's VM, as Proxmox has it.
func vmIs(l *harness.Lab, node, wanted string, holds func(proxmox.VM) bool) func() error {
	return func() error {
		vm, err := l.VM(node)
		if err == nil && !holds(vm) {
			err = fmt.Errorf("%s should be %s, and is %+v", node, wanted, vm)
		}
		return err
	}
}

// vmHasMemory is a step that requires the memory that the VM runs with, not what is pending.
func vmHasMemory(l *harness.Lab, node string, mib int) func() error {
	return vmIs(l, node, fmt.Sprintf("running with %d MiB", mib), func(vm proxmox.VM) bool { return vm.Config["memory"] == fmt.Sprint(mib) })
}

func vmHasDisk(l *harness.Lab, node, slot string, gib int) func() error {
	return vmIs(l, node, fmt.Sprintf("given %d GiB in %s", gib, slot), func(vm proxmox.VM) bool { return vm.DiskGiB(slot) == gib })
}

// upAfter is a step that edits the stack file and runs pulumi up.
func upAfter(ctx context.Context, l *harness.Lab, edits ...string) func() error {
	return func() error { return apply(ctx, l, edits...) }
}

func refreshState(ctx context.Context, l *harness.Lab) func() error {
	return func() error {
		_, err := l.Pulumi(ctx, "refresh", "--yes", "--skip-preview")
		return err
	}
}
