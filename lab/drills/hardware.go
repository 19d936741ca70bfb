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
	register(Drill{
		Name:  "hardware",
		Claim: "a worker with a PCI and a USB mapping and two network cards is made with the README's role, and reboots with its GPU's drivers before k3s starts; its cards change only while it is off, and no preview shows a change",
		Setup: &Setup{Stack: "prod", Set: with(twoVMs, "rollout.waitForTiers=false",
			`workers=[{name: worker, address: 192.168.2.11, vmId: 211, host: pve2, pci: [igpu], usb: [zigbee], mac: "BC:24:11:00:00:13", mtu: 1450,
				guestAgent: true, nics: [{bridge: vmbr0, vlan: 40, address: 192.168.40.13/24}]}]`)},
		Run: hardware,
	})
}

// workerHas is a step that requires text in each of these options, as the VM runs with them. No text means no such option.
func workerHas(l *harness.Lab, options map[string]string) func() error {
	return vmIs(l, plainWorker, fmt.Sprint("running, never unplugged, with ", options), func(vm proxmox.VM) bool {
		for option, text := range options {
			if !strings.Contains(vm.Config[option], text) || text == "" && vm.Config[option] != "" {
				return false
			}
		}
		return vm.Running && vm.Unplugged == 0
	})
}

// nodeSays is a step that requires text in what a command prints on a node.
func nodeSays(l *harness.Lab, node, text string, command ...string) func() error {
	return func() error {
		printed, err := l.Exec(node, command...)
		if err == nil && !strings.Contains(printed, text) {
			err = fmt.Errorf("%q on %s does not print %q:\n%s", command, node, text, printed)
		}
		return err
	}
}

func hardware(ctx context.Context, l *harness.Lab) error {
	var made proxmox.VM
	return steps(
		func() error { l.Proxmox.RemoveMapping("usb", "zigbee"); return nil },
		func() error {
			return harness.Refused(l.Up(ctx))("nothing was changed", "workers[0].usb", "zigbee", "Resource Mappings")
		},
		func() error {
			if vms := len(l.Proxmox.Guests()); vms > 0 {
				return fmt.Errorf("%d VMs were made before the refusal", vms)
			}
			l.Proxmox.AddMapping("usb", "zigbee", "pve2")
			return nil
		},
		upAfter(ctx, l),
		func() (err error) { made, err = l.VM(plainWorker); return err },
		workerHas(l, map[string]string{
			"hostpci0": "mapping=igpu", "usb0": "mapping=zigbee", "agent": "enabled=1",
			"net0": "BC:24:11:00:00:13", "net1": "tag=40", "ipconfig1": "ip=192.168.40.13/24",
		}),
		workerHas(l, map[string]string{"net0": "mtu=1450"}),
		vmIs(l, plainWorker, "in its first boot", func(vm proxmox.VM) bool { return vm.Boots == 1 }),
		// The machine has rebooted by itself since, which Proxmox does not count.
		nodeSays(l, plainWorker, "loaded", "bash", "-c",
			"{ dpkg-query -W firmware-amd-graphics || dpkg-query -W linux-image-generic; } && test ! -e /run/coldstart-new-drivers && echo loaded"),
		nodeSays(l, plainWorker, "192.168.40.13/24", "ip", "-4", "address"),
		nodeSays(l, plainWorker, "qemu-guest-agent", "dpkg-query", "-W", "qemu-guest-agent"),
		previewIsEmpty(ctx, l),
		refreshState(ctx, l),
		previewIsEmpty(ctx, l),

		// The lab's bridges have an MTU of 1500, so Proxmox does not start this VM.
		refusedWith(upAfter(ctx, l, "workers[0].mtu=9000"), "bigger than the bridge MTU", "runs with its old network cards"),
		workerHas(l, map[string]string{"net0": "mtu=1450"}),

		// cloud-init takes the next boot for a first one, and the steps after it verify the host key.
		upAfter(ctx, l, "workers[0].mtu=1400", `workers[0].mac="BC:24:11:00:00:14"`, "workers[0].guestAgent=false", "workers[0].nics="),
		workerHas(l, map[string]string{"net0": "BC:24:11:00:00:14", "net1": "", "ipconfig1": "", "agent": "enabled=0", "hostpci0": "mapping=igpu"}),
		workerHas(l, map[string]string{"net0": "mtu=1400"}),
		refreshState(ctx, l),
		upAfter(ctx, l, "workers[0].guestAgent=true", "workers[0].nics=[{bridge: vmbr0, vlan: 41, address: 192.168.41.13/24}]"),
		workerHas(l, map[string]string{"net0": "BC:24:11:00:00:14", "net1": "tag=41", "agent": "enabled=1"}),
		nodeSays(l, plainWorker, "192.168.41.13/24", "ip", "-4", "address"),
		vmIs(l, plainWorker, "the same VM", func(vm proxmox.VM) bool { return vm.Incarnation == made.Incarnation }),
		vmIs(l, protectedServer, "in its first boot", func(vm proxmox.VM) bool { return vm.Boots == 1 }),
		func() error { return l.Connect(ctx) },
		func() error { return nodesAsListed(ctx, l) },
		previewIsEmpty(ctx, l),
	)
}
