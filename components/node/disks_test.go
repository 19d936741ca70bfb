package node

import (
	"os/exec"
	"strings"
	"testing"

	"coldstart/components/shell"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stubs are a machine with an ext4 root on the first partition of a 40 GiB disk.
// The commands that change something print their names on descriptor 3.
const stubs = `
exec 3>&1
within() { shift; "$@"; }
findmnt() { echo "/dev/sda1 ext4"; }
lsblk() { if [[ $* == *SIZE* ]]; then echo $((40 << 30)); else printf '%s\n' "${*: -1}" "${DISK:-/dev/sda}"; fi; }
growpart() { echo "growpart $*" >&3; }
resize2fs() { echo "resize2fs $*" >&3; }
mkfs.ext4() { echo "mkfs.ext4 $*" >&3; }
find_disk() { device=/dev/sdb; }
`

func TestDisks(t *testing.T) {
	const refresh = "`pulumi refresh`"
	for name, c := range map[string]struct {
		script, changes string
		failure         []string
	}{
		"the root partition grows, then its file system": {
			script: "grow_root 40", changes: "growpart /dev/sda 1\nresize2fs /dev/sda1\n",
		},
		"a disk that is larger than wanted is filled": {
			script: "grow_root 20", changes: "growpart /dev/sda 1\nresize2fs /dev/sda1\n",
		},
		"a partition that has grown already still gets its file system grown": {
			script:  `growpart() { echo "NOCHANGE: partition 1 is size 1. it cannot be grown"; return 1; }; grow_root 40`,
			changes: "resize2fs /dev/sda1\n",
		},
		"an NVMe partition grows": {
			script:  `DISK=/dev/nvme0n1; findmnt() { echo "/dev/nvme0n1p12 ext4"; }; grow_root 40`,
			changes: "growpart /dev/nvme0n1 12\nresize2fs /dev/nvme0n1p12\n",
		},
		"a root with no partition table grows": {
			script: `findmnt() { echo "/dev/sda   ext4"; }; grow_root 40`, changes: "resize2fs /dev/sda\n",
		},
		"a root on LVM is left alone": {script: `findmnt() { echo "/dev/mapper/vg-root ext4"; }; grow_root 40`},
		"an XFS root is left alone":   {script: `findmnt() { echo "/dev/sda1 xfs"; }; grow_root 40`},
		"a failure of growpart is reported": {
			script:  `growpart() { echo "FAILED: failed to resize" >&2; return 2; }; grow_root 40`,
			failure: []string{"root partition of n1", "FAILED: failed to resize"},
		},
		"a failure of resize2fs is reported": {
			script:  `resize2fs() { echo "Permission denied to resize" >&2; return 1; }; grow_root 40`,
			changes: "growpart /dev/sda 1\n", failure: []string{"root disk of n1", "Permission denied to resize"},
		},
		"a root disk that is too small is refused": {
			script: "grow_root 41", failure: []string{"root disk of n1 has 40 GiB, and should have 41 GiB", refresh},
		},
		"a data disk that is too small is refused before it is formatted": {
			script:  "blkid() { return 2; }; mount_disk scsi1 data /dev/null/data 100",
			failure: []string{"disk data (scsi1) of n1 has 40 GiB, and should have 100 GiB", refresh},
		},
		"a missing data disk is refused": {
			script:  "find_disk() { false; }; mount_disk scsi1 data /dev/null/data 40",
			failure: []string{"disk data (scsi1) of n1 did not appear", refresh},
		},
		"a size that cannot be read is not taken for zero": {
			script: "lsblk() { false; }; mount_disk scsi1 data /dev/null/data 40", failure: []string{"cannot read the size of disk data"},
		},
		"a blank disk takes the place of a detached one that is still mounted": {
			script: `blkid() { return 2; }; mkdir() { :; }; grep() { :; }; mounted=true; mountpoint() { $mounted; }
				umount() { mounted=false; }; mount() { echo "mount $*" >&3; }; mount_disk scsi1 data /dev/null/data 40`,
			changes: "mkfs.ext4 -q -m 0 -L data /dev/sdb\nmount /dev/null/data\nresize2fs /dev/sdb\n",
		},
		"a disk with another label is not formatted": {
			script: "blkid() { echo photos; }; mount_disk scsi1 data /dev/null/data 40", failure: []string{"someone else's data"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			program, err := shell.Program(file("disks.sh")+stubs+c.script, map[string]string{"NAME": "n1"})
			require.NoError(t, err)
			var changes, messages strings.Builder
			bash := exec.Command("bash", "-s")
			bash.Stdin, bash.Stdout, bash.Stderr = strings.NewReader(program), &changes, &messages
			err = bash.Run()
			assert.Equal(t, c.failure != nil, err != nil, "error %v, with: %s", err, &messages)
			assert.Equal(t, c.changes, changes.String())
			for _, phrase := range c.failure {
				assert.Contains(t, messages.String(), phrase)
			}
		})
	}
}
