package k3s

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"coldstart/lab/internal/sandbox"
)

// Role is the name under which the lab's binary acts as k3s.
const Role = "k3s"

// Where k3s keeps its files.
const (
	configDir = "/etc/rancher/k3s"
	serverDir = "/var/lib/rancher/k3s/server"
	agentDir  = "/var/lib/rancher/k3s/agent"
	tlsDir    = serverDir + "/tls"
	etcdDir   = serverDir + "/db/etcd"

	// Kubeconfig is the admin's, on a server.
	Kubeconfig = configDir + "/k3s.yaml"
	// ServerCA and Admin are the stems of a server's certificate files.
	ServerCA = tlsDir + "/server-ca"
	Admin    = tlsDir + "/client-admin"
	// TokenFile and AgentTokenFile hold the cluster's tokens, on a server.
	TokenFile      = serverDir + "/token"
	AgentTokenFile = serverDir + "/agent-token"
)

var releasePattern = regexp.MustCompile(`^v\d+\.\d+\.\d+(-rc\d+)?\+k3s\d+$`)

// IsRelease reports whether version has the form of a k3s release.
func IsRelease(version string) bool { return releasePattern.MatchString(version) }

// Patch returns the release that is so many patch releases after another.
func Patch(version string, later int) (string, error) {
	var minor, patch int
	if _, err := fmt.Sscanf(version, "v1.%d.%d", &minor, &patch); err != nil || patch+later < 0 {
		return "", fmt.Errorf("k3s %s has no earlier patch release to upgrade from; choose a later one with --set versions.k3s=", version)
	}
	return fmt.Sprintf("v1.%d.%d+k3s1", minor, patch+later), nil
}

// Binary is what the mirror serves as a release. The version is part of the
// file, so a node reports what it really downloaded.
func Binary(version string) []byte {
	return fmt.Appendf(nil, `#!/bin/bash
# A stand-in for k3s, from the coldstart lab.
if [ "${1:-}" = kubectl ]; then
  shift
  KUBECONFIG=${KUBECONFIG:-%s} exec %s "$@"
fi
exec -a %s %s '%s' "$@"
`, Kubeconfig, program("kubectl"), Role, sandbox.Self, version)
}

// Checksums is the release's checksum list. As upstream, other files come first.
func Checksums(binary []byte) []byte {
	return fmt.Appendf(nil, "%x  k3s-airgap-images-amd64.tar\n%x  k3s\n%[2]x  k3s-arm64\n", sha256.Sum256(nil), sha256.Sum256(binary))
}

func program(name string) string { return filepath.Join(filepath.Dir(sandbox.Self), name) }

// Main is the k3s command. Its first argument is the version to report.
func Main(args []string) error {
	if len(args) < 2 {
		return errors.New("usage: k3s server | agent | kubectl | etcd-snapshot | --version")
	}
	version, command, rest := args[0], args[1], args[2:]
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var run func(context.Context, *node) error
	switch {
	case command == "--version" || command == "-v":
		fmt.Printf("k3s version %s (lab stand-in)\n", version)
		return nil
	case command == "server":
		run = runServer
	case command == "agent":
		run = runAgent
	case command == "etcd-snapshot" && len(rest) > 0 && rest[0] == "save":
		run, rest = saveOnDemand, rest[1:]
	case command == "secrets-encrypt" && len(rest) > 0 && rest[0] == "rotate-keys":
		run, rest = rotateKeys, rest[1:]
	default:
		return fmt.Errorf("the lab's k3s has no command %q", strings.Join(args[1:], " "))
	}
	config, err := LoadConfig(configDir, rest)
	if err = cmp.Or(err, config.playable(), config.checkAddress()); err != nil {
		return err
	}
	err = run(ctx, &node{config: config, version: version, name: config.text("node-name"), address: config.text("node-ip")})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("level=fatal msg=%q", err.Error())
	}
	return nil
}

// node is what every k3s process knows about itself.
type node struct {
	config                 Config
	version, name, address string
}

// child is a program that the real k3s has built in, and that ends with it.
type child struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// spawn starts a program with a log of its own, and calls exited when it ends.
func spawn(name string, args []string, exited func(error)) (*child, error) {
	output, err := os.Create(logPath(name))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	c := &child{cmd: exec.Command(program(name), args...), done: make(chan struct{})}
	// Memory is cheaper than processor time on the machines that run the lab.
	c.cmd.Env = []string{"GOGC=200", "ETCD_UNSUPPORTED_ARCH=arm64"}
	c.cmd.Stdout, c.cmd.Stderr = output, output
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		err := c.cmd.Wait()
		close(c.done)
		exited(err)
	}()
	return c, nil
}

// stop asks the program to end, and kills it after the grace period.
func (c *child) stop(grace time.Duration) {
	_ = c.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-c.done:
	case <-time.After(grace):
		_ = c.cmd.Process.Kill()
		<-c.done
	}
}

// every runs work until ctx ends, and logs each new failure once.
func every(ctx context.Context, pause time.Duration, what string, work func(context.Context) error) {
	last := ""
	for ctx.Err() == nil {
		failure := ""
		if err := work(ctx); err != nil && ctx.Err() == nil {
			failure = err.Error()
		}
		if failure != "" && failure != last {
			log.Printf("%s: %s", what, failure)
		}
		last = failure
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// retry repeats work until it succeeds, as k3s does with no deadline.
func retry(ctx context.Context, what string, work func(context.Context) error) error {
	attempt, done := context.WithCancel(ctx)
	defer done()
	every(attempt, 300*time.Millisecond, "Waiting for "+what, func(ctx context.Context) error {
		err := work(ctx)
		if err == nil {
			done()
		}
		return err
	})
	return context.Cause(ctx)
}
