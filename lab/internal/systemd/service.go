package systemd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"coldstart/lab/internal/proc"
)

// Path is every service's and every login's PATH. The shims come first.
const Path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Journal is the folder with one log per unit.
const Journal = "/var/log/journal"

const stopTimeout = 20 * time.Second

// state is what systemctl show reports about a running service.
type state struct {
	active, sub, result string
	invocation          string
	pid, restarts, exit int
	since               time.Time
}

// service runs one unit.
type service struct {
	name string
	// journal is the folder for its log.
	journal string
	// jobs keeps starts and stops in the order they were asked for.
	jobs   sync.Mutex
	cancel context.CancelFunc
	done   chan struct{}

	mu    sync.Mutex
	state state
}

func (s *service) update(change func(*state)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
}

func (s *service) current() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// start queues a start, after a stop if asked. The channel gives the outcome of
// the first attempt.
func (s *service) start(unit *Unit, restart bool) <-chan error {
	s.jobs.Lock()
	defer s.jobs.Unlock()
	outcome := make(chan error, 1)
	if now := s.current().active; !restart && (now == "active" || now == "activating") {
		outcome <- nil
		return outcome
	}
	previous := s.halt()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	s.cancel, s.done = cancel, done
	s.update(func(st *state) { st.active, st.sub = "activating", "start" })
	go func() {
		defer close(done)
		<-previous
		s.supervise(ctx, unit, sync.OnceFunc(func() { outcome <- s.startError() }))
	}()
	return outcome
}

func (s *service) startError() error {
	if s.current().result == "success" {
		return nil
	}
	return fmt.Errorf("Job for %s failed because the control process exited with error code.", s.name) //nolint:staticcheck // systemd's words
}

// stop queues a stop. The channel closes when it is done.
func (s *service) stop() <-chan struct{} {
	s.jobs.Lock()
	defer s.jobs.Unlock()
	previous, done := s.halt(), make(chan struct{})
	s.done = done
	s.update(func(st *state) { st.active, st.sub = "deactivating", "stop-sigterm" })
	go func() {
		defer close(done)
		<-previous
		s.update(func(st *state) {
			if st.active == "deactivating" {
				st.active, st.sub = "inactive", "dead"
			}
		})
	}()
	return done
}

func (s *service) halt() <-chan struct{} {
	if s.cancel == nil {
		s.cancel, s.done = func() {}, make(chan struct{})
		close(s.done)
	}
	s.cancel()
	return s.done
}

func (s *service) supervise(ctx context.Context, unit *Unit, settled func()) {
	defer settled()
	log, err := proc.OpenLog(filepath.Join(s.journal, s.name+".log"))
	if err != nil {
		s.update(func(st *state) { st.active, st.sub, st.result = "failed", "failed", "resources" })
		return
	}
	defer log.Close()
	for restarts := 0; ctx.Err() == nil; restarts++ {
		s.update(func(st *state) {
			*st = state{active: "activating", sub: "start", result: "success", restarts: restarts, invocation: rand.Text()}
		})
		note(log, "Starting %s...", s.name)
		err := s.attempt(ctx, unit, log, func() {
			s.update(func(st *state) { st.active, st.sub, st.since = "active", "running", time.Now() })
			settled()
		})
		if ctx.Err() != nil {
			note(log, "Stopped %s.", s.name)
			return
		}
		again := unit.Restart == "always" || (unit.Restart == "on-failure" && err != nil)
		if err != nil {
			note(log, "%s: Failed: %v", s.name, err)
		}
		s.update(func(st *state) {
			if err != nil {
				st.result = "exit-code"
			}
			switch {
			case again:
				st.active, st.sub = "activating", "auto-restart"
			case err != nil:
				st.active, st.sub = "failed", "failed"
			case unit.RemainAfterExit:
				st.active, st.sub = "active", "exited"
			default:
				st.active, st.sub = "inactive", "dead"
			}
		})
		settled()
		if !again || !proc.Sleep(ctx, unit.RestartDelay) {
			return
		}
	}
}

func note(log io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(log, "%s systemd: %s\n", time.Now().Format(time.RFC3339), fmt.Sprintf(format, args...))
}

// attempt runs the unit's commands once, and calls ready when the unit is up.
func (s *service) attempt(ctx context.Context, unit *Unit, log *os.File, ready func()) error {
	env, err := environment(unit)
	if err != nil {
		return err
	}
	started := func() {}
	for _, command := range unit.Pre {
		if err := s.exec(ctx, unit, command, env, log, started); err != nil {
			return err
		}
	}
	switch unit.Type {
	case "notify":
		socket, err := net.ListenPacket("unixgram", "@"+s.name+"-"+rand.Text())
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
	case "simple", "exec":
		started = ready
	}
	for _, command := range unit.Start {
		if err := s.exec(ctx, unit, command, env, log, started); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) exec(ctx context.Context, unit *Unit, command Command, env []string, log *os.File, started func()) error {
	program := command.Args[0]
	// A shim answers for the real program at whatever system path it is called by.
	if shim := filepath.Join("/usr/local/sbin", filepath.Base(program)); exists(shim) {
		program = shim
	}
	cmd := exec.CommandContext(ctx, program, command.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout
	err := cmd.Start()
	if err == nil {
		s.update(func(st *state) { st.pid = cmd.Process.Pid })
		started()
		err = cmd.Wait()
		if unit.KillMode != "process" {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
	}
	s.update(func(st *state) {
		// 203 is systemd's status for a program that could not be run.
		if st.pid, st.exit = 0, 203; cmd.ProcessState != nil {
			st.exit = cmd.ProcessState.ExitCode()
		}
	})
	if command.Optional {
		return ctx.Err()
	}
	return err
}

func environment(unit *Unit) ([]string, error) {
	env := append([]string{"PATH=" + Path}, unit.Environment...)
	for _, name := range unit.EnvironmentFiles {
		path, optional := strings.CutPrefix(name, "-")
		text, err := os.ReadFile(path)
		if err != nil && (!optional || !errors.Is(err, os.ErrNotExist)) {
			return nil, fmt.Errorf("loading environment files: %w", err)
		}
		for line := range strings.Lines(string(text)) {
			if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && !strings.HasPrefix(key, "#") {
				env = append(env, key+"="+strings.Trim(value, `"'`))
			}
		}
	}
	return env, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Notify tells the manager that the calling service is ready.
func Notify() {
	if conn, err := net.Dial("unixgram", os.Getenv("NOTIFY_SOCKET")); err == nil {
		_, _ = conn.Write([]byte("READY=1"))
		_ = conn.Close()
	}
}
