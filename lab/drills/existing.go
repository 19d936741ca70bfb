//go:build linux

package drills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"coldstart/lab/harness"
	"coldstart/lab/internal/machine"
)

func init() {
	register(Drill{
		Name:  "existing-machines",
		Claim: "a stack with no Proxmox, and a mixed one, converge, upgrade and remove nodes; a machine with k3s is refused, nothing is formatted, and what is left is said",
		Setup: &Setup{Stack: "prod", Set: with(lean, "proxmox=", "nodeDefaults={existing: true, memory: 16GB}",
			"servers=[{name: tower, address: 192.168.2.10}]", "workers=[{name: nuc, address: 192.168.2.11}]")},
		Run: existingMachines,
	})
}

// saying is a step that requires a Pulumi command to succeed, and to print each phrase.
func saying(ctx context.Context, run func(context.Context, ...string) (string, error), phrases ...string) func() error {
	return func() error {
		printed, err := run(ctx)
		for _, phrase := range phrases {
			if err == nil && !strings.Contains(printed, phrase) {
				err = fmt.Errorf("pulumi does not say %q:\n%s", phrase, printed)
			}
		}
		return err
	}
}

func existingMachines(ctx context.Context, l *harness.Lab) error {
	const photos = "/var/mnt/data/photos"
	onNuc := func(script string) func() error { return nodeSays(l, "nuc", "", "bash", "-ec", script) }
	asListed := func() error {
		_, err := l.CheckEtcd()
		return errors.Join(err, nodesAsListed(ctx, l), volumesHaveReplicas(ctx, l))
	}
	upgrade := func() error {
		version, err := nextPatch(l)
		return cmp.Or(err, apply(ctx, l, "versions.k3s="+version), asListed())
	}
	stopped := func(service string) func() error {
		return onNuc("! systemctl is-active " + service + " && ! systemctl is-enabled " + service + " && test -x /usr/local/bin/k3s")
	}
	nuc, err := l.Machine("nuc")
	if err != nil {
		return err
	}
	withToken, err := l.ReadStack()
	if err != nil {
		return err
	}
	_, token, _ := strings.Cut(string(withToken), "coldstart:proxmoxToken:")
	secure := strings.Join(strings.Fields(token)[:2], " ")

	return steps(
		// On a VM, this is the disk that would be formatted.
		func() error { return nuc.SetDisks([]machine.Disk{{Slot: 1, Serial: "data", GiB: 100}}) },
		onNuc("echo mine >"+photos),
		editing(l, "proxmoxToken="),
		func() error { return l.Converge(ctx) },
		asListed,
		upgrade,
		editing(l, "workers=", "remove=[nuc]"),
		saying(ctx, l.Up, "(nuc): the machine stays", "coldstart-uninstall", "/var/mnt"),
		asListed,
		stopped("k3s-agent"),
		upAfter(ctx, l), // A removal leaves the wait for the tiers to the next update.
		previewIsEmpty(ctx, l),
		func() error {
			if calls := l.Proxmox.Calls(); len(calls) > 0 {
				return fmt.Errorf("a stack with no Proxmox sent it %d requests", len(calls))
			}
			return nil
		},

		editing(l, "proxmox.endpoint="+harness.ProxmoxEndpoint, "proxmoxToken={"+secure+"}", "remove=",
			"servers[1]={name: nuc, address: 192.168.2.11}", "servers[2]={name: vm, address: 192.168.2.12, existing: false, vmId: 212}"),
		refusedWith(upAfter(ctx, l), "nothing was changed", "servers[1]: nuc already has k3s", "coldstart-uninstall"),
		func() error {
			_, err := doctorCall{ignore: []string{"unfinished-update", "recovery-kit", "shared-fate", "etcd-member", "cluster-vars"}}.finds(ctx, l, map[string]string{"existing-machine nuc": "already has k3s"})
			return err
		},
		onNuc("coldstart-uninstall --yes; test ! -e /etc/rancher/k3s"),
		upAfter(ctx, l),
		asListed,
		upgrade,
		func() error { return tiersReady(ctx, l) },
		editing(l, "servers[2]=", "servers[1]=", "remove=[nuc, vm]"),
		saying(ctx, l.Up, "(nuc): the machine stays"),
		asListed,
		stopped("k3s"),
		upAfter(ctx, l),
		previewIsEmpty(ctx, l),
		onNuc("grep -x mine "+photos+"; cmp -n 1048576 /dev/sdb /dev/zero; test ! -s /etc/fstab"),

		saying(ctx, l.Destroy, "tower keeps k3s", "coldstart-uninstall"),
		nodeSays(l, "tower", "active", "systemctl", "is-active", "k3s"),
		refusedWith(upAfter(ctx, l), "nothing was changed", "servers[0]: tower already has k3s"),
	)
}
