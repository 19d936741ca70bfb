//go:build linux

package drills

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/proxmox"
)

func init() {
	register(Drill{Name: "proxmox-silent", Setup: dayTwo, Run: intact(proxmoxSilent),
		Claim: "while Proxmox is down or the token has expired, a replacement, a removal and a resize are refused, and an edit that needs no VM goes through"})
	register(Drill{Name: "restore-keeps-live-vms", Setup: guardLab, Run: guarded(restoreKeepsLiveVMs),
		Claim: "a restore deletes no VM, whatever the stack file says, and builds a blank one only when Proxmox confirms that the old one is gone"})
	register(Drill{Name: "foreign-disk", Setup: guardLab, Run: guarded(foreignDisk),
		Claim: "a detached data disk gets a blank successor; a VM with an added or unused disk, under HA or replicated is not replaced or removed, and a replaced one stays in its backup job"})
	register(Drill{Name: "failed-first-start", Setup: &Setup{Stack: proxmoxLab.Stack, Set: proxmoxLab.Set}, Run: failedFirstStart,
		Claim: "a missing host, storage or bridge is refused; a protected VM that fails to start or is never reached is made again once the stack file is corrected"})
}

func proxmoxSilent(ctx context.Context, l *harness.Lab) error {
	refused, worker := inVain(ctx, l, upAfter(ctx, l), "nothing was changed", "This update needs Proxmox"), l.Settings.Workers[0]
	without := func(outage proxmox.Outage) func() error {
		rack := fmt.Sprint("rack-", outage)
		return during(l, outage,
			trying(l, refused, raiseFounder(l)),
			trying(l, refused, "workers=", removing(worker)),
			trying(l, refused, fmt.Sprint("servers[0].memory=", int(l.Settings.Servers[0].Memory)+1024)),
			sparing(ctx, l, upAfter(ctx, l, "workers[0].labels={rack: "+rack+"}")),
			func() error { return prints(ctx, l, rack, "get", "node", worker.Name, "--show-labels") },
		)
	}
	return steps(
		without(proxmox.APIDown),
		without(proxmox.TokenExpired),
		rebuilding(l, l.Settings.Servers[0].Name, upAfter(ctx, l, raiseFounder(l), "workers[0].labels=")),
	)
}

func restoreKeepsLiveVMs(ctx context.Context, l *harness.Lab) error {
	snapshot, err := l.Coldstart(ctx, "snapshot", "save", "--stack", l.Stack)
	if err != nil {
		return err
	}
	restore := coldstart(ctx, l, "restore", "etcd", strings.TrimSpace(snapshot), "--yes")
	refused := inVain(ctx, l, restore, "would replace the VM of "+plainWorker)
	return steps(
		trying(l, refused, raiseWorker(l)),
		trying(l, inVain(ctx, l, restore, "would replace the VM of "+protectedServer), raiseWorker(l), raiseFounder(l)),
		trying(l, inVain(ctx, l, restore, plainWorker+" still runs"), withoutWorker...),
		func() error { return l.Kill(plainWorker) },
		editing(l, raiseWorker(l)),
		refused,
		during(l, proxmox.APIDown, refused),
		func() error { return l.Erase(plainWorker) },
		rebuilding(l, plainWorker, restore),
	)
}

func foreignDisk(ctx context.Context, l *harness.Lab) error {
	id, kept := l.Settings.Workers[0].VMID, proxmox.Ties{BackupJob: true, UnreferencedDisk: true}
	refused := func(phrase string) func() error {
		return inVain(ctx, l, upAfter(ctx, l), "nothing was changed", phrase)
	}
	takeOut := func(slots string) func() error {
		return func() error { return l.Configure(plainWorker, map[string]string{"delete": slots}) }
	}
	onWorker := func(script string) func() error { return nodeSays(l, plainWorker, "", "bash", "-ec", script) }
	return steps(
		func() error { return tiersReady(ctx, l) },
		onWorker("cp /var/mnt/data/longhorn-disk.cfg /root/old-disk.cfg"),
		takeOut("scsi1"),
		refreshState(ctx, l),
		func() error { _, err := upPastDiskGap(ctx, l); return err },
		onWorker("blkid -p /dev/sdb | grep ext4; mountpoint /var/mnt/data; ! cmp /var/mnt/data/longhorn-disk.cfg /root/old-disk.cfg"),
		func() error {
			return proc.Wait(ctx, "a replica on the blank disk", time.Minute, func() error {
				blank, err := l.Exec(plainWorker, "jq", "-er", ".diskUUID", "/var/mnt/data/longhorn-disk.cfg")
				return cmp.Or(err, prints(ctx, l, "longhorndiskuuid="+strings.TrimSpace(blank), "get", "replicas.longhorn.io", "-A", "--show-labels"))
			})
		},

		trying(l, refused("unused0"), raiseWorker(l)),
		trying(l, refused("unused0"), withoutWorker...),
		takeOut("unused0"),
		func() error { return l.AddDisk(plainWorker, "scsi5", 7) },
		trying(l, refused("scsi5"), withoutWorker...),
		editing(l, raiseWorker(l)),
		refused("scsi5"),
		takeOut("scsi5"),
		takeOut("unused0"),

		// Proxmox would refuse these two deletions, after the node had left the cluster.
		func() error { return l.ManageWithHA(plainWorker, 0) },
		refused("HA manager"),
		func() error {
			l.Proxmox.SetTies(id, proxmox.Ties{ReplicationJob: true})
			return l.Proxmox.ReleaseFromHA(id)
		},
		refused("replication job"),

		func() error { l.Proxmox.SetTies(id, kept); return nil },
		keeping(func() ([]string, error) { return []string{fmt.Sprintf("%+v", l.Proxmox.Ties(id))}, nil }, rebuilding(l, plainWorker, upAfter(ctx, l))),
	)
}

func failedFirstStart(ctx context.Context, l *harness.Lab) error {
	// mistakes gives a node that has no VM yet two wrong values, one after the other, and then the right ones.
	mistakes := func(node, key string) func() error {
		hasCard := func(text string) func() error {
			return vmIs(l, node, "protected, with a card that ends in "+text, func(vm proxmox.VM) bool {
				return strings.HasSuffix(vm.Config["net0"], text) && vm.Config["protection"] == "1"
			})
		}
		return func() error {
			return steps(
				refusedWith(upAfter(ctx, l, key+".mtu=9000"), "bigger than the bridge MTU"),
				rebuilding(l, node, refusedWith(upAfter(ctx, l, key+".mtu=1400", key+".vlan=7", "timeouts.boot=30s"), node+"/first-boot")),
				hasCard("mtu=1400,tag=7"),
				rebuilding(l, node, upAfter(ctx, l, key+".vlan=", "timeouts.boot=")),
				hasCard("mtu=1400"),
				func() error { return l.Connect(ctx) },
				func() error { return nodesAsListed(ctx, l) },
				previewIsEmpty(ctx, l),
			)
		}
	}
	refused := func(key string) func() error {
		return trying(l, sparing(ctx, l, refusedWith(upAfter(ctx, l), "nothing was changed", key, harness.Absent)), key+"="+harness.Absent)
	}
	return steps(
		refused("workers[0].host"),
		refused("workers[0].datastore"),
		refused("workers[0].bridge"),
		mistakes(protectedServer, "servers[0]"),
		editing(l, raiseWorker(l), "workers[0].protect=true"),
		mistakes(plainWorker, "workers[0]"),
	)
}
