package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"coldstart/internal/run"
)

// GitServer is the SSH server behind a repository's URL.
type GitServer struct{ Host, Port string }

// ServerOf takes a URL that the settings have accepted.
func ServerOf(repository string) GitServer {
	u, err := url.Parse(repository)
	if err != nil {
		return GitServer{}
	}
	return GitServer{u.Hostname(), cmp.Or(u.Port(), "22")}
}

func (g GitServer) String() string { return knownhosts.Normalize(net.JoinHostPort(g.Host, g.Port)) }

// KeysIn returns the server's keys from a known_hosts file, hashed or not. It contacts nothing.
func (g GitServer) KeysIn(ctx context.Context, file string) (string, error) {
	found, err := run.Command{Program: "ssh-keygen"}.Output(ctx, "-F", g.String(), "-f", file)
	if keys := g.lines(string(found)); keys != "" {
		return keys, nil
	}
	return "", fmt.Errorf("%s has no key for %s; add what `%s` prints (%w)", file, g, g.scanCommand(), cmp.Or(err, errNoKey))
}

// Scan asks the server for its keys.
func (g GitServer) Scan(ctx context.Context) (string, error) {
	found, err := run.Command{Program: "ssh-keyscan"}.Output(ctx, "-T", "10", "-p", g.Port, g.Host)
	if keys := g.lines(string(found)); keys != "" {
		return keys, nil
	}
	return "", fmt.Errorf("%s gave no host key; check the repository's URL (%w)", g, cmp.Or(err, errNoKey))
}

var errNoKey = errors.New("no usable key")

func (g GitServer) scanCommand() string { return "ssh-keyscan -p " + g.Port + " " + g.Host }

// lines writes each key again under the server's own name, and leaves out revoked keys and authorities.
func (g GitServer) lines(text string) string {
	var keys, revoked []string
	for line := range strings.Lines(text) {
		switch marker, _, key, _, _, err := ssh.ParseKnownHosts([]byte(line)); {
		case err != nil:
		case marker == "":
			keys = append(keys, knownhosts.Line([]string{g.String()}, key))
		case marker == "revoked":
			revoked = append(revoked, knownhosts.Line([]string{g.String()}, key))
		}
	}
	slices.Sort(keys)
	return strings.Join(slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return slices.Contains(revoked, key) }), "\n")
}

// Fingerprints are what a git host publishes, to compare scanned keys with.
func Fingerprints(knownHosts string) (prints []string) {
	for line := range strings.Lines(knownHosts) {
		if _, _, key, _, _, err := ssh.ParseKnownHosts([]byte(line)); err == nil {
			prints = append(prints, key.Type()+" "+ssh.FingerprintSHA256(key))
		}
	}
	return prints
}
