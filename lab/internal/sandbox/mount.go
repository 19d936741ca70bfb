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
	var kept []func() error
	var err error
	keep := func(source, target string, writable bool) {
		attach, missing := clone(source, target, writable)
		kept, err = append(kept, attach), cmp.Or(err, missing)
	}
	for _, path := range spec.Visible {
		if slices.ContainsFunc(hidden, func(dir string) bool { return strings.HasPrefix(path, dir+"/") }) {
			keep(path, path, false)
		}
	}
	for _, path := range spec.Writable {
		keep(path, path, true)
	}
	if spec.Cgroup != "" {
		for _, hierarchy := range hierarchies(hostCgroups) {
			keep(filepath.Join(hostCgroups, hierarchy, spec.Cgroup), filepath.Join(cgroups, hierarchy), true)
		}
	}
	for name, path := range spec.Programs {
		keep(path, filepath.Join(Root, "bin", name), false)
	}
	// Nothing is written until the host's files are read-only and its sockets are hidden.
	err = cmp.Or(err, readOnly("/"))
	for _, dir := range hidden {
		if Exists(dir) {
			err = cmp.Or(err, Tmpfs(dir))
		}
	}
	if err != nil {
		return err
	}
	err = os.Chmod("/run", 0o755)
	for _, attach := range kept {
		err = cmp.Or(err, attach())
	}
	if spec.Containers {
		err = cmp.Or(err, os.MkdirAll(Shared, 0o755))
	}
	// A machine can mount its own /proc only while one is visible with nothing
	// mounted over it. This one is the way to the namespaces' own sysctls, too.
	return cmp.Or(err, os.MkdirAll(WritableProc, 0o700), Mount("proc", WritableProc, Inert), Proc("/proc"))
}

// WritableProc is a /proc for the lab's own use. No machine can see it.
const WritableProc = Root + "/.private/proc"

// Proc mounts a /proc whose sysctls are read-only: root mapped to root could
// otherwise change the host's.
func Proc(dir string) error {
	err := Mount("proc", dir, Inert)
	for _, name := range []string{"sys", "sysrq-trigger", "irq", "bus"} {
		if path := filepath.Join(dir, name); Exists(path) {
			err = cmp.Or(err, Bind(path, path, false))
		}
	}
	return err
}

// ProcWithNetwork is Proc, but for the sysctls under net, which belong to the caller's network namespace.
func ProcWithNetwork(dir string) error {
	return cmp.Or(Proc(dir), Bind(WritableProc+"/sys/net", dir+"/sys/net", true))
}

// Inert are the flags of a mount that holds no programs and no devices.
const Inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// Mount mounts a file system that needs no device on a folder, which is made if it is missing.
func Mount(kind, dir string, flags uintptr, options ...string) error {
	if err := cmp.Or(os.MkdirAll(dir, 0o755), unix.Mount(kind, dir, kind, flags, strings.Join(options, ","))); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", kind, dir, err)
	}
	return nil
}

// Tmpfs mounts an empty memory-backed file system.
func Tmpfs(dir string, options ...string) error { return Mount("tmpfs", dir, 0, options...) }

// readOnly makes a mount, and all below it, read-only.
func readOnly(dir string) error {
	if err := unix.MountSetattr(unix.AT_FDCWD, dir, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("making %s read-only (needs Linux 5.12): %w", dir, err)
	}
	return nil
}

// Bind shows a file or folder at target, which is made if it is missing.
func Bind(source, target string, writable bool) error {
	attach, err := clone(source, target, writable)
	if err != nil {
		return err
	}
	return attach()
}

// clone prepares a bind mount, which can be attached even after its source is out of view.
func clone(source, target string, writable bool) (attach func() error, err error) {
	info, err := os.Stat(source)
	if err != nil {
		return nil, err
	}
	fd, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.AT_RECURSIVE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("binding %s: %w", source, err)
	}
	return func() (err error) {
		defer unix.Close(fd)
		if info.IsDir() {
			err = os.MkdirAll(target, 0o755)
		} else if !Exists(target) {
			err = cmp.Or(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644))
		}
		if err := cmp.Or(err, unix.MoveMount(fd, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS)); err != nil {
			return fmt.Errorf("mounting on %s: %w", target, err)
		}
		if writable {
			return nil
		}
		return readOnly(target)
	}, nil
}

// Exists reports whether a path leads to a file or a folder.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
