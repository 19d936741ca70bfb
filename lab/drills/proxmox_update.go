//go:build linux

package drills

import (
	"context"
	"fmt"
	"strings"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proxmox"
)

func init() {
	register(Drill{Name: "resize-and-grow", Setup: proxmoxLab, Run: sameVMs(resizeAndGrow), Last: true,
		Claim: "more memory and a larger disk are refused in one update and made in two, and a disk that was added by hand is never detached"})
	register(Drill{Name: "failed-vm-update", Setup: proxmoxLab, Run: sameVMs(failedVMUpdate),
		Claim: "after Proxmox refuses a larger disk, a new disk or more memory, no update succeeds until the VM really has it"})
}

func resizeAndGrow(ctx context.Context, l *harness.Lab) error {
	worker := l.Settings.Workers[0]
	memory, disk := int(worker.Memory), int(worker.Disks[0].Size)
	size := func(memory, disk int) func() error {
		return upAfter(ctx, l, fmt.Sprint("workers[0].memory=", memory), fmt.Sprint("workers[0].disks[0].size=", disk))
	}
	return steps(
		refusedWith(size(memory+1024, disk+5), "nothing was changed", "two updates"),
		vmIs(l, plainWorker, "untouched", func(vm proxmox.VM) bool { return vm.DiskGiB("scsi1") == disk && vm.Pending["memory"] == "" }),
		size(memory, disk+5),
		vmHasDisk(l, plainWorker, "scsi1", disk+5),

		func() error { return l.AddDisk(plainWorker, "scsi5", 7) },
		refreshState(ctx, l),
		refusedWith(size(memory, disk+10), "nothing was changed", "scsi5"),
		size(memory+1024, disk+5),
		vmHasMemory(l, plainWorker, memory+1024),
		vmHasDisk(l, plainWorker, "scsi5", 7),
	)
}

// failedVMUpdate meets the plugin's habit of recording what it planned, even when Proxmox refused it.
func failedVMUpdate(ctx context.Context, l *harness.Lab) error {
	worker := l.Settings.Workers[0]
	memory, disk := int(worker.Memory)+1024, int(worker.RootDisk)+5
	full := func(on bool) func() error {
		return func() error { l.Proxmox.SetStorageFull(worker.Datastore, on); return nil }
	}
	return steps(
		full(true),
		refusedWith(upAfter(ctx, l, fmt.Sprint("workers[0].rootDisk=", disk))),
		full(false),
		refusedWith(upAfter(ctx, l), fmt.Sprintf("should have %d GiB", disk), "pulumi refresh"),
		refreshState(ctx, l),
		upAfter(ctx, l),
		vmHasDisk(l, plainWorker, "scsi0", disk),

		full(true),
		refusedWith(upAfter(ctx, l, "workers[0].disks=[{name: data, size: 100GB}, {name: more, size: 10GB}]")),
		full(false),
		refreshState(ctx, l),
		func() error { _, err := upPastDiskGap(ctx, l); return err },
		func() error { _, err := l.Exec(plainWorker, "mountpoint", "/var/mnt/more"); return err },

		func() error { l.Proxmox.Withhold("VM.Config.Memory"); return nil },
		refusedWith(upAfter(ctx, l, fmt.Sprint("workers[0].memory=", memory)), "VM.Config.Memory"),
		func() error { l.Proxmox.Withhold(); return nil },
		refusedWith(upAfter(ctx, l), fmt.Sprint("not ", memory), "pulumi refresh"),
		refreshState(ctx, l),
		upAfter(ctx, l),
		vmHasMemory(l, plainWorker, memory),
	)
}

// upPastDiskGap is pulumi up, run twice if need be. The real plugin sends a disk that its state
// lacks to Proxmox, and then fails once over that gap.
func upPastDiskGap(ctx context.Context, l *harness.Lab) (string, error) {
	output, err := l.Up(ctx)
	if err != nil && strings.Contains(output, "Defined disk interface not supported") {
		return l.Up(ctx)
	}
	return output, err
}
