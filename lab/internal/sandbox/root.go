//go:build linux

package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"coldstart/lab/internal/proc"
)

// Cgroup is where a sandbox with BPF finds the cgroup that was made for it.
const Cgroup = Root + "/.private/cgroup"

// StageCgroup is the name under which the lab's binary holds that cgroup.
const StageCgroup = "lab-sandbox-cgroup"

// hostCapabilities act on the whole machine, whatever the namespace. A user
// namespace withholds them, so a sandbox without one gives them up.
var hostCapabilities = []uintptr{
	unix.CAP_SYS_MODULE, unix.CAP_SYS_RAWIO, unix.CAP_SYS_TIME, unix.CAP_SYS_PACCT, unix.CAP_SYS_BOOT, unix.CAP_MKNOD,
	unix.CAP_MAC_ADMIN, unix.CAP_MAC_OVERRIDE, unix.CAP_AUDIT_CONTROL, unix.CAP_WAKE_ALARM, unix.CAP_BLOCK_SUSPEND,
}

// CheckBPF says why this account cannot have a sandbox that loads BPF programs.
func CheckBPF() error {
	if os.Getuid() != 0 {
		return errors.New("real Cilium loads BPF programs, which only root may do; run this as root, or leave real Cilium out")
	}
	_, err := cgroupMount()
	return err
}

func cgroupMount() (string, error) {
	for _, dir := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var stat unix.Statfs_t
		if unix.Statfs(dir, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC && stat.Flags&unix.ST_RDONLY == 0 {
			return dir, nil
		}
	}
	return "", errors.New("real Cilium needs a writable cgroup v2 under /sys/fs/cgroup; in a container, start it with --privileged")
}

// newCgroup returns a cgroup that lasts until release is called or this process
// dies. A process in a session of its own holds it, so that it goes after a kill too.
func newCgroup() (dir string, release func(), err error) {
	holder := &exec.Cmd{Path: "/proc/self/exe", Args: []string{StageCgroup}, Stderr: os.Stderr, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	hold, holdErr := holder.StdinPipe()
	answer, answerErr := holder.StdoutPipe()
	if err := errors.Join(holdErr, answerErr, holder.Start()); err != nil {
		return "", nil, err
	}
	release = func() {
		_ = hold.Close()
		_ = holder.Wait()
	}
	lines := bufio.NewScanner(answer)
	if !lines.Scan() {
		release()
		return "", nil, errors.New("no cgroup could be made for real Cilium")
	}
	return lines.Text(), release, nil
}

// HoldCgroup makes a cgroup, prints its path, and removes it once its input ends.
func HoldCgroup([]string) error {
	mount, err := cgroupMount()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(mount, "coldstart-lab-")
	if err != nil {
		return err
	}
	fmt.Println(dir)
	_, _ = io.Copy(io.Discard, os.Stdin)
	// A cgroup can go only when its processes have, and they end with the sandbox.
	return proc.Wait(context.Background(), "the removal of "+dir, time.Minute, func() error {
		var dirs []string
		err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return err
		})
		for _, path := range slices.Backward(dirs) {
			err = errors.Join(err, os.Remove(path))
		}
		return err
	})
}

// dropHostCapabilities binds the calling thread, and all that it starts.
func dropHostCapabilities() error {
	for _, capability := range hostCapabilities {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("dropping capability %d: %w", capability, err)
		}
	}
	return nil
}
