// Package remote logs in to nodes over SSH, outside Pulumi's steps, and runs scripts there.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"coldstart/internal/settings"
)

// DialBastion logs in to the stack's jump host, verifying its key.
func DialBastion(ctx context.Context, s *settings.Settings) (*ssh.Client, error) {
	b := s.SSH.Bastion
	address := net.JoinHostPort(b.Host, strconv.Itoa(b.Port))
	client, err := DialSSH(ctx, (&net.Dialer{}).DialContext, address, b.User, cmp.Or(s.BastionPrivateKey.Reveal(), s.SSHPrivateKey.Reveal()), b.HostKey)
	if err != nil {
		return nil, fmt.Errorf("ssh.bastion: cannot log in to %s; check its host, port, user and hostKey: %w", address, err)
	}
	return client, nil
}

// FirstContact stands for the host key of a machine that has not been seen yet. Send such a machine no secret.
const FirstContact = "any host key"

// DialSSH logs in with a private key, to a server that must have hostKey.
func DialSSH(ctx context.Context, dial func(context.Context, string, string) (net.Conn, error), address, user, privateKey, hostKey string) (*ssh.Client, error) {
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
		config.HostKeyCallback, config.HostKeyAlgorithms = ssh.FixedHostKey(want), Algorithms(want)
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(c, channels, requests), nil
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
