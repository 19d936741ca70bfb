package k3s

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/systemd"
)

// node is what every k3s process knows about itself.
type node struct {
	config                 Config
	version, name, address string
	// fail ends a server or an agent with a cause.
	fail context.CancelCauseFunc
	// children are the programs that the real k3s has built in.
	children sync.WaitGroup
}

// shutdown is the failure of a program that k3s has built in. k3s logs it as an error, and exits with 0.
type shutdown struct{ error }

// kubeletRefusal is a failure at which the kubelet ends the process by itself, so k3s logs nothing.
type kubeletRefusal struct{ error }

func logPath(name string) string { return filepath.Join(systemd.Journal, name+".log") }

func logrus(level, message string) {
	fmt.Fprintf(os.Stderr, "time=%q level=%s msg=%q\n", time.Now().Format(time.RFC3339), level, message)
}

func klog(severity, format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s%s %7d standin.go:1] %s\n", severity, time.Now().Format("0102 15:04:05.000000"), os.Getpid(), fmt.Sprintf(format, args...))
}

// infoLines gives the standard logger the format of k3s's own lines.
type infoLines struct{}

func (infoLines) Write(line []byte) (int, error) {
	logrus("info", strings.TrimSpace(string(line)))
	return len(line), nil
}

// narrate runs a node and logs as much as k3s does, so that the end of the journal does not say why it failed.
func (n *node) narrate(ctx context.Context, serve func(context.Context, *node) error) error {
	log.SetFlags(0)
	log.SetOutput(infoLines{})
	log.Printf("Starting k3s %s (lab stand-in)", n.version)
	for i := range 30 {
		klog("I", `"Starting a part of k3s" part=%d`, i)
	}
	var serving context.Context
	serving, n.fail = context.WithCancelCause(ctx)
	err := serve(serving, n)
	n.fail(nil)
	n.children.Wait()
	switch {
	case err == nil || ctx.Err() != nil:
		return nil //nolint:nilerr // it was asked to stop
	case errors.As(err, &shutdown{}):
		logrus("error", fmt.Sprintf("Shutdown request received: %q", err))
		for i := range 20 {
			klog("E", `"Stopping a part of k3s" part=%d err="context canceled"`, i)
		}
		return nil
	case errors.As(err, &kubeletRefusal{}):
		klog("E", `"Failed to start ContainerManager" err=%q`, err)
	default:
		logrus("fatal", "Error: "+err.Error())
	}
	return proc.ExitError(1)
}

func startLogged(cmd *exec.Cmd, name string) error {
	output, err := proc.OpenLog(logPath(name))
	if err != nil {
		return err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	return cmd.Start()
}

// spawn starts a program with a log of its own. When ctx ends, the program gets the signal, and is killed 2 s later.
// If it ends before that, k3s fails with the cause that explain finds in its log.
func (n *node) spawn(ctx context.Context, name string, args []string, stop os.Signal, explain func(output string) error) error {
	_ = os.Remove(logPath(name)) // An earlier start must not explain this one.
	cmd := exec.CommandContext(ctx, program(name), args...)
	// Memory is cheaper than processor time on the machines that run the lab, up to a limit. One thread spends none of it on waiting for others.
	cmd.Env = []string{"GOMAXPROCS=1", "GOGC=400", "GOMEMLIMIT=2GiB", "ETCD_UNSUPPORTED_ARCH=arm64"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(stop) }, 2*time.Second
	if err := startLogged(cmd, name); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	n.children.Go(func() {
		if _ = cmd.Wait(); ctx.Err() == nil {
			text, _ := os.ReadFile(logPath(name))
			n.fail(explain(string(text)))
		}
	})
	return nil
}

// step is a piece of work that ends with its context.
type step = func(context.Context) error

// inOrder runs steps until one fails.
func inOrder(ctx context.Context, steps ...step) error {
	for _, next := range steps {
		if err := next(ctx); err != nil {
			return err
		}
	}
	return nil
}

// every runs work until ctx ends, and logs each new failure once.
func every(ctx context.Context, pause time.Duration, what string, work step) {
	var last error
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := work(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != fmt.Sprint(last) {
			log.Printf("%s: %v", what, err)
		}
		last = err
	}, pause)
}

// retry repeats work until it succeeds, as k3s does with no deadline.
func retry(ctx context.Context, what string, work step) error {
	attempt, done := context.WithCancel(ctx)
	defer done()
	every(attempt, 100*time.Millisecond, "Waiting for "+what, func(ctx context.Context) (err error) {
		if err = work(ctx); err == nil {
			done()
		}
		return err
	})
	return context.Cause(ctx)
}

// retrying makes a step of retry.
func retrying(what string, work step) step {
	return func(ctx context.Context) error { return retry(ctx, what, work) }
}

func serverIsActive(ctx context.Context) bool {
	return exec.CommandContext(ctx, "systemctl", "is-active", "--quiet", "k3s").Run() == nil
}

func writeFile(path string, data []byte) error {
	return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o600))
}

func readJSON(path string, value any) error {
	text, err := os.ReadFile(path)
	return cmp.Or(err, json.Unmarshal(text, value))
}

// remembered returns what a file holds. A missing one is written with first.
func remembered(path, first string) (string, error) {
	if text, err := os.ReadFile(path); err == nil {
		return string(text), nil
	}
	return first, writeFile(path, []byte(first))
}

// runProgram runs one of the real programs for its effect.
func runProgram(ctx context.Context, name string, args ...string) error {
	_, err := proc.Output(exec.CommandContext(ctx, program(name), args...))
	return err
}
