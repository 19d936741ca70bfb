package machine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/network"
)

// Hardware is what a machine sees of its VM. It changes only at power-on.
type Hardware struct {
	Cores     int
	MemoryMiB int
	// Devices are the names in /dev of what is passed through. No such files are made.
	Devices []string
	// Cards are the network cards after the first.
	Cards []network.Card
	// Unplugged leaves the machine with no network.
	Unplugged bool
	// BootID is new at each power-on.
	BootID string
}

// HardwareFile holds the running machine's Hardware as JSON.
const HardwareFile = "/run/hardware.json"

// Disk is a virtual disk. It is a file with a MiB for each GiB, on which the
// real mkfs, blkid and resize2fs work.
type Disk struct {
	// Slot is its number on the SCSI bus. The system disk's is 0.
	Slot   int
	Serial string
	GiB    int
}

// SetDisks adds, grows and removes disks, also while the machine runs.
func (m *Machine) SetDisks(disks []Disk) error {
	byID := m.Path("dev/disk/by-id")
	gone, _ := filepath.Glob(m.Path("dev/sd?"))
	err := cmp.Or(os.RemoveAll(byID), os.MkdirAll(byID, 0o755))
	for _, disk := range disks {
		name := fmt.Sprintf("sd%c", 'a'+disk.Slot)
		device := m.Path("dev", name)
		if i := slices.Index(gone, device); i >= 0 {
			gone = slices.Delete(gone, i, i+1)
		} else {
			err = cmp.Or(err, os.WriteFile(device, nil, 0o660))
		}
		// As under QEMU, the link is named after the serial when there is one.
		link := "scsi-0QEMU_QEMU_HARDDISK_" + cmp.Or(disk.Serial, fmt.Sprint("drive-scsi", disk.Slot))
		err = cmp.Or(err, os.Truncate(device, int64(disk.GiB)<<20), os.Symlink("../../"+name, filepath.Join(byID, link)))
	}
	for _, device := range gone {
		err = cmp.Or(err, os.Remove(device))
	}
	return err
}

// Annotations tell the stand-ins of Longhorn and of the device plugin what they would find on the running machine whose files are at root.
func Annotations(root string) map[string]string {
	var hardware Hardware
	text, _ := os.ReadFile(root + HardwareFile)
	_ = json.Unmarshal(text, &hardware)       // A machine that is still booting has no devices.
	disks, _ := json.Marshal(diskSizes(root)) // A map of strings to numbers always encodes.
	return map[string]string{kube.DevicesAnnotation: strings.Join(hardware.Devices, " "), kube.DisksAnnotation: string(disks)}
}

// diskSizes has the GiB of each data disk, by its name. A lab's disk has a MiB for each GiB.
func diskSizes(root string) map[string]int64 {
	const labelOffset, labelLength = 1024 + 0x78, 16 // in ext4's superblock
	sizes := map[string]int64{}
	// An existing machine's disks are file systems that its owner has mounted.
	folders, _ := filepath.Glob(root + "/var/mnt/*")
	for _, folder := range folders {
		var own, parent unix.Statfs_t
		if unix.Statfs(folder, &own) == nil && unix.Statfs(root+"/var/mnt", &parent) == nil && own.Blocks != parent.Blocks {
			sizes[filepath.Base(folder)] = int64(own.Blocks) * own.Bsize >> 20
		}
	}
	devices, _ := filepath.Glob(root + "/dev/sd[b-z]")
	for _, device := range devices {
		file, err := os.Open(device)
		if err != nil {
			continue
		}
		label := make([]byte, labelLength)
		_, err = file.ReadAt(label, labelOffset)
		if info, errStat := file.Stat(); err == nil && errStat == nil {
			sizes[string(bytes.TrimRight(label, "\x00"))] = info.Size() >> 20
		}
		_ = file.Close()
	}
	return sizes
}
