package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"coldstart/lab/internal/proc"
)

// IDCount covers every account on a node: sshd and sudo switch between users.
const IDCount = 65536

// idMapper returns the function that gives a process's user namespace a full range of ids.
func idMapper() (func(pid int) error, error) {
	if os.Getuid() == 0 {
		return func(pid int) error {
			dir, same := fmt.Sprint("/proc/", pid), fmt.Appendf(nil, "0 0 %d\n", IDCount)
			return cmp.Or(os.WriteFile(dir+"/uid_map", same, 0), os.WriteFile(dir+"/gid_map", same, 0))
		}, nil
	}
	account, err := user.Current()
	if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath("newuidmap"); err != nil {
		return nil, fmt.Errorf("the lab needs newuidmap to run without root: sudo apt-get install uidmap (%w)", err)
	}
	firstUID, firstGID := subordinate("/etc/subuid", account), subordinate("/etc/subgid", account)
	if firstUID == 0 || firstGID == 0 {
		return nil, fmt.Errorf("the lab needs %d subordinate ids for %s: sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 %[2]s",
			IDCount, account.Username)
	}
	return func(pid int) error {
		ranges := func(own, first int) []string {
			return strings.Fields(fmt.Sprintf("%d 0 %d 1 1 %d %d", pid, own, first, IDCount-1))
		}
		return cmp.Or(proc.Run("newuidmap", ranges(os.Getuid(), firstUID)...), proc.Run("newgidmap", ranges(os.Getgid(), firstGID)...))
	}, nil
}

// subordinate finds the start of a large enough range in a file such as /etc/subuid.
func subordinate(path string, account *user.User) int {
	file, _ := os.ReadFile(path)
	for line := range strings.Lines(string(file)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 3 || (fields[0] != account.Username && fields[0] != account.Uid) {
			continue
		}
		first, _ := strconv.Atoi(fields[1])
		if count, _ := strconv.Atoi(fields[2]); first > 0 && count >= IDCount-1 {
			return first
		}
	}
	return 0
}

// hostCapabilities act on the whole machine, whatever the namespace. A user
// namespace withholds them, so a sandbox without one gives them up.
var hostCapabilities = []uintptr{
	unix.CAP_SYS_MODULE, unix.CAP_SYS_RAWIO, unix.CAP_SYS_TIME, unix.CAP_SYS_PACCT, unix.CAP_SYS_BOOT, unix.CAP_MKNOD,
	unix.CAP_MAC_ADMIN, unix.CAP_MAC_OVERRIDE, unix.CAP_AUDIT_CONTROL, unix.CAP_WAKE_ALARM, unix.CAP_BLOCK_SUSPEND,
}

// checkRoot says what a real part lacks, if this account is not root or has no cgroups to write to.
func checkRoot(part, need string) error {
	if os.Getuid() != 0 {
		return fmt.Errorf("%s %s; run this as root, or leave %[1]s out", part, need)
	}
	if unified(hostCgroups) == "" {
		return fmt.Errorf("%s needs a writable cgroup v2 under /sys/fs/cgroup; in a container, start it with --privileged", part)
	}
	return nil
}

// CheckBPF says why this account cannot have a sandbox that loads BPF programs.
func CheckBPF() error { return checkRoot("real Cilium", "loads BPF programs, which only root may do") }

// CheckContainers says why this account cannot have a sandbox whose machines run containers.
func CheckContainers() error {
	if err := checkRoot("real k3s", "needs cgroups of its own, which only root may make"); err != nil {
		return err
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
