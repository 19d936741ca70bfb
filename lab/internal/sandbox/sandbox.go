// Package sandbox runs the lab in new user, network, mount and PID namespaces.
// Inside there is no route out and the host's files are read-only. The sandbox
// ends with its first process, so nothing outlives a crash or Ctrl-C.
package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"coldstart/lab/internal/proc"
)

// Root is the sandbox's own memory-backed folder. It is the same in every
// sandbox, so that the program's build is cached from one run to the next.
const Root = "/run/lab"

// Self is the lab's binary, as every process in the sandbox finds it.
const Self = Root + "/bin/lab"

// Exports holds the folders that stand for NFS shares, as SERVER/PATH. Every machine has it at the same path.
const Exports = Root + "/exports"

// Shared is a folder that every machine has at the same path. It exists only where machines run containers.
const Shared = Root + "/shared"

// HasContainers reports whether this sandbox's machines run containers.
func HasContainers() bool { return Exists(Shared) }

// The stages of the first process, which are names of the lab's binary.
const (
	StageMap  = "lab-sandbox-map"
	StageInit = "lab-sandbox-init"
)

// Spec describes a sandbox.
type Spec struct {
	// Writable are the host's folders that may be changed.
	Writable []string
	// Visible are host paths that stay readable even if they lie under a folder
	// that the sandbox hides, such as /tmp.
	Visible []string
	// Programs maps names in Root/bin to the host's files.
	Programs map[string]string
	// Args and Env start the lab's binary inside. Args[0] picks its role.
	Args, Env []string
	// BPF leaves the user namespace out, since only the host's root may load BPF
	// programs.
	BPF bool
	// Containers lets the sandbox's machines run containers.
	Containers bool
	// Cgroup names the cgroups that a sandbox with either of those has to itself. Run fills it in.
	Cgroup string
	// Console receives all output, in place of the terminal.
	Console io.Writer `json:"-"`
}

// Run runs spec.Args in a new sandbox. A non-zero status is a proc.ExitError.
func Run(ctx context.Context, spec Spec) error {
	mapIDs, err := idMapper()
	if err != nil {
		return err
	}
	namespaces := uintptr(syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC)
	if spec.BPF || spec.Containers {
		var remove func()
		if spec.Cgroup, remove, err = newCgroup(); err != nil {
			return err
		}
		defer remove()
	}
	if spec.BPF {
		mapIDs = func(int) error { return nil }
	} else {
		namespaces |= syscall.CLONE_NEWUSER
	}
	encoded, _ := json.Marshal(spec) // Plain data always encodes.
	wait, release, err := os.Pipe()
	if err != nil {
		return err
	}
	defer release.Close()

	// The parent-death signal belongs to the thread that forked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, "/proc/self/exe")
	cmd.Args = []string{StageMap, string(encoded)}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if spec.Console != nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = nil, spec.Console, spec.Console
	}
	cmd.ExtraFiles = []*os.File{wait}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces, Pdeathsig: syscall.SIGKILL}
	err = cmd.Start()
	_ = wait.Close()
	if err != nil {
		return unavailable(err)
	}
	if err := mapIDs(cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return unavailable(err)
	}
	if _, err := release.Write([]byte{1}); err != nil {
		return err
	}
	if err = cmd.Wait(); cmd.ProcessState.ExitCode() > 0 {
		return proc.ExitError(cmd.ProcessState.ExitCode())
	}
	return err
}

// Check makes an empty sandbox, to learn early whether this account can have one.
func Check() error { return Run(context.Background(), Spec{}) }

func unavailable(cause error) error {
	return fmt.Errorf(`the lab needs user namespaces, which this machine refuses (%w)
  On Ubuntu: run as root, or sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  In a container: start it with --privileged, or use a Linux VM
  Without the lab, make test and coldstart check still work`, cause)
}

// Map is the first stage. It waits for its ids to be mapped, then starts again,
// because a process gains root's capabilities only at exec.
func Map(args []string) error {
	parent := os.NewFile(3, "parent")
	if _, err := io.ReadFull(parent, make([]byte, 1)); err != nil {
		return fmt.Errorf("waiting for the id map: %w", err)
	}
	return syscall.Exec("/proc/self/exe", append([]string{StageInit}, args...), os.Environ())
}

// FirstProcess decodes the one argument of a role that changes mounts. It refuses any process but the first of a PID namespace.
func FirstProcess(args []string, spec any) error {
	if len(args) != 1 || os.Getpid() != 1 {
		return errors.New("this role is only for the first process of a sandbox or of a machine")
	}
	return json.Unmarshal([]byte(args[0]), spec)
}

// Init is the second stage: it seals the sandbox, starts the work and reaps.
func Init(args []string) error {
	var spec Spec
	if err := FirstProcess(args, &spec); err != nil {
		return err
	}
	// The pipe closes when the lab's outer process dies, however it dies.
	syscall.CloseOnExec(3)
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(3, "parent"))
		os.Exit(1)
	}()
	if err := seal(spec); err != nil {
		return unavailable(err)
	}
	if len(spec.Args) == 0 {
		return nil
	}
	if spec.BPF {
		runtime.LockOSThread()
		if err := dropHostCapabilities(); err != nil {
			return err
		}
	}
	// The terminal sends Ctrl-C to the work as well, which decides what it means.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	pid, err := syscall.ForkExec(Self, spec.Args, &syscall.ProcAttr{Dir: Root, Env: spec.Env, Files: []uintptr{0, 1, 2}})
	if err != nil {
		return err
	}
	for {
		var status syscall.WaitStatus
		switch done, err := syscall.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return err
		case done != pid:
		case status.Signaled():
			return proc.ExitError(128 + int(status.Signal()))
		default:
			return proc.ExitError(status.ExitStatus())
		}
	}
}

// Inside returns an error unless this process runs in a sandbox. Code that
// dials a stack's addresses calls it first.
func Inside() error {
	if first, _ := os.ReadFile("/proc/1/cmdline"); !bytes.HasPrefix(first, []byte(StageInit)) {
		return errors.New("refusing to use a stack's addresses outside the lab's sandbox")
	}
	return nil
}
