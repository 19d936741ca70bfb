package remote

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"coldstart/components/shell"
	"coldstart/internal/run"
	"coldstart/internal/settings"
)

// Shell is a login to one node. Several commands may run on it at once.
type Shell struct {
	node            string
	client, bastion *ssh.Client
}

// Dial logs in to a node the way the program does: through its forward and the
// bastion, and only if it shows n.HostKey.
func Dial(ctx context.Context, network Dialer, s *settings.Settings, n settings.Node) (*Shell, error) {
	if n.HostKey == "" {
		return nil, fmt.Errorf("%s: state has no host key for it, so it has not finished its first boot; run `pulumi up`", n.Name)
	}
	login := &Shell{node: n.Name}
	var err error
	if s.SSH.Bastion.Host != "" {
		if login.bastion, err = DialBastion(ctx, network, s); err != nil {
			return nil, err
		}
		network = login.bastion
	}
	host, port := n.SSH.Address(n.Address, settings.SSHPort)
	address := net.JoinHostPort(host, strconv.Itoa(port))
	if login.client, err = dialSSH(ctx, network, address, s.SSH.User, s.SSHPrivateKey.Reveal(), n.HostKey); err != nil {
		login.Close()
		return nil, fmt.Errorf("cannot log in to %s at %s: %w", n.Name, address, err)
	}
	return login, nil
}

// DialPeer logs in to another node from this one, at its own address. That login ends with this one.
func (s *Shell) DialPeer(ctx context.Context, stack *settings.Settings, n settings.Node) (*Shell, error) {
	address := net.JoinHostPort(n.Address.String(), strconv.Itoa(settings.SSHPort))
	client, err := dialSSH(ctx, s.client, address, stack.SSH.User, stack.SSHPrivateKey.Reveal(), n.HostKey)
	if err != nil {
		return nil, fmt.Errorf("cannot log in to %s from %s: %w", n.Name, s.node, err)
	}
	return &Shell{node: n.Name, client: client}, nil
}

// Run runs a script as root, like a step: after the prelude, with vars as shell
// variables that travel on standard input. It returns standard output.
func (s *Shell) Run(ctx context.Context, script string, vars map[string]string) ([]byte, error) {
	program, err := shell.Program(script, vars)
	if err != nil {
		return nil, err
	}
	var stdout bytes.Buffer
	err = s.Exec(ctx, "sudo -n bash -s", strings.NewReader(program), &stdout)
	return stdout.Bytes(), err
}

// Exec runs a command line as the login user, for streaming a file in or out.
// The error holds standard error. When ctx ends, so does the whole login, since
// nothing less frees a command on a host that has gone silent.
func (s *Shell) Exec(ctx context.Context, command string, stdin io.Reader, stdout io.Writer) error {
	defer context.AfterFunc(ctx, s.Close)()
	var stderr bytes.Buffer
	session, err := s.client.NewSession()
	if err == nil {
		defer session.Close()
		session.Stdin, session.Stdout, session.Stderr = stdin, stdout, &stderr
		err = session.Run(command)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.node, run.Cause(ctx, err, stderr.String()))
	}
	return nil
}

// Close logs out.
func (s *Shell) Close() {
	// The bastion goes first: closing a tunnel writes to it, which a silent one could block.
	for _, client := range []*ssh.Client{s.bastion, s.client} {
		if client != nil {
			_ = client.Close() // it may be closed already
		}
	}
}
