package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// hidden folders get an empty tmpfs. They hold the host's sockets, which a
// read-only mount would still let a script connect to.
var hidden = []string{"/run", "/tmp", "/var/tmp", "/dev/shm"}

func seal(spec Spec) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	// What is to stay reachable is cloned before anything hides or locks it.
	var trees []*tree
	keep := func(source, target string, writable bool) error {
		t, err := cloneTree(source, target, writable)
		trees = append(trees, t)
		return err
	}
	for _, path := range spec.Visible {
		if slices.ContainsFunc(hidden, func(dir string) bool { return strings.HasPrefix(path, dir+"/") }) {
			if err := keep(path, path, false); err != nil {
				return err
			}
		}
	}
	for _, path := range spec.Writable {
		if err := keep(path, path, true); err != nil {
			return err
		}
	}
	if spec.Cgroup != "" {
		for _, hierarchy := range hierarchies(hostCgroups) {
			if err := keep(filepath.Join(hostCgroups, hierarchy, spec.Cgroup), filepath.Join(cgroups, hierarchy), true); err != nil {
				return err
			}
		}
	}
	for name, path := range spec.Programs {
		if err := keep(path, filepath.Join(Root, "bin", name), false); err != nil {
			return err
		}
	}
	if err := ReadOnly("/"); err != nil {
		return err
	}
	for _, dir := range hidden {
		if _, err := os.Stat(dir); err != nil {
			continue
		}
		if err := Tmpfs(dir); err != nil {
			return err
		}
	}
	if err := os.Chmod("/run", 0o755); err != nil {
		return err
	}
	for _, t := range trees {
		if err := t.attach(); err != nil {
			return err
		}
	}
	if spec.Containers {
		if err := os.MkdirAll(Shared, 0o755); err != nil {
			return err
		}
	}
	// A machine can mount its own /proc only while one is visible with nothing
	// mounted over it. This one is the way to the namespaces' own sysctls, too.
	if err := os.MkdirAll(WritableProc, 0o700); err != nil {
		return err
	}
	if err := unix.Mount("proc", WritableProc, "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting proc: %w", err)
	}
	return Proc("/proc")
}

// WritableProc is a /proc for the lab's own use. No machine can see it.
const WritableProc = Root + "/.private/proc"

// Proc mounts a /proc whose sysctls are read-only: root mapped to root could
// otherwise change the host's.
func Proc(dir string) error {
	if err := unix.Mount("proc", dir, "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", dir, err)
	}
	for _, name := range []string{"sys", "sysrq-trigger", "irq", "bus"} {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); err != nil {
			continue
		}
		if err := Bind(path, path, false); err != nil {
			return err
		}
	}
	return nil
}

// ProcWithNetwork is Proc, but for the sysctls under net, which belong to the caller's network namespace.
func ProcWithNetwork(dir string) error {
	return cmp.Or(Proc(dir), Bind(WritableProc+"/sys/net", dir+"/sys/net", true))
}

// Tmpfs mounts an empty memory-backed file system.
func Tmpfs(dir string, options ...string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, strings.Join(options, ",")); err != nil {
		return fmt.Errorf("mounting a tmpfs on %s: %w", dir, err)
	}
	return nil
}

// ReadOnly makes a mount, and all below it, read-only.
func ReadOnly(dir string) error {
	if err := unix.MountSetattr(unix.AT_FDCWD, dir, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("making %s read-only (needs Linux 5.12): %w", dir, err)
	}
	return nil
}

// Bind shows a file or folder at target, which is made if it is missing.
func Bind(source, target string, writable bool) error {
	t, err := cloneTree(source, target, writable)
	if err != nil {
		return err
	}
	return t.attach()
}

// tree is a bind mount that is not attached yet.
type tree struct {
	fd            int
	target        string
	dir, writable bool
}

func cloneTree(source, target string, writable bool) (*tree, error) {
	info, err := os.Stat(source)
	if err != nil {
		return nil, err
	}
	fd, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.AT_RECURSIVE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("binding %s: %w", source, err)
	}
	return &tree{fd: fd, target: target, dir: info.IsDir(), writable: writable}, nil
}

func (t *tree) attach() error {
	defer unix.Close(t.fd)
	if _, err := os.Stat(t.target); err != nil {
		if err := t.makeTarget(); err != nil {
			return err
		}
	}
	if err := unix.MoveMount(t.fd, "", unix.AT_FDCWD, t.target, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS); err != nil {
		return fmt.Errorf("mounting on %s: %w", t.target, err)
	}
	if t.writable {
		return nil
	}
	return ReadOnly(t.target)
}

func (t *tree) makeTarget() error {
	if t.dir {
		return os.MkdirAll(t.target, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(t.target), 0o755); err != nil {
		return err
	}
	return os.WriteFile(t.target, nil, 0o644)
}
