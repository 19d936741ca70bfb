package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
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
	if len(args) != 1 || os.Getpid() != 1 {
		return errors.New("this role is only for a machine's first process")
	}
	if err := json.Unmarshal([]byte(args[0]), &spec); err != nil {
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
	if err != nil {
		return err
	}
	err = errors.Join(unix.Sethostname([]byte(spec.Name)), os.WriteFile(HardwareFile, hardware, 0o644),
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
		} else if _, missing := os.Stat(dir); missing == nil {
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
		os.MkdirAll(at("dev/pts"), 0o755), unix.Mount("devpts", at("dev/pts"), "devpts", 0, "newinstance,ptmxmode=666"),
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

// Manage does a boot's early work, then runs the machine's services until SIGTERM.
func Manage([]string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	early := exec.Command("bash", "-c", `grep -hs '^[^#;]' /etc/modules-load.d/*.conf | xargs -r modprobe -a; sysctl -q --system; mount -a`)
	early.Stdout, early.Stderr = os.Stdout, os.Stderr
	if err := early.Run(); err != nil {
		// A real machine stops in emergency mode, out of SSH's reach.
		return fmt.Errorf("a file system in /etc/fstab did not mount: %w", err)
	}
	time.AfterFunc(firstBoot, func() { _ = writeFile("/run/cloud-init/result.json", []byte("{}\n"), 0o644) })
	return systemd.NewManager().Serve(ctx)
}
