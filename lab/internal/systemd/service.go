package systemd

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"coldstart/lab/internal/proc"
)

// Path is every service's and every login's PATH. The shims come first.
const Path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const stopTimeout = 20 * time.Second

// state is what systemctl reports about a service.
type state struct {
	active, invocation string
	restarts           int
}

// service runs one unit. It has one job at a time, which is a start or a stop.
type service struct {
	name, logPath string
	// busy is held by the job that is at work.
	busy sync.Mutex

	mu     sync.Mutex
	state  state
	cancel context.CancelFunc
}

func (s *service) current() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// update changes the state, unless a later job has replaced the one that asks.
func (s *service) update(job context.Context, change func(*state)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if job.Err() == nil {
		change(&s.state)
	}
}

// queue cancels the current job, and does the work once that has ended.
// The channel gives the first outcome that the work reports, or nil when it ends.
func (s *service) queue(meanwhile string, work func(job context.Context, report func(error))) <-chan error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
	job, cancel := context.WithCancel(context.Background())
	s.cancel, s.state.active = cancel, meanwhile
	outcome, first := make(chan error, 1), new(sync.Once)
	report := func(err error) { first.Do(func() { outcome <- err }) }
	go func() {
		s.busy.Lock()
		defer s.busy.Unlock()
		work(job, report)
		report(nil)
	}()
	return outcome
}

func (s *service) stop() <-chan error {
	return s.queue("deactivating", func(job context.Context, _ func(error)) {
		s.update(job, func(st *state) { st.active = "inactive" })
	})
}

// restart stops the service if it runs, and keeps it up as the unit says. The channel gives the outcome of the first attempt.
func (s *service) restart(u *unit) <-chan error {
	return s.queue("activating", func(job context.Context, report func(error)) {
		settle := func(active string, err error) {
			s.update(job, func(st *state) { st.active = active })
			report(err)
		}
		log, err := proc.OpenLog(s.logPath)
		if err != nil {
			settle("failed", err)
			return
		}
		defer log.Close()
		delay, _ := time.ParseDuration(u.settings["RestartSec"]) // The parser has checked it.
		for restarts := 0; job.Err() == nil; restarts++ {
			s.update(job, func(st *state) { *st = state{"activating", rand.Text(), restarts} })
			note(log, "Starting %s...", s.name)
			err := u.attempt(job, log, func() { settle("active", nil) })
			if job.Err() != nil {
				note(log, "Stopped %s.", s.name)
				return
			}
			if err != nil {
				note(log, "%s: Failed: %v", s.name, err)
			}
			next := u.stateAfter(err)
			settle(next, err)
			if next != "activating" || !proc.Sleep(job, delay) {
				return
			}
		}
	})
}

// note writes a line of the manager's own. The journalctl shim reads its time.
func note(log io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(log, "%s systemd: %s\n", time.Now().UTC().Format(time.RFC3339), fmt.Sprintf(format, args...))
}

// stateAfter is the state of a service whose commands have ended. An activating one starts again.
func (u *unit) stateAfter(failure error) string {
	switch restart := u.settings["Restart"]; {
	case restart == "always", restart == "on-failure" && failure != nil:
		return "activating"
	case failure != nil:
		return "failed"
	case u.settings["RemainAfterExit"] == "yes":
		return "active"
	}
	return "inactive"
}

// attempt runs the unit's commands once, and calls ready when the unit is up.
func (u *unit) attempt(ctx context.Context, log *os.File, ready func()) error {
	env, started := []string{"PATH=" + Path}, func() {}
	for _, line := range u.pre {
		if err := u.run(ctx, line, env, log, started); err != nil {
			return err
		}
	}
	switch u.settings["Type"] {
	case "simple":
		started = ready
	case "notify":
		socket, err := net.ListenPacket("unixgram", "@notify-"+rand.Text())
		if err != nil {
			return err
		}
		defer socket.Close()
		env = append(env, "NOTIFY_SOCKET="+socket.LocalAddr().String())
		go func() {
			message := make([]byte, 256)
			if n, _, _ := socket.ReadFrom(message); strings.Contains(string(message[:n]), "READY=1") {
				ready()
			}
		}()
	}
	return u.run(ctx, u.settings["ExecStart"], env, log, started)
}

// run runs one Exec line to its end.
func (u *unit) run(ctx context.Context, line string, env []string, log *os.File, started func()) error {
	line, optional := strings.CutPrefix(line, "-")
	words := strings.Fields(line)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout
	err := cmd.Start()
	if err == nil {
		started()
		err = cmd.Wait()
		if u.settings["KillMode"] != "process" {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
	}
	if optional {
		return ctx.Err()
	}
	return err
}

// Notify tells the manager that the calling service is ready.
func Notify() {
	if conn, err := net.Dial("unixgram", os.Getenv("NOTIFY_SOCKET")); err == nil {
		_, _ = conn.Write([]byte("READY=1"))
		_ = conn.Close()
	}
}
