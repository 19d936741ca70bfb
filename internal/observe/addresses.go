package observe

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"
	"time"

	"coldstart/internal/plan"
	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

const (
	silence          = 1500 * time.Millisecond
	concurrentProbes = 128
)

// answering returns the claims whose address some machine already has. It probes
// from where the program will connect: through a forward, the bastion, or directly.
func (r Reader) answering(ctx context.Context, claims []plan.Claim) ([]plan.Claim, error) {
	if len(claims) == 0 {
		return nil, nil
	}
	direct := prober{network: r.Network, onLink: onLink(r.Settings.Network.CIDR)}
	p := direct
	if r.Settings.SSH.Bastion.Host != "" {
		bastion, err := remote.DialBastion(ctx, r.Network, r.Settings)
		if err != nil {
			return nil, err
		}
		defer bastion.Close()
		p = prober{network: bastion}
	}
	var answering []plan.Claim
	for i, found := range each(concurrentProbes, claims, func(c plan.Claim) bool {
		if c.Port == settings.APIPort && c.Forward.Host != "" {
			return direct.answers(ctx, c) // the API never goes through the bastion
		}
		return p.answers(ctx, c)
	}) {
		if found {
			answering = append(answering, claims[i])
		}
	}
	return answering, ctx.Err()
}

type prober struct {
	network remote.Dialer
	// onLink is true when no router is in between, which might refuse on an absent machine's behalf.
	onLink bool
}

func (p prober) answers(ctx context.Context, c plan.Claim) bool {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	host, port := c.Forward.Address(c.Address, c.Port)
	conn, err := p.network.DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port)))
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
