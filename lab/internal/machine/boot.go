package machine

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"coldstart/lab/internal/sandbox"
	"coldstart/lab/internal/systemd"
)

// Roles of the lab's binary inside a machine.
const (
	RoleBoot    = "lab-machine-boot"
	RoleManager = "lab-machine-manager"
)

var environment = []string{"PATH=" + systemd.Path, "HOME=/root"}

// firstBoot is how long cloud-init keeps working after sshd is up.
const firstBoot = time.Second

var (
	//go:embed containers/before-k3s.sh
	beforeK3s []byte
	//go:embed containers/runc.sh
	runc []byte
)

// What every machine that runs containers shares with the others.
const (
	// Volumes has a folder for each of Longhorn's volumes, so that one follows its pod to any node.
	Volumes = sandbox.Shared + "/volumes"
	// Manifests are given to each k3s server to apply.
	Manifests = sandbox.Shared + "/manifests"
)

type bootSpec struct {
	Name, Disk, Logs string
	Hardware         Hardware
	Containers       bool
}

func (s bootSpec) cgroup() string { return s.Name + "-" + s.Hardware.BootID }

// Boot is a machine's first process. It makes the disk the root, then becomes a
// shell that reaps orphans while the service manager runs.
func Boot(args []string) error {
	var spec bootSpec
	if err := sandbox.FirstProcess(args, &spec); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	// A new cgroup namespace is the calling thread's, and so this thread must be the one to exec.
	runtime.LockOSThread()
	if err := enter(spec); err != nil {
		return err
	}
	hardware, err := json.Marshal(spec.Hardware)
	err = errors.Join(err, unix.Sethostname([]byte(spec.Name)), os.WriteFile(HardwareFile, hardware, 0o644),
		os.Chmod("/run", 0o755), os.Mkdir("/run/sshd", 0o755), os.Mkdir("/run/lock", 0o777))
	if err != nil {
		return err
	}
	script := fmt.Sprintf(`(exec -a %s %s) & trap 'kill $!' TERM; wait; wait`, RoleManager, sandbox.Self)
	return syscall.Exec("/bin/bash", []string{"init", "-c", script}, environment)
}

// enter mounts the host's programs, read-only, into the disk and pivots to it.
// Nothing else of the host or of the sandbox stays in view.
func enter(spec bootSpec) error {
	at := func(path string) string { return filepath.Join(spec.Disk, path) }
	if err := sandbox.Bind(spec.Disk, spec.Disk, true); err != nil {
		return err
	}
	err := errors.Join(sandbox.Bind("/usr", at("usr"), false), sandbox.Bind(at(local), at("usr/local"), true))
	for _, dir := range []string{"/bin", "/sbin", "/lib", "/lib64"} {
		if target, notLink := os.Readlink(dir); notLink == nil {
			_ = os.Symlink(target, at(dir))
		} else if sandbox.Exists(dir) {
			err = errors.Join(err, sandbox.Bind(dir, at(dir), false))
		}
	}
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		err = errors.Join(err, sandbox.Bind(device, at(device), true))
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		_ = os.Symlink("/proc/self/fd"+target, at("dev/"+name))
	}
	_ = os.Symlink("pts/ptmx", at("dev/ptmx"))
	bin, mountProc := filepath.Dir(sandbox.Self), sandbox.Proc
	if spec.Containers {
		mountProc = sandbox.ProcWithNetwork
	}
	err = errors.Join(err,
		sandbox.Tmpfs(at("run")), sandbox.Tmpfs(at("tmp")), sandbox.Tmpfs(at("dev/shm")), mountProc(at("proc")),
		sandbox.Mount("devpts", at("dev/pts"), 0, "newinstance,ptmxmode=666"),
		os.MkdirAll(sandbox.Exports, 0o755), sandbox.Bind(sandbox.Exports, at(sandbox.Exports), true),
		sandbox.Bind(bin, at(bin), false), sandbox.Bind(spec.Logs, at(systemd.Journal), true))
	if err == nil && spec.Containers {
		err = prepareForContainers(spec)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chdir(spec.Disk), unix.PivotRoot(".", ".")); err != nil {
		return fmt.Errorf("changing the root: %w", err)
	}
	// As under systemd, mounts are shared, which a kubelet requires.
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"), unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
}

// prepareForContainers adds what a kubelet and containerd need to a disk that is about to become the root.
// Pods' logs are kept with the machine's journal.
func prepareForContainers(spec bootSpec) error {
	at := func(path string) string { return filepath.Join(spec.Disk, path) }
	podLogs := filepath.Join(spec.Logs, "pods")
	dropIn := []byte("[Service]\nExecStartPre=/run/before-k3s " + Manifests + " " + filepath.Dir(sandbox.Self) + "\n")
	if err := sandbox.Mount("sysfs", at("sys"), unix.MS_RDONLY|sandbox.Inert); err != nil {
		return err
	}
	return errors.Join(
		sandbox.MountCgroups(spec.cgroup(), at("sys/fs/cgroup")), showSize(spec.Disk, spec.Hardware),
		sandbox.Bind(sandbox.Shared, at(sandbox.Shared), true),
		os.MkdirAll(podLogs, 0o755), sandbox.Bind(podLogs, at("var/log/pods"), true),
		os.RemoveAll(at("var/run")), os.Symlink("../run", at("var/run")),
		writeFile(at("run/before-k3s"), beforeK3s, 0o755), writeFile(at("run/lab-runc"), runc, 0o755),
		writeFile(at("etc/systemd/system/k3s.service.d/lab.conf"), dropIn, 0o644),
		writeFile(at("etc/systemd/system/k3s-agent.service.d/lab.conf"), dropIn, 0o644))
}

var memoryTotal = regexp.MustCompile(`MemTotal:.*`)

// showSize puts the VM's cores and memory where a kubelet reads them, so that pods are placed as they would be on it.
func showSize(root string, hardware Hardware) error {
	system, meminfo := filepath.Join(root, "sys/devices/system"), filepath.Join(root, "run/meminfo")
	host, err := os.ReadFile("/proc/meminfo")
	err = cmp.Or(err, sandbox.Tmpfs(system),
		writeFile(meminfo, memoryTotal.ReplaceAll(host, fmt.Appendf(nil, "MemTotal: %d kB", hardware.MemoryMiB<<10)), 0o444),
		sandbox.Bind(meminfo, filepath.Join(root, "proc/meminfo"), false),
		writeFile(system+"/cpu/online", fmt.Appendf(nil, "0-%d\n", hardware.Cores-1), 0o444))
	for core := range hardware.Cores {
		topology := fmt.Sprintf("%s/cpu/cpu%d/topology/", system, core)
		err = cmp.Or(err, writeFile(topology+"core_id", fmt.Appendln(nil, core), 0o444), writeFile(topology+"physical_package_id", []byte("0\n"), 0o444))
	}
	return err
}

// Manage does a boot's early work, then runs the machine's services until SIGTERM.
func Manage([]string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	early := exec.Command("bash", "-c", `grep -hs '^[^#;]' /etc/modules-load.d/*.conf | xargs -r -n 1 modprobe; sysctl -q --system; mount -a`)
	early.Stdout, early.Stderr = os.Stdout, os.Stderr
	if err := early.Run(); err != nil {
		// A real machine stops in emergency mode, out of SSH's reach.
		return fmt.Errorf("a file system in /etc/fstab did not mount: %w", err)
	}
	time.AfterFunc(firstBoot, func() { _ = writeFile("/run/cloud-init/result.json", []byte("{}\n"), 0o644) })
	return systemd.NewManager().Serve(ctx)
}
