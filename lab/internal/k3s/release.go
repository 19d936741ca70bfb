package k3s

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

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
  GOGC=off GOMEMLIMIT=256MiB GOMAXPROCS=1 KUBECONFIG=${KUBECONFIG:-%s} exec %s "$@"
fi
GOMAXPROCS=1 exec -a %s %s '%s' "$@"
`, Kubeconfig, program("kubectl"), Role, sandbox.Self, version)
}

// Checksums is the release's checksum list. As upstream, other files come first.
func Checksums(binary []byte) []byte {
	return fmt.Appendf(nil, "%x  k3s-airgap-images-amd64.tar\n%x  k3s\n%[2]x  k3s-arm64\n", sha256.Sum256(nil), sha256.Sum256(binary))
}

func program(name string) string { return filepath.Join(filepath.Dir(sandbox.Self), name) }

var commands = map[string]func(context.Context, *node) error{
	"server": serve, "agent": serveAgent, "etcd-snapshot save": saveOnDemand, "secrets-encrypt rotate-keys": rotateKeys,
}

// Main is the k3s command. Its first argument is the version to report.
func Main(args []string) error {
	if len(args) == 2 && args[1] == "--version" {
		fmt.Printf("k3s version %s (lab stand-in)\n", args[0])
		return nil
	}
	for words := 1; words < len(args); words++ {
		if command := strings.Join(args[1:words+1], " "); commands[command] != nil {
			return run(args[0], command, args[words+1:])
		}
	}
	return fmt.Errorf("the lab's k3s has no command for %q", args)
}

func run(version, command string, flags []string) error {
	config, err := LoadConfig(configDir, flags)
	if err = cmp.Or(err, config.playable(), config.checkAddress()); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	n := &node{config: config, version: version, name: config.text("node-name"), address: config.text("node-ip")}
	if command == "server" || command == "agent" {
		return n.narrate(ctx, commands[command])
	}
	if err := commands[command](ctx, n); err != nil && ctx.Err() == nil {
		return fmt.Errorf("level=fatal msg=%q", err.Error())
	}
	return nil
}
