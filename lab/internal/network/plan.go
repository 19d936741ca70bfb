// Package network builds the lab's LAN: a bridge for the nodes, a router that
// forwards ports, and the operator's machine beyond it.
package network

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"coldstart/internal/settings"
)

// The link between the operator's machine and the router is in the range kept
// for benchmarks, which no home network uses.
var (
	// Services is where the mirror, the git server and Proxmox listen.
	Services = netip.MustParseAddr("198.18.0.1")
	operator = netip.MustParseAddr("198.18.0.2")
)

// Forward is a port forward on the router.
type Forward struct {
	From, To netip.AddrPort
}

// Plan is the network that a stack's settings describe.
type Plan struct {
	Gateway netip.Prefix
	// Routes are what the operator's machine can reach. All else is unroutable.
	Routes   []netip.Prefix
	Forwards []Forward
	// Aliases are the router's further addresses.
	Aliases []netip.Addr
	// Hosts resolves the names that the settings use.
	Hosts map[string]netip.Addr
	// Bastion is where the jump host listens, if there is one.
	Bastion netip.AddrPort
}

// NewPlan derives the network from the settings. The nodes' subnet is routable
// only if the operator is meant to reach some node directly.
func NewPlan(s *settings.Settings) Plan {
	p := Plan{Gateway: netip.PrefixFrom(s.Network.Gateway, s.Network.CIDR.Bits()), Hosts: map[string]netip.Addr{}}
	bastion := s.SSH.Bastion.Host != ""
	if bastion {
		p.Bastion = netip.AddrPortFrom(p.alias(s.SSH.Bastion.Host), uint16(cmp.Or(s.SSH.Bastion.Port, 22)))
	}
	for _, node := range s.Nodes() {
		if !p.forward(node.SSH, netip.AddrPortFrom(node.Address, 22)) && !bastion {
			p.route(s.Network.CIDR)
		}
	}
	if !p.forward(s.API.Forward, netip.AddrPortFrom(s.Network.VIP, 6443)) {
		p.route(netip.PrefixFrom(s.Network.VIP, 32))
	}
	return p
}

// forward reports whether the target is reached through another host.
func (p *Plan) forward(via settings.Forward, target netip.AddrPort) bool {
	from := target.Addr()
	indirect := via.Host != "" && via.Host != from.String()
	if indirect {
		from = p.alias(via.Host)
	}
	if source := netip.AddrPortFrom(from, cmp.Or(uint16(via.Port), target.Port())); source != target {
		p.Forwards = append(p.Forwards, Forward{source, target})
	}
	return indirect
}

func (p *Plan) alias(host string) netip.Addr {
	address, err := netip.ParseAddr(host)
	if err != nil {
		if _, known := p.Hosts[host]; !known {
			// The hosts that a stack names are numbered from 198.18.1.1.
			p.Hosts[host] = netip.AddrFrom4([4]byte{198, 18, 1, byte(1 + len(p.Hosts))})
		}
		address = p.Hosts[host]
	}
	if !slices.Contains(p.Aliases, address) && address != p.Gateway.Addr() {
		p.Aliases = append(p.Aliases, address)
	}
	p.route(netip.PrefixFrom(address, 32))
	return address
}

func (p *Plan) route(to netip.Prefix) {
	if !slices.Contains(p.Routes, to) {
		p.Routes = append(p.Routes, to)
	}
}

// ruleset rewrites packets and proxies nothing, so a forwarded port is as
// silent as the machine behind it.
func (p Plan) ruleset() string {
	var rules strings.Builder
	for _, f := range p.Forwards {
		fmt.Fprintf(&rules, "ip daddr %s tcp dport %d dnat to %s\n", f.From.Addr(), f.From.Port(), f.To)
	}
	return fmt.Sprintf(`flush ruleset
table ip forwards {
chain arriving { type nat hook prerouting priority -100;
%[1]s}
chain local { type nat hook output priority -100;
%[1]s}
}`, rules.String())
}

// SpareAddress returns the highest address of the subnet that the stack leaves free.
func SpareAddress(s *settings.Settings) (netip.Prefix, error) {
	taken := append([]netip.Addr{s.Network.Gateway, s.Network.VIP}, NewPlan(s).Aliases...)
	for _, node := range s.Nodes() {
		taken = append(taken, node.Address)
	}
	last := s.Network.CIDR.Masked().Addr().As4()
	for bit := s.Network.CIDR.Bits(); bit < 32; bit++ {
		last[bit/8] |= 0x80 >> (bit % 8)
	}
	for a := netip.AddrFrom4(last).Prev(); s.Network.CIDR.Contains(a.Prev()); a = a.Prev() {
		if !slices.Contains(taken, a) && !s.Network.LoadBalancerPool.Contains(a) {
			return netip.PrefixFrom(a, s.Network.CIDR.Bits()), nil
		}
	}
	return netip.Prefix{}, fmt.Errorf("network.cidr %s has no free address for the lab's in-cluster controllers", s.Network.CIDR)
}
