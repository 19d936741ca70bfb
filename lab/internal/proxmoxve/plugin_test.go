package proxmoxve

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/require"

	binding "coldstart/components/proxmox"
	"coldstart/lab/internal/proxmox"
)

const dataDisk = `"iothread": true}, {"interface": "scsi1", "datastoreId": "local-lvm", "size": 9, "serial": "data"}`

func TestLifeCycle(t *testing.T) {
	withEachPlugin(t, func(w world) {
		s := w.createVM()
		require.Equal(w, "running", w.live().Status)
		require.Equal(w, 40, w.live().DiskGiB("scsi0"))
		require.NoError(w, w.refresh(s))
		require.Empty(w, w.diff(s, w.vm()).DetailedDiff)

		require.NoError(w, w.update(s, w.vm("40,", "50,", `"iothread": true}`, dataDisk)))
		require.Equal(w, []int{50, 9}, []int{w.live().DiskGiB("scsi0"), w.live().DiskGiB("scsi1")})
		require.Empty(w, w.live().Pending)

		require.NoError(w, w.update(s, w.vm("40,", "50,", `"iothread": true}`, dataDisk, "4096", "8192", `"cores": 2`, `"cores": 4`)))
		require.Equal(w, map[string]string{"memory": "8192", "cores": "4"}, w.live().Pending)
		require.EqualValues(w, 8192, s.get("memory.dedicated"), "state shows a pending change as made")
		require.Equal(w, 1, w.live().Boots)

		require.ErrorContains(w, w.update(s, w.vm()), "Cannot shrink")
		require.NoError(w, w.remove(s))
		require.ErrorContains(w, w.remove(s), "does not exist")
		require.NoError(w, w.refresh(s))
		require.Empty(w, s.id)
	})
}

func TestADeletionCutsAVMsTiesUnlessStateSaysOtherwise(t *testing.T) {
	withEachPlugin(t, func(w world) {
		ties := proxmox.Ties{BackupJob: true, UnreferencedDisk: true}
		w.SetTies(100, ties)
		s := w.createVM()
		require.NoError(w, w.update(s, w.vm(`"serialDevices"`, `"purgeOnDestroy": false, "deleteUnreferencedDisksOnDestroy": false, "serialDevices"`)))
		require.NoError(w, w.remove(s))
		s = w.createVM()
		require.Equal(w, ties, w.live().Ties)

		require.NoError(w, w.remove(s))
		w.createVM()
		require.Zero(w, w.live().Ties)
	})
}

func TestADisksSpeedDiffersForEverUnlessItIsIgnored(t *testing.T) {
	withEachPlugin(t, func(w world) {
		s := w.createVM()
		diff, err := w.plugin.Diff(w.Context(), &rpc.DiffRequest{Urn: s.urn, Id: s.id, Olds: s.outputs, OldInputs: s.inputs, News: w.check(s, w.vm())})
		require.NoError(w, err)
		require.Len(w, diff.DetailedDiff, 1)
		require.Contains(w, diff.DetailedDiff, "disks[0].speed")
	})
}

func TestWithoutACDROMInputTheVMAsksForTheHostsDrive(t *testing.T) {
	withEachPlugin(t, func(w world) {
		without := []string{`"cdrom": {"fileId": "none", "interface": "ide3"}, "bootOrders": ["scsi0"],`, ""}
		_, err := w.create(binding.VMType, w.vm(without...))
		require.ErrorContains(w, err, "403")
		require.ErrorContains(w, err, "Permission check failed (/, Sys.Console)")

		w.Grant("Sys.Console")
		s := w.createVM(without...)
		require.Equal(w, "order=ide3;scsi0;net0", w.live().Config["boot"])
		require.Equal(w, "", s.get("cdrom.fileId"))
		require.ErrorContains(w, w.Migrate(100, "pve2"), "local cdrom drive")

		w.Revoke("Sys.Console")
		require.NoError(w, w.update(s, w.vm(), "bootOrders"))
		require.Equal(w, "none,media=cdrom", w.live().Config["ide3"])
		require.Empty(w, w.live().Pending)
		require.NoError(w, w.Migrate(100, "pve2"))
	})
}

func TestARefreshFollowsAMigratedVMAndThenItsHostForcesANewOne(t *testing.T) {
	withEachPlugin(t, func(w world) {
		s := w.createVM()
		require.NoError(w, w.Migrate(100, "pve2"))
		require.ErrorContains(w, w.remove(s), "nodes/pve1/qemu-server/100.conf")

		require.NoError(w, w.refresh(s))
		require.Equal(w, "pve2", s.get("nodeName"))
		require.Equal(w, "pve2", s.inputs.AsMap()["nodeName"])
		require.NotEmpty(w, w.diff(s, w.vm()).Replaces)
		require.Empty(w, w.diff(s, w.vm(), "nodeName").DetailedDiff)
		require.NoError(w, w.update(s, w.vm("40,", "41,"), "nodeName"))
		require.Equal(w, 41, w.live().DiskGiB("scsi0"))
	})
}

func TestAnIDOnAHostThatIsDownIsAdopted(t *testing.T) {
	withEachPlugin(t, func(w world) {
		require.NoError(w, w.AddForeignVM("pve2", 100, "theirs"))
		require.NoError(w, w.HostDown("pve2"))

		s, err := w.create(binding.VMType, w.vm())
		require.ErrorContains(w, err, "does not exist")
		require.Equal(w, "100", s.id)
		require.ErrorContains(w, w.refresh(s), "595")
		require.NoError(w, w.HostUp("pve2"))
		require.NoError(w, w.refresh(s))
		require.Equal(w, "theirs", s.get("name"))
	})
}

func TestADiskDoesNotGrowInTheUpdateThatNeedsAReboot(t *testing.T) {
	withEachPlugin(t, func(w world) {
		s, both := w.createVM(), w.vm("40,", "50,", "4096", "8192")
		require.ErrorContains(w, w.update(s, both), "cannot resize disks while the VM is running")
		require.EqualValues(w, 40, s.get("disks[0].size"))
		require.Equal(w, "8192", w.live().Pending["memory"])
		require.NoError(w, w.update(s, both))
		require.Equal(w, 50, w.live().DiskGiB("scsi0"))
	})
}

func TestAFailedUpdateSavesThePlan(t *testing.T) {
	withEachPlugin(t, func(w world) {
		s, larger := w.createVM(), w.vm("40,", "50,")
		w.SetStorageFull("local-lvm", true)
		require.ErrorContains(w, w.update(s, larger), "No space left")
		require.EqualValues(w, 50, s.get("disks[0].size"))

		w.SetStorageFull("local-lvm", false)
		require.NoError(w, w.update(s, larger))
		require.Equal(w, 40, w.live().DiskGiB("scsi0"), "the retry sees nothing to do")
		require.NoError(w, w.update(s, larger))
		require.Equal(w, 50, w.live().DiskGiB("scsi0"))
	})
}

func TestADiskEditDetachesADiskThatWasAddedByHand(t *testing.T) {
	withEachPlugin(t, func(w world) {
		s := w.createVM()
		require.NoError(w, w.Configure(100, map[string]string{"scsi5": "local-lvm:7"}))
		require.NoError(w, w.refresh(s))
		require.Len(w, s.get("disks"), 1)
		require.NoError(w, w.update(s, w.vm("4096", "8192")))
		require.Equal(w, 7, w.live().DiskGiB("scsi5"))

		require.NoError(w, w.update(s, w.vm("4096", "8192", "40,", "50,")))
		require.Empty(w, w.live().Config["scsi5"])
		require.Equal(w, "local-lvm:vm-100-disk-1", w.live().Config["unused0"])
	})
}

func TestAProtectedVMEndsUpStoppedAndUndeleted(t *testing.T) {
	withEachPlugin(t, func(w world) {
		s := w.createVM(`"protection": false`, `"protection": true`)
		require.NoError(w, w.ManageWithHA(100, 100*time.Millisecond))
		require.ErrorContains(w, w.remove(s), "protection mode enabled")
		require.Equal(w, "stopped", w.live().Status)

		require.NoError(w, w.refresh(s))
		require.Contains(w, w.diff(s, w.vm()).DetailedDiff, "started")
		require.NoError(w, w.update(s, w.vm()))
		require.Equal(w, "running", w.live().Status)
		require.NoError(w, w.remove(s))
	})
}

func TestAVMsLifeFailsWithoutAnyOnePrivilegeOfTheREADMEsRole(t *testing.T) {
	withEachPlugin(t, func(w world) {
		w.AddMapping("usb", "zigbee", "pve1")
		life := func(id int) error {
			if _, err := w.create(binding.FileType, w.image()); err != nil {
				return err
			}
			vm := w.vm(`"vmId": 100`, fmt.Sprint(`"usbs": [{"mapping": "zigbee"}], "vmId": `, id))
			s, err := w.create(binding.VMType, vm)
			if err != nil {
				return err
			}
			require.NoError(w, w.Configure(id, map[string]string{"ide3": "cdrom,media=cdrom"}))
			return cmp.Or(w.refresh(s), w.update(s, vm), w.remove(s))
		}
		for i, privilege := range w.Privileges() {
			if privilege == "Datastore.Audit" || privilege == "Pool.Audit" {
				continue // Only a token that is confined to a pool needs these; the drill "privileges" has one.
			}
			w.Withhold(privilege)
			require.ErrorContains(w, life(101+i), "Permission check failed", privilege)
		}
		w.Withhold()
		require.NoError(w, life(100))
	})
}

func TestImages(t *testing.T) {
	withEachPlugin(t, func(w world) {
		s, err := w.create(binding.FileType, w.image())
		require.NoError(w, err, "a file that is not in state is overwritten")
		require.Equal(w, "local:import/a.qcow2", s.id)
		require.NoError(w, w.refresh(s))
		require.EqualValues(w, len("image"), s.get("size"))
		require.NoError(w, w.remove(s))
		require.NoError(w, w.remove(s))
		require.NoError(w, w.refresh(s))
		require.Empty(w, s.id)

		w.SetVersion("8.3.5")
		_, err = w.create(binding.FileType, w.image())
		require.ErrorContains(w, err, "wrong extension")
	})
}

func TestTheStandInOpensTheStateOfEitherPlugin(t *testing.T) {
	withEachPlugin(t, func(w world) {
		s := w.createVM()
		w = w.using("stand-in")
		require.Empty(w, w.diff(s, w.vm()).DetailedDiff)
		require.NoError(w, w.refresh(s))
		require.Empty(w, w.diff(s, w.vm()).DetailedDiff)
		require.NoError(w, w.update(s, w.vm("40,", "50,")))
		require.Empty(w, w.diff(s, w.vm("40,", "50,")).DetailedDiff)
		require.Equal(w, []int{50, 1}, []int{w.live().DiskGiB("scsi0"), w.live().Boots})
		require.NoError(w, w.remove(s))
	})
}

func TestMappedDevicesComeAndGo(t *testing.T) {
	withEachPlugin(t, func(w world) {
		const place = `"name": "a",`
		devices := w.vm(place, place+`"hostpcis": [{"device": "hostpci0", "mapping": "igpu", "rombar": true}], "usbs": [{"mapping": "zigbee"}],`)
		w.AddMapping("pci", "igpu", "pve1")
		w.AddMapping("usb", "zigbee", "pve1")
		s := w.createVM()
		w.Withhold("Mapping.Use")
		require.ErrorContains(w, w.update(s, devices), "Mapping.Use")
		w.Withhold()
		require.NoError(w, w.refresh(s))
		require.NoError(w, w.update(s, devices))
		require.Contains(w, w.live().Pending["hostpci0"], "mapping=igpu")
		require.Contains(w, w.live().Config["usb0"], "mapping=zigbee", "a USB device is plugged in at once")
		require.Equal(w, 1, w.live().Boots)
		require.Equal(w, "igpu", s.get("hostpcis[0].mapping"))
		require.Empty(w, w.diff(s, devices).Diffs)

		require.NoError(w, w.Configure(100, map[string]string{"usb1": "mapping=theirs"}))
		require.NoError(w, w.refresh(s))
		require.Empty(w, w.diff(s, devices, "hostpcis", "usbs").Diffs)
		require.NoError(w, w.update(s, w.vm(place, place+`"usbs": [],`), "hostpcis"))
		require.Empty(w, w.live().Config["usb0"]+w.live().Config["usb1"], "the owner's device goes too")
		require.Contains(w, w.live().Pending["hostpci0"], "mapping=igpu")
	})
}

func TestTheFirstReleasesFunctionsListTheGuests(t *testing.T) {
	withEachPlugin(t, func(w world) {
		w.createVM()
		listed, err := w.plugin.Invoke(w.Context(), &rpc.InvokeRequest{Tok: "proxmoxve:index/getVmsLegacy:getVmsLegacy", Args: w.inputs(`{}`)})
		require.NoError(w, err)
		s := saved{outputs: listed.Return}
		require.Equal(w, []any{100.0, "a", "pve1"}, []any{s.get("vms[0].vmId"), s.get("vms[0].name"), s.get("vms[0].nodeName")})

		listed, err = w.plugin.Invoke(w.Context(), &rpc.InvokeRequest{Tok: "proxmoxve:index/getContainersLegacy:getContainersLegacy", Args: w.inputs(`{}`)})
		require.NoError(w, err)
		require.Empty(w, listed.Return.AsMap()["containers"])
	})
}
