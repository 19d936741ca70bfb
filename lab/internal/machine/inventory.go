package machine

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"coldstart/lab/internal/kube"
)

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
