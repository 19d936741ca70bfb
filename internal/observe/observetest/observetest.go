// Package observetest gives tests an SSH server on loopback and a pulumi command of their own.
package observetest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sshd "github.com/gliderlabs/ssh"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

// Key is an SSH key pair.
type Key struct {
	// Private is PEM, and Public a line of authorized_keys.
	Private, Public string
	signer          ssh.Signer
}

// NewKey makes a key pair.
func NewKey(t testing.TB) Key {
	private, err := remote.NewKey("")
	require.NoError(t, err)
	signer, err := ssh.ParsePrivateKey([]byte(private))
	require.NoError(t, err)
	return Key{private, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))), signer}
}

// Handler plays one command, and returns its exit status.
type Handler func(command string, stdin io.Reader, stdout, stderr io.Writer) int

// Server is an SSH server. As a bastion, it forwards to loopback only.
type Server struct {
	Forward settings.Forward
	HostKey string
}

// NewServer starts a server that admits one key, until the test ends.
func NewServer(t testing.TB, admit Key, handle Handler) Server {
	host := NewKey(t)
	return Server{HostKey: host.Public, Forward: Listen(t, func(conn net.Conn) { Serve(conn, host, admit, handle) })}
}

// Serve is the server's side of one connection.
func Serve(conn net.Conn, host, admit Key, handle Handler) {
	server := &sshd.Server{
		HostSigners:      []sshd.Signer{host.signer},
		PublicKeyHandler: func(_ sshd.Context, key sshd.PublicKey) bool { return sshd.KeysEqual(key, admit.signer.PublicKey()) },
		Handler:          func(s sshd.Session) { _ = s.Exit(handle(s.RawCommand(), s, s, s.Stderr())) },
		ChannelHandlers:  map[string]sshd.ChannelHandler{"session": sshd.DefaultSessionHandler, "direct-tcpip": sshd.DirectTCPIPHandler},

		LocalPortForwardingCallback: func(_ sshd.Context, host string, _ uint32) bool { return host == "127.0.0.1" },
	}
	server.HandleConn(conn)
}

// Listen hands each connection to serve, and closes them all when the test ends.
// With a serve that does nothing, it is a host that has frozen.
func Listen(t testing.TB, serve func(net.Conn)) settings.Forward {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		var open []net.Conn
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			open = append(open, conn)
			go serve(conn)
		}
		for _, conn := range open {
			_ = conn.Close()
		}
	}()
	return settings.Forward{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port}
}

// Command puts a bash script on PATH under a name, ahead of any real command.
func Command(t *testing.T, name, script string) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/usr/bin/env bash\n"+script+"\n"), 0o755))
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// SelfSigned returns a certificate for 192.0.2.9 alone that is its own authority, and its key.
func SelfSigned(t testing.TB, expiry time.Time) (certificate, key []byte) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: expiry, IPAddresses: []net.IP{{192, 0, 2, 9}}}
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}
