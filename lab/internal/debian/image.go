// Package debian runs a real Debian 13 machine under emulation, with the
// hardware and the cloud-init seed that Proxmox would give it.
package debian

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/toolbox"
)

//go:embed image.sh
var imageScript string

// BuildImage returns a folder in the cache with the image and a copy of the
// packages, as image.sh describes it. Only the first call needs the network.
func BuildImage(ctx context.Context, box *toolbox.Box, packages []string) (string, error) {
	if runtime.GOARCH != "amd64" {
		return "", fmt.Errorf("the Debian image can be built only on amd64, and this machine is %s", runtime.GOARCH)
	}
	if err := box.Require(ctx, map[string]string{"qemu-system-x86_64": "qemu-system-x86", "genisoimage": "genisoimage"}); err != nil {
		return "", err
	}
	dir := filepath.Join(box.Cache, "debian", fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append([]byte(imageScript), packages))))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	builders := map[string]string{"mmdebstrap": "mmdebstrap", "apt-ftparchive": "apt-utils", "sfdisk": "fdisk", "fakeroot": "fakeroot"}
	if err := box.Require(ctx, builders); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), "draft-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	return dir, box.Progress.Step("build a Debian 13 image, once", func() error {
		build := exec.CommandContext(ctx, "bash", append([]string{"-c", imageScript, "image.sh"}, packages...)...)
		build.Dir = draft
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("cannot build the image, which needs Debian's archive and a debian-archive-keyring that knows Debian 13: %w\n%s",
				err, proc.Tail(string(output), 20))
		}
		return os.Rename(draft, dir)
	})
}
