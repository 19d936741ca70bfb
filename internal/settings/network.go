package settings

import (
	"fmt"
	"net/netip"
)

// Network is the addressing of the nodes, pods and services. IPv4 only.
type Network struct {
	CIDR             netip.Prefix `key:"cidr" required:"true" doc:"The nodes' subnet."`
	Gateway          netip.Addr   `key:"gateway" required:"true" doc:"The router."`
	DNS              []netip.Addr `key:"dns" doc:"Resolvers for nodes and pods, three at most. Defaults to the gateway."`
	VIP              netip.Addr   `key:"vip" required:"true" doc:"The floating address of the Kubernetes API. Keep it outside DHCP."`
	LoadBalancerPool Range        `key:"loadBalancerPool" required:"true" doc:"Addresses for LoadBalancer Services, as first-last or a CIDR."`
	IngressAddress   netip.Addr   `key:"ingressAddress" doc:"The shared Gateway's address, inside the pool. Defaults to the pool's first."`
	PodCIDR          netip.Prefix `key:"podCidr" default:"10.42.0.0/16" doc:"Pod addresses. Fixed once the cluster exists."`
	ServiceCIDR      netip.Prefix `key:"serviceCidr" default:"10.43.0.0/16" doc:"Service addresses. Fixed once the cluster exists."`
}

// nodePodBits is the prefix length of the pod subnet that each node is given.
const nodePodBits = 24

func (v *validator) network() {
	n := &v.s.Network
	if len(n.DNS) == 0 && n.Gateway.IsValid() {
		n.DNS = []netip.Addr{n.Gateway}
	}
	if !n.IngressAddress.IsValid() {
		n.IngressAddress = n.LoadBalancerPool.First
	}

	v.inSubnet("network.gateway", n.Gateway)
	v.inSubnet("network.vip", n.VIP)
	if n.VIP.IsValid() && n.VIP == n.Gateway {
		v.Errorf("network.vip", "%s is the gateway's address; pick a free one", n.VIP)
	}
	v.pool()
	v.ranges()
}

// inSubnet requires an address that a host on the nodes' subnet can have.
func (v *validator) inSubnet(key string, addr netip.Addr) bool {
	cidr := v.s.Network.CIDR
	switch {
	case !addr.IsValid() || !cidr.IsValid():
	case !cidr.Contains(addr):
		v.Errorf(key, "%s is outside network.cidr %s; pick an address inside it", addr, cidr)
	case addr == cidr.Addr() || addr == lastAddr(cidr):
		v.Errorf(key, "%s is the network or broadcast address of %s; pick one between them", addr, cidr)
	default:
		return true
	}
	return false
}

func (v *validator) pool() {
	const key = "network.loadBalancerPool"
	n := v.s.Network
	pool := n.LoadBalancerPool
	if !pool.First.IsValid() {
		return
	}
	if v.inSubnet(key, pool.First) {
		v.inSubnet(key, pool.Last)
	}
	if pool.Contains(n.VIP) {
		v.Errorf("network.vip", "%s is inside %s %s, so a Service could take it; move one of them", n.VIP, key, pool)
	}
	if pool.Contains(n.Gateway) {
		v.Errorf(key, "%s holds the gateway %s; narrow the pool", pool, n.Gateway)
	}
	if !pool.Contains(n.IngressAddress) {
		v.Errorf("network.ingressAddress", "%s is outside %s %s; pick an address inside it", n.IngressAddress, key, pool)
	}
	for i, dns := range n.DNS {
		if dns != n.Gateway && (pool.Contains(dns) || dns.IsValid() && dns == n.VIP) {
			v.Errorf(fmt.Sprintf("network.dns[%d]", i), "%s is served by this cluster, which needs DNS to start; name a resolver outside it", dns)
		}
	}
}

func (v *validator) ranges() {
	n := v.s.Network
	if len(n.DNS) > 3 {
		v.Errorf("network.dns", "has %d resolvers; Linux uses three at most, so drop some", len(n.DNS))
	}
	for _, r := range []struct {
		key    string
		prefix netip.Prefix
	}{{"network.podCidr", n.PodCIDR}, {"network.serviceCidr", n.ServiceCIDR}} {
		if r.prefix.Overlaps(n.CIDR) {
			v.Errorf(r.key, "%s overlaps network.cidr %s, which would cut the nodes off; pick another range", r.prefix, n.CIDR)
			continue
		}
		for _, dns := range n.DNS {
			if r.prefix.Contains(dns) {
				v.Errorf(r.key, "%s holds the resolver %s, which pods could then not reach; pick another range", r.prefix, dns)
			}
		}
	}
	if n.PodCIDR.Overlaps(n.ServiceCIDR) {
		v.Errorf("network.serviceCidr", "%s overlaps network.podCidr %s; pick another range", n.ServiceCIDR, n.PodCIDR)
	}
	if bits := n.ServiceCIDR.Bits(); bits < 12 || bits > 27 {
		v.Errorf("network.serviceCidr", "%s is the wrong size; use a /12 to a /27", n.ServiceCIDR)
	}
	nodes := len(v.s.Servers) + len(v.s.Workers)
	if bits := n.PodCIDR.Bits(); bits < 8 || bits > nodePodBits || 1<<(nodePodBits-bits) < nodes {
		v.Errorf("network.podCidr", "%s does not suit %d nodes, which take a /%d each; use a range that holds them, a /8 at most",
			n.PodCIDR, nodes, nodePodBits)
	}
}
