// Package livecheck asks the network what an update must know before it changes anything: who is in the
// cluster, where the VMs are, whether new addresses are free and whether gitops/ is pushed. The only thing
// that it writes is a copy of the snapshots of a server that is about to leave.
package livecheck

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	preflight "coldstart/internal/plan"
	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

const (
	silence    = 1500 * time.Millisecond
	concurrent = 128
)

// Answering returns the claims whose address some machine already has. It probes
// from where the program will connect: through a forward, the bastion, or directly.
func Answering(ctx context.Context, s *settings.Settings, claims []preflight.Claim) ([]preflight.Claim, error) {
	if len(claims) == 0 {
		return nil, nil
	}
	p := prober{dial: (&net.Dialer{}).DialContext, onLink: onLink(s.Network.CIDR)}
	direct := p
	if s.SSH.Bastion.Host != "" {
		bastion, err := remote.DialBastion(ctx, s)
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
