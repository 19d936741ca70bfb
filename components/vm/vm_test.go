package vm

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
	"coldstart/components/proxmox"
	"coldstart/components/record"
)

// register makes the VM m, with a root disk and two data disks.
func register(t *testing.T, change func(*Args)) *mocks.Record {
	got, err := mocks.Run(mocks.Options{}, func(ctx *pulumi.Context) (err error) {
		args := Args{Identity: record.Identity{
			Name: "m", Generation: 1, ID: 100, Host: "pve1", Address: netip.MustParseAddr("192.0.2.11"), PrefixBits: 24, Gateway: netip.MustParseAddr("192.0.2.1"),
			Root: record.Disk{GiB: 40, Datastore: "lvm"}, Disks: []record.Disk{{Name: "one", GiB: 10, Datastore: "lvm"}, {Name: "two", GiB: 20, Datastore: "zfs"}},
		}}
		if args.Proxmox, err = proxmox.NewProvider(ctx, "pve", proxmox.ProviderArgs{Endpoint: "https://pve.test:8006", APIToken: pulumi.String("token")}); err != nil {
			return err
		}
		if args.Image, err = NewImage(ctx, "image", ImageArgs{Proxmox: args.Proxmox, Host: "pve1", Datastore: "local", FileName: "a.qcow2"}); err != nil {
			return err
		}
		change(&args)
		_, err = NewVirtualMachine(ctx, "m", args)
		return err
	})
	require.NoError(t, err)
	return got
}

// built is what state holds after an update with these arguments.
func built(a Args) *record.Hardware {
	hardware := &record.Hardware{CD: &record.CD{FileID: "none"}}
	for i, disk := range a.allDisks() {
		hardware.Drives = append(hardware.Drives, record.Drive{Interface: slot(i), GiB: disk.GiB, Datastore: disk.Datastore})
	}
	return hardware
}

func TestANewVMHasNothingOfItsHosts(t *testing.T) {
	vm := register(t, func(*Args) {}).Get("m/vm")
	assert.Equal(t, "none", vm.Input("cdrom.fileId"), "the physical drive needs Sys.Console")
	assert.NotEmpty(t, vm.Input("initialization.dns.domain"), "the host's search domain would be part of cloud-init's instance id")
}

func TestAMigratedVMStaysWhereItIs(t *testing.T) {
	vm := register(t, func(a *Args) { a.CurrentHost = "pve2" }).Get("m/vm")
	assert.Equal(t, "pve2", vm.Input("nodeName"))
	assert.Contains(t, vm.IgnoreChanges, "nodeName", "an update that refreshes may find it on yet another host")
}

func TestWhatAnUpdateChangesInAVMThatExists(t *testing.T) {
	watched := []string{"cdrom", "disks[0].size", "disks[1].size", "disks[2].size", "disks[1].datastoreId", "disks[2].datastoreId", "disks[2].serial"}
	third := []string{"disks[2].size", "disks[2].datastoreId", "disks[2].serial"}
	for _, c := range []struct {
		claim   string
		change  func(*record.Hardware)
		changes []string
	}{
		{"nothing, if it is as wanted", func(*record.Hardware) {}, nil},
		{"nothing, if a disk was grown and moved by hand", func(h *record.Hardware) { h.Drives[1].GiB, h.Drives[1].Datastore = 99, "ceph" }, nil},
		{"only the size of a disk that is too small", func(h *record.Hardware) { h.Drives[1].GiB, h.Drives[1].Datastore = 9, "ceph" }, []string{"disks[1].size"}},
		{"all of a disk that is new", func(h *record.Hardware) { h.Drives = h.Drives[:2] }, third},
		{"all of a disk that a refresh did not find", func(h *record.Hardware) { h.Drives[2] = record.Drive{} }, third},
		{"the host's physical CD drive", func(h *record.Hardware) { h.CD.FileID = "" }, []string{"cdrom"}},
		{"not a CD that the owner put in", func(h *record.Hardware) { h.CD.FileID = "local:iso/rescue.iso" }, nil},
		{"not a CD drive that the owner removed", func(h *record.Hardware) { h.CD = nil }, nil},
	} {
		t.Run(c.claim, func(t *testing.T) {
			ignored := register(t, func(a *Args) { a.Current = built(*a); c.change(a.Current) }).Get("m/vm").IgnoreChanges
			assert.ElementsMatch(t, c.changes, slices.DeleteFunc(slices.Clone(watched), func(path string) bool { return slices.Contains(ignored, path) }))
		})
	}
}
