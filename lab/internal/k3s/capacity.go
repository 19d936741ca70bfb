//go:build linux

package k3s

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// allocatable is what the kubelet's reservations leave of a node's capacity.
func allocatable(capacity corev1.ResourceList, kubeletFlags []string) (corev1.ResourceList, error) {
	left := capacity.DeepCopy()
	for _, flag := range kubeletFlags {
		name, reservations, _ := strings.Cut(flag, "=")
		if name != "--system-reserved" && name != "--kube-reserved" {
			continue
		}
		for reservation := range strings.SplitSeq(reservations, ",") {
			key, value, _ := strings.Cut(reservation, "=")
			amount, err := resource.ParseQuantity(value)
			rest := left[corev1.ResourceName(key)]
			if rest.Sub(amount); err != nil || rest.Sign() < 0 {
				return nil, fmt.Errorf("kubelet exited: invalid Node Allocatable configuration: %s", reservation)
			}
			left[corev1.ResourceName(key)] = rest
		}
	}
	return left, nil
}

// diskSizes is what Longhorn's manager would find on the node, for kube.DisksAnnotation. A lab's disk has a MiB for each GiB.
func diskSizes() string {
	const labelOffset, labelLength = 1024 + 0x78, 16 // in ext4's superblock
	sizes := map[string]int64{}
	// An existing machine's disks are file systems that its owner has mounted.
	folders, _ := filepath.Glob("/var/mnt/*")
	for _, folder := range folders {
		var own, parent unix.Statfs_t
		if unix.Statfs(folder, &own) == nil && unix.Statfs("/var/mnt", &parent) == nil && own.Blocks != parent.Blocks {
			sizes[filepath.Base(folder)] = int64(own.Blocks) * own.Bsize >> 20
		}
	}
	devices, _ := filepath.Glob("/dev/sd[b-z]")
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
	text, _ := json.Marshal(sizes) // A map of strings to numbers always encodes.
	return string(text)
}
