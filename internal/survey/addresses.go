// Package survey takes the read-only looks at the world that an update needs
// before it changes anything. A preview takes none.
package survey

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"coldstart/internal/preflight"
	"coldstart/stacks/settings"
)

const (
	silence    = 1500 * time.Millisecond
	concurrent = 128
)

// Answering returns the claims whose address some machine already has. It looks
// from where the program will connect: through a forward, the bastion, or directly.
func Answering(ctx context.Context, s *settings.Settings, claims []preflight.Claim) ([]preflight.Claim, error) {
	if len(claims) == 0 {
		return nil, nil
	}
	p := prober{dial: (&net.Dialer{}).DialContext, onLink: onLink(s.Network.CIDR)}
	direct := p
	if s.SSH.Bastion.Host != "" {
		bastion, err := DialBastion(ctx, s)
		if err != nil {
			return nil, err
		}
		defer bastion.Close()
		p = prober{dial: bastion.DialContext}
	}

	found := make([]bool, len(claims))
	slots := make(chan struct{}, concurrent)
	var wg sync.WaitGroup
	for i, c := range claims {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			if c.Port == settings.APIPort && c.Forward.Host != "" {
				found[i] = direct.answers(ctx, c) // the API never goes through the bastion
			} else {
				found[i] = p.answers(ctx, c)
			}
		})
	}
	wg.Wait()
	var answering []preflight.Claim
	for i, c := range claims {
		if found[i] {
			answering = append(answering, c)
		}
	}
	return answering, ctx.Err()
}

type prober struct {
	dial func(ctx context.Context, network, address string) (net.Conn, error)
	// onLink is true when no router is in between, which might refuse on an absent machine's behalf.
	onLink bool
}

func (p prober) answers(ctx context.Context, c preflight.Claim) bool {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	host, port := c.Forward.Address(c.Address, c.Port)
	conn, err := p.dial(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return c.Forward.Host == "" && p.onLink && errors.Is(err, syscall.ECONNREFUSED)
	}
	defer conn.Close()
	if c.Forward.Host == "" {
		return true
	}
	// A forwarder may accept a connection with nothing behind it, so the service itself must speak.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if c.Port == settings.APIPort {
		return tls.Client(conn, &tls.Config{InsecureSkipVerify: true}).Handshake() == nil // nothing is sent, so who answers is beside the point
	}
	banner := make([]byte, 4)
	_, err = io.ReadFull(conn, banner)
	return err == nil && string(banner) == "SSH-"
}

func onLink(subnet netip.Prefix) bool {
	addrs, _ := net.InterfaceAddrs() // none known means not on the link
	return slices.ContainsFunc(addrs, func(a net.Addr) bool {
		own, err := netip.ParsePrefix(a.String())
		return err == nil && subnet.Contains(own.Addr())
	})
}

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

// DialSSH logs in with a private key, to a server that must have hostKey.
func DialSSH(ctx context.Context, dial func(context.Context, string, string) (net.Conn, error), address, user, privateKey, hostKey string) (*ssh.Client, error) {
	signer, err := ssh.ParsePrivateKey([]byte(privateKey))
	if err != nil {
		return nil, errors.New("the private key cannot be read")
	}
	want, _, _, _, err := ssh.ParseAuthorizedKey([]byte(hostKey))
	if err != nil {
		return nil, fmt.Errorf("host key: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyCallback: ssh.FixedHostKey(want), HostKeyAlgorithms: algorithms(want),
	})
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(c, channels, requests), nil
}

// algorithms makes a server present one of the keys that we know, of the several it may have.
func algorithms(keys ...ssh.PublicKey) []string {
	var names []string
	for _, key := range keys {
		if strings.HasSuffix(key.Type(), "rsa") {
			names = append(names, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		names = append(names, key.Type())
	}
	return names
}
