package doctor

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

func (e *evaluation) kit() {
	if e.Kit != nil {
		message, next, _ := strings.Cut(e.Kit.Error(), "; ")
		e.warn(RecoveryKit, "kit", message, cmp.Or(next, "run `coldstart kit write --stack "+e.s.Stack+"`"))
	}
}

// sharedFate warns of what a recovery needs, but would be lost with the cluster.
func (e *evaluation) sharedFate() {
	for _, place := range e.Places {
		subject := fmt.Sprintf("%s, on %s,", place.What, cmp.Or(place.Host, "this machine"))
		next := "move it to a machine that would survive the loss of every Proxmox host of the stack, and change " + place.Key
		if place.Key == "state" {
			next = "move it to another backend with `pulumi stack export` and `pulumi stack import`, or keep a fresh recovery kit elsewhere"
		}
		if home := e.home(place); home != "" {
			e.warn(SharedFate, place.Key, fmt.Sprintf("%s lives %s, and would be lost with it", subject, home), next)
		} else if place.Err != nil {
			e.unsure(SharedFate, place.Key, fmt.Sprintf("cannot tell where %s lives: %s", place.What, plan.Excerpt(place.Err.Error())),
				"make sure yourself that it is neither on this cluster nor on its Proxmox hosts")
		}
	}
}

// home says which part of the stack a place is on, if any.
func (e *evaluation) home(place Place) string {
	network := e.s.Network
	at := func(address netip.Addr) bool { return slices.Contains(place.Addresses, address) }
	if strings.HasSuffix(place.Host, ".svc") || strings.HasSuffix(place.Host, ".cluster.local") ||
		at(network.VIP) || slices.ContainsFunc(place.Addresses, network.LoadBalancerPool.Contains) {
		return "on this cluster"
	}
	for _, n := range e.s.Nodes() {
		if at(n.Address) {
			return "on the cluster's node " + n.Name
		}
	}
	if e.Proxmox == nil {
		return ""
	}
	used := func(host string) bool {
		return slices.ContainsFunc(e.s.Nodes(), func(n settings.Node) bool { return n.Host == host })
	}
	// Not proxmox.endpoint, which may be a proxy or a router with other things behind it.
	for _, host := range e.Proxmox.Hosts {
		for _, bridge := range host.Bridges {
			if address, err := netip.ParseAddr(bridge.Address); err == nil && at(address) && used(host.Name) {
				return "on the cluster's Proxmox host " + host.Name
			}
		}
	}
	// A guest on DHCP has no address in its configuration, but a name on the LAN usually is the guest's.
	label, _, _ := strings.Cut(place.Host, ".")
	onLAN := slices.ContainsFunc(place.Addresses, netip.Addr.IsPrivate)
	for _, g := range e.Proxmox.Guests {
		static := g.Config.Addresses()
		namesake := onLAN && label != "" && len(static) == 0 && strings.EqualFold(g.Name, label)
		if used(g.Host) && g.Status == "running" && (namesake || slices.ContainsFunc(static, at)) {
			return fmt.Sprintf("in guest %d (%s) of the cluster's Proxmox host %s", g.ID, g.Name, g.Host)
		}
	}
	return ""
}
