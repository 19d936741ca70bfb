package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"

	sshd "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"coldstart/internal/remote"
	"coldstart/lab/internal/proc"
)

const repositoryPath = "/home/lab.git"

// Git is one repository, served over SSH by git's own upload-pack and receive-pack.
type Git struct {
	// DeployKey is the private key that may read and write at first, in OpenSSH's format.
	DeployKey string

	dir     string
	host    ssh.Signer
	keys    atomic.Pointer[[]ssh.PublicKey]
	offline atomic.Bool
}

// NewGit makes an empty repository at an absolute path, with fresh keys.
func NewGit(dir string) (*Git, error) {
	deployKey, deployErr := remote.NewKey("")
	hostKey, hostErr := remote.NewKey("")
	host, parseErr := ssh.ParsePrivateKey([]byte(hostKey))
	_, initErr := proc.Output(git(context.Background(), "init", "--bare", "--initial-branch=main", dir))
	g := &Git{DeployKey: deployKey, dir: dir, host: host}
	return g, cmp.Or(deployErr, hostErr, parseErr, initErr, g.SetDeployKeys(deployKey))
}

// git ignores the user's own configuration, whose hooks have no place here.
func git(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1"}
	return cmd
}

// Dir is the bare repository.
func (g *Git) Dir() string { return g.dir }

// URL is the repository's address when served at hostport.
func (g *Git) URL(hostport string) string { return "ssh://git@" + hostport + repositoryPath }

// KnownHosts is the known_hosts line for the server at hostport.
func (g *Git) KnownHosts(hostport string) string {
	return knownhosts.Line([]string{hostport}, g.host.PublicKey())
}

// SetOffline makes the server hang up on everyone, or stop doing so.
func (g *Git) SetOffline(offline bool) { g.offline.Store(offline) }

// SetDeployKeys replaces the keys that may log in with those of these private keys.
func (g *Git) SetDeployKeys(privateKeys ...string) error {
	var keys []ssh.PublicKey
	for _, text := range privateKeys {
		signer, err := ssh.ParsePrivateKey([]byte(text))
		if err != nil {
			return err
		}
		keys = append(keys, signer.PublicKey())
	}
	g.keys.Store(&keys)
	return nil
}

// Serve answers on the listener until the context ends. It always returns an error, as an HTTP server does.
func (g *Git) Serve(ctx context.Context, listener net.Listener) error {
	server := &sshd.Server{
		HostSigners: []sshd.Signer{g.host},
		ConnCallback: func(_ sshd.Context, conn net.Conn) net.Conn {
			if g.offline.Load() {
				return nil
			}
			return conn
		},
		PublicKeyHandler: func(login sshd.Context, offered sshd.PublicKey) bool {
			return login.User() == "git" && slices.ContainsFunc(*g.keys.Load(), func(key ssh.PublicKey) bool { return sshd.KeysEqual(key, offered) })
		},
		Handler: func(session sshd.Session) {
			if err := g.run(session); err != nil {
				_, _ = fmt.Fprintln(session.Stderr(), "fatal:", err)
				_ = session.Exit(128)
			}
		},
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.Serve(listener)
}

func (g *Git) run(session sshd.Session) error {
	service, path, _ := strings.Cut(session.RawCommand(), " ")
	if service != "git-upload-pack" && service != "git-receive-pack" {
		return errors.New("only git is served")
	}
	if strings.Trim(path, "'") != repositoryPath {
		return fmt.Errorf("repository %s not found", path)
	}
	cmd := git(session.Context(), strings.TrimPrefix(service, "git-"), g.dir)
	cmd.Stdout, cmd.Stderr = session, session.Stderr()
	// With cmd.Stdin, Run would wait for an end of input that clients send only after the exit status.
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(stdin, session)
		_ = stdin.Close()
	}()
	return cmd.Run()
}
