package mirror

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

const repositoryPath = "/home/lab.git"

// Git is one repository, served over SSH by git's own upload-pack and receive-pack.
type Git struct {
	// DeployKey is the private key that may read and write at first, in OpenSSH's format.
	DeployKey string
	// HostKey is the server's public key, as a line of authorized_keys.
	HostKey string

	access
	dir  string
	host ssh.Signer
}

// Dir is the bare repository.
func (g *Git) Dir() string { return g.dir }

// NewGit makes an empty repository in dir, with fresh keys.
func NewGit(dir string) (*Git, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	g := &Git{dir: dir}
	if g.host, _, err = newKey(); err != nil {
		return nil, err
	}
	if _, g.DeployKey, err = newKey(); err != nil {
		return nil, err
	}
	if err := g.SetDeployKeys(g.DeployKey); err != nil {
		return nil, err
	}
	g.HostKey = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(g.host.PublicKey())))
	if out, err := git(context.Background(), "init", "--bare", "--initial-branch=main", dir).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("git init: %w: %s", err, out)
	}
	return g, nil
}

func newKey() (ssh.Signer, string, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, "", err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, "", err
	}
	signer, err := ssh.NewSignerFromKey(key)
	return signer, string(pem.EncodeToMemory(block)), err
}

// git ignores the user's own configuration, whose hooks or signing keys have no place here.
func git(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=lab", "GIT_AUTHOR_EMAIL=lab@lab.invalid", "GIT_COMMITTER_NAME=lab", "GIT_COMMITTER_EMAIL=lab@lab.invalid",
	}
	return cmd
}

// URL is the repository's address when served at hostport.
func (g *Git) URL(hostport string) string { return "ssh://git@" + hostport + repositoryPath }

// KnownHosts is the known_hosts line for the server at hostport.
func (g *Git) KnownHosts(hostport string) string {
	return knownhosts.Line([]string{hostport}, g.host.PublicKey())
}

// Serve answers on the listener until the context ends.
func (g *Git) Serve(ctx context.Context, listener net.Listener) error {
	config := &ssh.ServerConfig{PublicKeyCallback: func(c ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if c.User() != "git" || !g.admits(key) {
			return nil, errors.New("not the deploy key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(g.host)
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		go g.serveConnection(ctx, conn, config)
	}
}

func (g *Git) serveConnection(ctx context.Context, conn net.Conn, config *ssh.ServerConfig) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if g.isOffline() {
		return
	}
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offer := range channels {
		if offer.ChannelType() != "session" {
			_ = offer.Reject(ssh.Prohibited, "only git is served")
		} else if channel, requests, err := offer.Accept(); err == nil {
			go g.serveSession(ctx, channel, requests)
		}
	}
}

func (g *Git) serveSession(ctx context.Context, channel ssh.Channel, requests <-chan *ssh.Request) {
	defer func() { _ = channel.Close() }()
	for request := range requests {
		var payload struct{ Command string }
		if request.Type != "exec" || ssh.Unmarshal(request.Payload, &payload) != nil {
			_ = request.Reply(false, nil)
			continue
		}
		_ = request.Reply(true, nil)
		go ssh.DiscardRequests(requests)
		var exit struct{ Status uint32 }
		if err := g.run(ctx, payload.Command, channel); err != nil {
			_, _ = fmt.Fprintln(channel.Stderr(), "fatal:", err)
			exit.Status = 128
		}
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(exit))
		return
	}
}

func (g *Git) run(ctx context.Context, command string, channel ssh.Channel) error {
	service, path, _ := strings.Cut(command, " ")
	if service != "git-upload-pack" && service != "git-receive-pack" {
		return errors.New("only git is served")
	}
	if strings.Trim(path, "'") != repositoryPath {
		return fmt.Errorf("repository %s not found", path)
	}
	cmd := git(ctx, strings.TrimPrefix(service, "git-"), g.dir)
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	// With cmd.Stdin, Run would wait for an end of input that clients send only after the exit status.
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	}()
	return cmd.Run()
}
