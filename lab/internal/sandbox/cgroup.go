package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"coldstart/lab/internal/proc"
)

const (
	hostCgroups = "/sys/fs/cgroup"
	// cgroups is where a sandbox finds those that were made for it, laid out as the host's are.
	cgroups = Root + "/.private/cgroup"
)

// StageCgroup is the name under which the lab's binary holds a sandbox's cgroups.
const StageCgroup = "lab-sandbox-cgroup"

func writableAs(dir string, kind int64) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) == nil && stat.Type == kind && stat.Flags&unix.ST_RDONLY == 0
}

// hierarchies names the folders of root in which the lab makes cgroups: with cgroup v2 alone, that is
// root itself. Version 1's memory hierarchy is left out, so that the lab stays within its caller's limit.
func hierarchies(root string) (names []string) {
	if writableAs(root, unix.CGROUP2_SUPER_MAGIC) {
		return []string{"."}
	}
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		if entry.Name() != "memory" && (writableAs(dir, unix.CGROUP_SUPER_MAGIC) || writableAs(dir, unix.CGROUP2_SUPER_MAGIC)) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func unified(root string) string {
	for _, name := range hierarchies(root) {
		if dir := filepath.Join(root, name); writableAs(dir, unix.CGROUP2_SUPER_MAGIC) {
			return dir
		}
	}
	return ""
}

// UnifiedCgroup is the sandbox's own cgroup of version 2.
func UnifiedCgroup() string { return unified(cgroups) }

// makeCgroups makes a cgroup of one name in each hierarchy.
func makeCgroups(root, name string) (dirs []string, err error) {
	for _, hierarchy := range hierarchies(root) {
		dir := filepath.Join(root, hierarchy, name)
		err = cmp.Or(err, os.MkdirAll(dir, 0o755))
		dirs = append(dirs, dir)
		// In version 1, a new cpuset is empty and takes no process.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if all, _ := os.ReadFile(filepath.Join(root, hierarchy, file)); len(bytes.TrimSpace(all)) > 0 {
				err = cmp.Or(err, os.WriteFile(filepath.Join(dir, file), all, 0))
			}
		}
	}
	return dirs, err
}

// Confine moves a process into new cgroups of that name, below the sandbox's.
func Confine(pid int, name string) error {
	dirs, err := makeCgroups(cgroups, name)
	for _, dir := range dirs {
		err = cmp.Or(err, os.WriteFile(filepath.Join(dir, "cgroup.procs"), fmt.Append(nil, pid), 0))
	}
	return err
}

var memoryCgroup = regexp.MustCompile(`(?m)^\d+:memory:(.*)$`)

// MountCgroups makes the cgroups that the caller was confined to the only ones that its thread knows, and shows them at dir.
func MountCgroups(name, dir string) error {
	own, err := os.ReadFile("/proc/self/cgroup")
	err = cmp.Or(err, unix.Unshare(unix.CLONE_NEWCGROUP), Tmpfs(dir))
	for _, hierarchy := range hierarchies(cgroups) {
		err = cmp.Or(err, Bind(filepath.Join(cgroups, hierarchy, name), filepath.Join(dir, hierarchy), true))
	}
	// A kubelet does not start without the memory hierarchy, but only needs to read it.
	if memory := memoryCgroup.FindSubmatch(own); memory != nil {
		return cmp.Or(err, Bind(filepath.Join(hostCgroups, "memory", string(memory[1])), filepath.Join(dir, "memory"), false))
	}
	// In version 2, only a cgroup with no process of its own can hand its controllers down.
	return cmp.Or(err, os.Mkdir(dir+"/init.scope", 0o755), os.WriteFile(dir+"/init.scope/cgroup.procs", []byte("0"), 0))
}

// newCgroup returns the name of cgroups that last until release is called or this process
// dies. A process in a session of its own holds them, so that they go after a kill too.
func newCgroup() (name string, release func(), err error) {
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
	if _, err := fmt.Fscanln(answer, &name); err != nil {
		release()
		return "", nil, errors.New("no cgroup could be made for the lab")
	}
	return name, release, nil
}

// HoldCgroup makes the cgroups, prints their name, and removes them once its input ends.
func HoldCgroup([]string) error {
	signal.Ignore(syscall.SIGTERM, syscall.SIGPIPE)
	name := "coldstart-lab-" + rand.Text()[:8]
	dirs, err := makeCgroups(hostCgroups, name)
	own := filepath.Join(unified(hostCgroups), name)
	controllers, _ := os.ReadFile(own + "/cgroup.controllers")
	for _, controller := range strings.Fields(string(controllers)) {
		err = cmp.Or(err, os.WriteFile(own+"/cgroup.subtree_control", []byte("+"+controller), 0))
	}
	if err == nil {
		fmt.Println(name)
		_, _ = io.Copy(io.Discard, os.Stdin)
	}
	// A cgroup can go only when its processes have, and they end with the sandbox.
	// Its files cannot be removed, which RemoveAll forgives once their folder has gone.
	for _, dir := range dirs {
		err = errors.Join(err, proc.Wait(context.Background(), "the removal of "+dir, time.Minute, func() error { return os.RemoveAll(dir) }))
	}
	return err
}
