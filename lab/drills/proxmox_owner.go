//go:build linux

package drills

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proxmox"
)

func init() {
	register(Drill{Name: "migrated-vm", Setup: proxmoxLab, Run: sameVMs(migratedVM),
		Claim: "VMs that were migrated and edited in Proxmox, protected or not, are followed through a refresh, a resize under HA and a restore"})
	register(Drill{Name: "id-on-offline-host", Setup: &Setup{Stack: "prod", Set: twoVMs}, Run: idOnOfflineHost,
		Claim: "a Proxmox that is too old, and a VM id that is taken on a host that is down, are refused before anything is made"})
}

// ownersEdits would each be undone by the plugin after a refresh. For amd-sev, it would replace the VM.
var ownersEdits = map[string]string{
	"amd-sev": "type=std", "cpuunits": "200", "description": "Ask me first", "net1": "virtio=02:00:00:00:00:01,bridge=vmbr0", "startup": "order=1", "tags": "mine",
}

// haDelay is how long the HA manager takes to act on a request, as it can on a real cluster.
const haDelay = 12 * time.Second

func migratedVM(ctx context.Context, l *harness.Lab) error {
	memory, disk := int(l.Settings.Workers[0].Memory)+1024, int(l.Settings.Servers[0].RootDisk)+5
	migrate := func(server, worker string) func() error {
		return func() error { return cmp.Or(l.Migrate(protectedServer, server), l.Migrate(plainWorker, worker)) }
	}
	areOn := func(server, worker string) func() error {
		on := func(host string) func(proxmox.VM) bool { return func(vm proxmox.VM) bool { return vm.Host == host } }
		return func() error {
			return steps(vmIs(l, protectedServer, "on "+server, on(server)), vmIs(l, plainWorker, "on "+worker, on(worker)))
		}
	}
	var snapshot string
	return steps(
		migrate("pve3", "pve4"),
		func() error { return l.Configure(plainWorker, ownersEdits) },
		refusedWith(upAfter(ctx, l, fmt.Sprint("workers[0].memory=", memory)), "nothing was changed", "pulumi refresh"),
		func() error { return l.EditStack(fmt.Sprint("workers[0].memory=", memory-1024)) },
		func() error {
			doctor := doctorCall{ignore: []string{"recovery-kit", "stuck-tier", "unfinished-update"}}
			_, err := doctor.finds(ctx, l, map[string]string{"vm-moved server": "pve3", "vm-moved worker": "pve4"})
			return err
		},
		refreshState(ctx, l),
		upAfter(ctx, l), // each Node's zone follows its host
		areOn("pve3", "pve4"),
		previewIsEmpty(ctx, l),

		// The stack file still names the hosts that they left.
		func() error { return l.ManageWithHA(plainWorker, haDelay) },
		upAfter(ctx, l, fmt.Sprint("workers[0].memory=", memory), fmt.Sprint("servers[0].rootDisk=", disk)),
		vmHasMemory(l, plainWorker, memory),
		vmHasDisk(l, protectedServer, "scsi0", disk),
		func() error { return l.ManageWithHA(plainWorker, 0) },
		upAfter(ctx, l, "servers[0].host=pve3", "workers[0].host=pve4"),
		areOn("pve3", "pve4"),

		// A restore updates with no preview for anyone to read, and state is behind again.
		func() (err error) {
			snapshot, err = l.Coldstart(ctx, "snapshot", "save", "--stack", l.Stack)
			return err
		},
		migrate("pve1", "pve2"),
		func() error { return coldstart(ctx, l, "restore", "etcd", strings.TrimSpace(snapshot), "--yes")() },
		refreshState(ctx, l),
		areOn("pve1", "pve2"),
		vmIs(l, plainWorker, "as its owner edited it", func(vm proxmox.VM) bool {
			for key, value := range ownersEdits {
				if vm.Config[key] != value {
					return false
				}
			}
			return true
		}),
	)
}

func idOnOfflineHost(ctx context.Context, l *harness.Lab) error {
	const host = "spare"
	id := l.Settings.Workers[0].VMID
	return steps(
		func() error { l.Proxmox.SetVersion("8.3.5"); return nil },
		refusedWith(upAfter(ctx, l), "nothing was changed", "Proxmox VE 8.3.5", "8.4 or later"),
		func() error {
			l.Proxmox.SetVersion("8.4.0")
			return cmp.Or(l.Proxmox.AddForeignVM(host, id, "nas"), l.Proxmox.HostDown(host))
		},
		refusedWith(upAfter(ctx, l), "nothing was changed", "workers[0].vmId", fmt.Sprint(id)),

		// Had the id gone into state, these would find the VM and delete it.
		func() error { return l.Proxmox.HostUp(host) },
		refreshState(ctx, l),
		func() error { _, err := l.Destroy(ctx); return err },
		func() error {
			if vm, exists := l.Proxmox.VM(id); !exists || vm.Name != "nas" {
				return fmt.Errorf("the stranger's VM %d is now %+v", id, vm)
			}
			for _, call := range l.Proxmox.Calls() {
				if call.Method != http.MethodGet {
					return fmt.Errorf("%s %s was sent to Proxmox", call.Method, call.Path)
				}
			}
			return nil
		},
	)
}
