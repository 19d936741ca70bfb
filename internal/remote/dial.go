// Package remote logs in to nodes over SSH, outside Pulumi's steps, and runs scripts there.
package remote

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"coldstart/internal/settings"
)

// Dialer opens connections, as a net.Dialer does.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// These are why a server that answered was not logged in to.
var (
	ErrKeyRejected  = errors.New("it does not accept the key")
	ErrOtherHostKey = errors.New("it shows another host key than the one that is known")
)

// DialBastion logs in to the stack's jump host, verifying its key.
func DialBastion(ctx context.Context, network Dialer, s *settings.Settings) (*ssh.Client, error) {
	b := s.SSH.Bastion
	address := net.JoinHostPort(b.Host, strconv.Itoa(b.Port))
	client, err := dialSSH(ctx, network, address, b.User, cmp.Or(s.BastionPrivateKey.Reveal(), s.SSHPrivateKey.Reveal()), b.HostKey)
	if err == nil {
		return client, nil
	}
	// Its host key is no node's, and neither is a key of its own.
	if !errors.Is(err, ErrKeyRejected) || s.BastionPrivateKey.IsSet() {
		err = errors.New(err.Error())
	}
	return nil, fmt.Errorf("ssh.bastion: cannot log in to %s; check its host, port, user and hostKey: %w", address, err)
}

// FirstContact stands for the host key of a machine that has not been seen yet. Send such a machine no secret.
const FirstContact = "any host key"

// dialSSH logs in with a private key, to a server that must have hostKey.
func dialSSH(ctx context.Context, network Dialer, address, user, privateKey, hostKey string) (*ssh.Client, error) {
	signer, err := ssh.ParsePrivateKey([]byte(privateKey))
	if err != nil {
		return nil, errors.New("the private key cannot be read")
	}
	config := &ssh.ClientConfig{User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: ssh.InsecureIgnoreHostKey()}
	if hostKey != FirstContact {
		want, _, _, _, err := ssh.ParseAuthorizedKey([]byte(hostKey))
		if err != nil {
			return nil, fmt.Errorf("host key: %w", err)
		}
		config.HostKeyAlgorithms = Algorithms(want)
		config.HostKeyCallback = func(host string, at net.Addr, shown ssh.PublicKey) error {
			if ssh.FixedHostKey(want)(host, at, shown) != nil {
				return ErrOtherHostKey
			}
			return nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	conn, err := connect(ctx, network, address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil && strings.Contains(err.Error(), "unable to authenticate") { // the library has no error type for this
		return nil, ErrKeyRejected
	} else if err != nil {
		return nil, err
	}
	return ssh.NewClient(c, channels, requests), nil
}

// connectTimeout allows for two lost packets. Every command that meets a machine which is off waits this long, often more than once.
const connectTimeout = 4 * time.Second

// connect leaves a name all of the caller's time, since its lookup may have to try a second resolver.
func connect(ctx context.Context, network Dialer, address string) (net.Conn, error) {
	if _, err := netip.ParseAddrPort(address); err == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, connectTimeout)
		defer cancel()
	}
	return network.DialContext(ctx, "tcp", address)
}

// Algorithms makes a server present one of the keys that we know, of the several it may have.
func Algorithms(keys ...ssh.PublicKey) []string {
	var names []string
	for _, key := range keys {
		if strings.HasSuffix(key.Type(), "rsa") {
			names = append(names, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		names = append(names, key.Type())
	}
	return names
}

// NewKey makes an Ed25519 private key, as PEM.
func NewKey(comment string) (string, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	block, err := ssh.MarshalPrivateKey(key, comment)
	if err != nil {
		return "", err
	}
	return string(pem.EncodeToMemory(block)), nil
}

// PublicKey returns a private key's line for authorized_keys.
func PublicKey(private string) (string, error) {
	signer, err := ssh.ParsePrivateKey([]byte(private))
	if err != nil {
		return "", errors.New("the key is not an SSH private key without a passphrase; make one with `ssh-keygen -t ed25519 -N ''`")
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))), nil
}
