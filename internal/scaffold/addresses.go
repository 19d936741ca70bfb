package scaffold

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"regexp"
	"slices"

	"coldstart/internal/settings"
)

// block is a run of addresses: the VIP, the nodes, room for more nodes, then the pool.
type block struct {
	VIP  netip.Addr
	Pool settings.Range
}

// shapes go from roomy to tight. The example apps and the two Gateways need five pool addresses.
var shapes = []struct{ spare, pool int }{{16, 20}, {4, 10}, {0, 5}}

// usualStart is where a block starts in a subnet with room: above the usual DHCP range of a /24.
const usualStart = 200

type reservation struct {
	settings.Range
	owner string
}

// usage is what a new stack must keep clear of.
type usage struct {
	addresses []reservation
	ids       map[int]string
}

// usedBy passes over the shipped examples, which can never be deployed as they are.
func usedBy(stacks []*settings.Settings) *usage {
	u := &usage{ids: map[int]string{}}
	for _, s := range stacks {
		if s.IsExample() {
			continue
		}
		owner := "stack " + s.Stack
		u.addresses = append(u.addresses, reservation{s.Network.LoadBalancerPool, owner})
		u.reserve(s.Network.VIP, owner)
		for _, n := range s.Nodes() {
			u.reserve(n.Address, owner)
			u.ids[n.VMID] = owner
		}
	}
	return u
}

func (u *usage) reserve(address netip.Addr, owner string) {
	if address.IsValid() {
		u.addresses = append(u.addresses, reservation{settings.Range{First: address, Last: address}, owner})
	}
}

func (u *usage) clash(b block) (reservation, bool) {
	for _, r := range u.addresses {
		if !r.Last.Less(b.VIP) && !b.Pool.Last.Less(r.First) {
			return r, true
		}
	}
	return reservation{}, false
}

// propose returns the roomiest free block, at first if that is valid.
func (u *usage) propose(subnet netip.Prefix, first netip.Addr, nodes int) (block, error) {
	if first.IsValid() && (!subnet.Contains(first) || first == subnet.Addr()) {
		return block{}, fmt.Errorf("--first-address: %s is not a host's address in %s; pick one inside it", first, subnet)
	}
	size, needed, why := 1<<(32-subnet.Bits()), 0, "it ends too soon"
	for _, shape := range shapes {
		needed = 1 + nodes + shape.spare + shape.pool
		// The subnet's last two are its broadcast address and, often, its router.
		last := size - 2 - needed
		starts := candidates(min(usualStart, last), last)
		if first.IsValid() {
			starts = []int{int(number(first) - number(subnet.Addr()))}
		}
		for _, start := range starts {
			vip := offset(subnet.Addr(), start)
			b := block{vip, settings.Range{First: offset(vip, needed-shape.pool), Last: offset(vip, needed-1)}}
			if r, taken := u.clash(b); taken {
				why = fmt.Sprintf("%s belongs to %s", r.First, r.owner)
			} else if start+needed < size {
				return b, nil
			}
		}
	}
	if first.IsValid() {
		return block{}, fmt.Errorf("--first-address: %s has no %d free addresses in a row from %s (%s); pick another", subnet, needed, first, why)
	}
	return block{}, fmt.Errorf("--subnet: %s has no %d free addresses in a row, for the VIP, the nodes and the pool; use a larger subnet or fewer nodes", subnet, needed)
}

// candidates are offsets to try: down from usual, then up. The search ends long before a /8 does.
func candidates(usual, last int) (starts []int) {
	for start := usual; start >= 1; start-- {
		starts = append(starts, start)
	}
	for start := usual + 1; start <= min(last, 1<<14); start++ {
		starts = append(starts, start)
	}
	return starts
}

// vmIDs returns the first of count ids in a row. Each stack gets a hundred of its own, to grow into.
func (u *usage) vmIDs(first, count int) (int, error) {
	for start := cmp.Or(first, defaultVMID); ; start += 100 {
		free := true
		for id := start; id < start+count && free; id++ {
			if free = u.ids[id] == ""; !free && first != 0 {
				return 0, fmt.Errorf("--first-vm-id: %d belongs to %s; start at another", id, u.ids[id])
			}
		}
		if free {
			return start, nil
		}
	}
}

// clusterRanges returns pod and service ranges that hide neither the LAN nor a resolver.
func clusterRanges(subnet netip.Prefix, dns []netip.Addr, nodes int) (pods, services netip.Prefix) {
	for _, pair := range [][2]string{
		{"10.42.0.0/16", "10.43.0.0/16"}, {"10.44.0.0/14", "10.43.0.0/16"}, {"172.20.0.0/14", "172.24.0.0/16"}, {"100.96.0.0/14", "100.100.0.0/16"},
	} {
		pods, services = netip.MustParsePrefix(pair[0]), netip.MustParsePrefix(pair[1])
		hides := func(r netip.Prefix) bool { return r.Overlaps(subnet) || slices.ContainsFunc(dns, r.Contains) }
		if !hides(pods) && !hides(services) && nodes <= 1<<(24-pods.Bits()) {
			break
		}
	}
	return pods, services
}

var dottedQuad = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+`)

// addressIn is invalid for a URL that names its host, since nothing is looked up.
func addressIn(url string) netip.Addr {
	address, _ := netip.ParseAddr(dottedQuad.FindString(url))
	return address
}

func number(a netip.Addr) uint32 { return binary.BigEndian.Uint32(a.AsSlice()) }

func offset(a netip.Addr, by int) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, number(a)+uint32(by))))
}
