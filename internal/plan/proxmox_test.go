package plan

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/record"
	"coldstart/internal/pve"
	"coldstart/internal/settings"
)

// workOnAVM holds each kind of edit that needs Proxmox.
var workOnAVM = map[string]func(*cluster){
	"a replacement": func(c *cluster) { c.w1().Generation++ },
	"a removal":     (*cluster).removeW1,
	"a resize":      func(c *cluster) { c.w1().Cores++ },
	"a larger disk": func(c *cluster) { c.w1().RootDisk++ },
	"a protection":  func(c *cluster) { c.w1().Protect = true },
	"another MTU":   func(c *cluster) { c.w1().MTU = 1400 },
}

func TestWhatProxmoxHasNotSaidBlocksWorkOnThatVMAlone(t *testing.T) {
	unread := func(c *cluster) *Proxmox {
		c.Facts.Proxmox.Unread = []error{errSilence}
		return c.Facts.Proxmox
	}
	silences := []verdict{
		{"a silent API", func(c *cluster) { c.Facts.Proxmox = &Proxmox{Err: errSilence} }, "needs Proxmox for w1"},
		{"an expired token", func(c *cluster) { c.Facts.Proxmox = &Proxmox{Err: pve.ErrTokenRejected} }, "rejects the token"},
		{"an offline host", func(c *cluster) { c.Facts.Proxmox.Hosts[0].Status, c.vm().Config = "offline", nil }, "pve is offline"},
		{"an unread VM", func(c *cluster) { unread(c).Guest(114).Config = nil }, "no route to host"},
		{"an unread id", func(c *cluster) { unread(c).Guest(114).ID = 0 }, "no route to host"},
		{"a hidden VM", func(c *cluster) { c.vm().ID, c.Facts.Proxmox.Free[114] = 0, false }, "may not see VM 114"},
		{"a migrated VM", func(c *cluster) { c.vm().Host = "other" }, "pulumi refresh --target"},
	}
	var verdicts []verdict
	for _, silence := range silences {
		verdicts = append(verdicts, verdict{silence.claim + " alone", silence.edit, ""})
		for kind, work := range workOnAVM {
			verdicts = append(verdicts, verdict{silence.claim + " and " + kind, func(c *cluster) { silence.edit(c); work(c) }, silence.refusal})
		}
	}
	for kind, work := range workOnAVM {
		verdicts = append(verdicts, verdict{kind + " alone", work, ""})
	}
	judge(t, Make, verdicts)
}

func TestNoVMIsDeletedWithWhatItsOwnerHasAdded(t *testing.T) {
	for _, kind := range []string{"a replacement", "a removal"} {
		with := func(edit func(*cluster)) func(*cluster) { return func(c *cluster) { edit(c); workOnAVM[kind](c) } }
		judge(t, Make, []verdict{
			{"an added disk", with(func(c *cluster) { c.vm().Config["sata0"] = "tank:c" }), "with the disks in sata0"},
			{"a detached disk", with(func(c *cluster) { c.vm().Config["unused0"] = "tank:c" }), "with the disks in unused0"},
			{"a disk in the place of ours", with(func(c *cluster) { c.vm().Config["scsi1"] = "tank:c" }), "with the disks in scsi1"},
			{"a CD is no disk", with(func(c *cluster) { c.vm().Config["ide2"] = "local:iso/a.iso,media=cdrom" }), ""},
			{"our own disk, which the edit drops", with(func(c *cluster) { c.w1().Disks = nil }), ""},
			{"the HA manager", with(func(c *cluster) { c.vm().HAState = "started" }), "ha-manager remove vm:114"},
			{"a replication job", with(func(c *cluster) { c.Facts.Proxmox.Replicated = []int{114} }), "replication job"},
		})
	}
}

func TestAVMIsMadeOnlyWhereItCanStart(t *testing.T) {
	anew := func(edit func(*cluster)) func(*cluster) { return func(c *cluster) { c.w1().Generation++; edit(c) } }
	judge(t, Make, []verdict{
		{"no such bridge", anew(func(c *cluster) { c.w1().Bridge = "vmbr9" }), "workers[0].bridge: pve has no bridge called vmbr9"},
		{"no such host", anew(func(c *cluster) { c.w1().Host = "far" }), "workers[0].host: Proxmox has no host called far"},
		{"no such storage", anew(func(c *cluster) { c.w1().Disks[0].Datastore = "tank" }), "pve has no storage called tank"},
		{"a storage that cannot import", anew(func(c *cluster) { c.Facts.Proxmox.Hosts[0].Storages[0].Content = "iso" }), "--content 'iso,import'"},
		{"an old Proxmox", anew(func(c *cluster) { c.Facts.Proxmox.TooOld = &pve.VersionError{Version: "8.3"} }), "runs Proxmox VE 8.3"},
		{"an id that a hidden guest has", anew(func(c *cluster) { c.w1().VMID, c.Facts.Proxmox.Free[200] = 200, false }), "200 is already in use by a guest that"},
		{"a bridge that has gone is no reason to refuse other work", func(c *cluster) { c.Facts.Proxmox.Hosts[0].Bridges = []pve.Bridge{} }, ""},
	})
}

func TestCardsAndDevicesAreHeldAgainstProxmox(t *testing.T) {
	card := func(bridge, net1 string) func(*cluster) {
		return func(c *cluster) {
			c.w1().NICs, c.vm().Config["net1"] = []settings.NIC{{Bridge: bridge}}, "virtio="+net1
		}
	}
	usb := func(wanted string, passed pve.Config) func(*cluster) {
		return func(c *cluster) {
			c.Facts.Proxmox.Mappings = map[string]pve.Mapping{"usb/zigbee": {Devices: map[string]int{"pve": 1}}, "usb/far": {Devices: map[string]int{"pve2": 1}}}
			c.machine("w1", func(m *record.Machine) {
				m.Identity.USB, m.Hardware.USB = []string{"old"}, record.Passed{{Mapping: "old"}, {Mapping: "theirs"}}
			})
			c.w1().USB, c.vm().Config = []string{wanted}, passed
		}
	}
	gpu := func(mapping pve.Mapping) func(*cluster) {
		return func(c *cluster) {
			c.Facts.Proxmox.Mappings = map[string]pve.Mapping{"pci/gpu": mapping}
			c.Settings.Servers[0].PCI, c.w1().PCI = []string{"gpu"}, []string{"gpu"}
		}
	}
	judge(t, Make, []verdict{
		{"the stack's own card", card("vmbr1", "02:c1:c0:00:02:0e"), ""},
		{"a card on no bridge", card("vmbr9", "02:C1:C0:00:02:0E"), "workers[0].nics[0].bridge: pve has no bridge called vmbr9"},
		{"the owner's card in that slot", card("vmbr1", "BC:24:11:00:00:01"), "workers[0].nics[0]: needs the slot net1"},
		{"the stack's own device is exchanged", usb("zigbee", pve.Config{"usb0": "mapping=old"}), ""},
		{"the owner's device of another kind stays", usb("zigbee", pve.Config{"usb0": "mapping=old", "hostpci0": "0000:01:00"}), ""},
		{"the owner's device of this kind would go", usb("zigbee", pve.Config{"usb0": "mapping=old", "usb1": "mapping=theirs"}), "would remove usb1"},
		{"no edit, so the owner's device stays", usb("old", pve.Config{"usb0": "mapping=old", "usb1": "mapping=theirs"}), ""},
		{"the mapping is for another host", usb("far", pve.Config{}), "no USB mapping far with a device on pve"},
		{"one GPU for two VMs", gpu(pve.Mapping{Devices: map[string]int{"pve": 1}}), "has 1 device on pve, and s1, w1 all ask for one"},
		{"a GPU for each", gpu(pve.Mapping{Devices: map[string]int{"pve": 2}}), ""},
		{"one GPU that is mediated", gpu(pve.Mapping{Devices: map[string]int{"pve": 1}, Mediated: true}), ""},
	})
}

func TestOnlyAVMThatNeverBootedIsMadeAgainUnasked(t *testing.T) {
	unbooted := func(edit func(*cluster, *record.Machine)) Plan {
		c := healthy(t)
		delete(c.State.Cluster.Nodes, "w1")
		delete(c.Facts.Machines, "w1")
		c.w1().Protect, c.vm().Config["protection"] = true, "1"
		c.machine("w1", func(m *record.Machine) {
			m.Booted, m.HostKey, m.Protected, m.Hardware.Drives = false, "", true, nil
			delete(c.vm().Config, "scsi1")
			edit(c, m)
		})
		p := Make(c.Input)
		require.NoError(t, p.Err())
		return p
	}
	for claim, edit := range map[string]func(*cluster, *record.Machine){
		"its start failed":         func(_ *cluster, m *record.Machine) { m.Identity = nil },
		"its VLAN is corrected":    func(c *cluster, _ *record.Machine) { c.w1().VLAN = 7 },
		"its address is corrected": func(c *cluster, _ *record.Machine) { c.w1().Address = netip.MustParseAddr("192.0.2.15") },
	} {
		p := unbooted(edit)
		assert.True(t, p.Replaces("w1"), claim)
		assert.Len(t, p.Unprotect, 1, claim)
	}
	for claim, edit := range map[string]func(*cluster, *record.Machine){
		"it may only be slow":                    func(*cluster, *record.Machine) {},
		"an earlier release has lost its record": func(_ *cluster, m *record.Machine) { m.Identity, m.Incarnation = nil, "" },
	} {
		p := unbooted(edit)
		assert.Empty(t, p.Replaced, claim)
		assert.Empty(t, p.Unprotect, claim)
	}
	judge(t, Make, []verdict{{"one that only Proxmox protects", func(c *cluster) {
		c.removeW1()
		c.vm().Config["protection"] = "1"
	}, "qm set 114 --protection 0"}, {"a member that was restored from another VM's backup", func(c *cluster) {
		c.machine("w1", func(m *record.Machine) { m.Incarnation = "OTHER" })
	}, "set workers[0].generation to 2"}})
}
