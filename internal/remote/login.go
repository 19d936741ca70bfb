package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/term"

	"coldstart/internal/run"
)

// Attach runs a command line as the login user, or that user's shell if it is empty, and returns
// its exit status. With wantTerminal, the node gets a terminal if standard input is one.
func (s *Shell) Attach(ctx context.Context, command string, wantTerminal bool, streams run.Streams) (status int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, s.Close)()
	session, err := s.client.NewSession()
	if err != nil {
		return 0, fmt.Errorf("%s: %w", s.node, err)
	}
	defer session.Close()
	session.Stdin, session.Stdout, session.Stderr = streams.In, streams.Out, streams.Err
	if file, ok := streams.In.(*os.File); ok && wantTerminal && term.IsTerminal(int(file.Fd())) {
		restore, err := lendTerminal(ctx, session, int(file.Fd()))
		if err != nil {
			return 0, fmt.Errorf("%s gave no terminal: %w", s.node, err)
		}
		defer restore()
	}
	if command != "" {
		err = session.Run(command)
	} else if err = session.Shell(); err == nil {
		err = session.Wait()
	}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return exit.ExitStatus(), nil
	} else if err != nil {
		return 0, fmt.Errorf("the connection to %s ended: %w", s.node, run.Cause(ctx, err, ""))
	}
	return 0, nil
}

// lendTerminal sends every key to the session, and the window's size until ctx ends.
func lendTerminal(ctx context.Context, session *ssh.Session, fd int) (restore func(), err error) {
	width, height, err := term.GetSize(fd)
	if err == nil {
		err = session.RequestPty(cmp.Or(os.Getenv("TERM"), "xterm"), height, width, nil)
	}
	if err != nil {
		return nil, err
	}
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	go func() {
		for ctx.Err() == nil {
			time.Sleep(250 * time.Millisecond)
			if w, h, err := term.GetSize(fd); err == nil && (w != width || h != height) {
				width, height = w, h
				_ = session.WindowChange(h, w) // the session reports a lost connection
			}
		}
	}()
	return func() { _ = term.Restore(fd, before) }, nil
}

// Forward carries each connection to a new port on this machine's loopback to an address
// as the node sees it, until the listener is closed.
func (s *Shell) Forward(address string) (net.Listener, error) {
	// An sshd that allows no forwarding would otherwise show only as connections that close at once.
	probe, err := s.client.Dial("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s does not forward to %s; check AllowTcpForwarding in its sshd_config: %w", s.node, address, err)
	}
	_ = probe.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go s.carry(near, address)
		}
	}()
	return listener, nil
}

func (s *Shell) carry(near net.Conn, address string) {
	defer near.Close()
	far, err := s.client.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, near)
	}()
	_, _ = io.Copy(near, far)
}
