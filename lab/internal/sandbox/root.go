package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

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
	if unified(hostCgroups) == "" {
		return errors.New("real Cilium needs a writable cgroup v2 under /sys/fs/cgroup; in a container, start it with --privileged")
	}
	return nil
}

// CheckContainers says why this account cannot have a sandbox whose machines run containers.
func CheckContainers() error {
	if os.Getuid() != 0 {
		return errors.New("real k3s needs cgroups of its own, which only root may make; run this as root, or leave real k3s out")
	}
	if unified(hostCgroups) == "" {
		return errors.New("real k3s needs a writable cgroup v2 under /sys/fs/cgroup; in a container, start it with --privileged")
	}
	// Only a host with cgroup v2 alone has this file. The lab does not change it.
	if enabled, err := os.ReadFile(hostCgroups + "/cgroup.subtree_control"); err == nil {
		for _, controller := range []string{"cpu", "cpuset", "memory", "pids"} {
			if !slices.Contains(strings.Fields(string(enabled)), controller) {
				return fmt.Errorf("real k3s needs the %s cgroup controller; enable it with: echo +%[1]s >%s/cgroup.subtree_control", controller, hostCgroups)
			}
		}
	}
	return nil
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
