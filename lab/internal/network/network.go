package network

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync/atomic"

	"coldstart/lab/internal/sandbox"
)

// Interface is the name of a machine's network card, as on a Proxmox guest.
const Interface = "ens18"

const hostsFile = sandbox.Root + "/hosts"

// Network is the running LAN. The sandbox's own namespace is the operator's machine.
type Network struct {
	// Router holds the bridge, the gateway address and the lab's services.
	Router *Namespace
	ports  atomic.Int32
}

// New makes the router and links the operator's machine to it.
func New() (*Network, error) {
	if err := sandbox.Inside(); err != nil {
		return nil, err
	}
	router, err := NewNamespace()
	if err != nil {
		return nil, err
	}
	var own *Namespace
	return &Network{Router: router}, errors.Join(
		own.IP("link set lo up",
			"link add name uplink type veth peer name operator netns "+router.Path(),
			fmt.Sprintf("address add %s/30 dev uplink", operator),
			"link set uplink up"),
		router.IP(fmt.Sprintf("address add %s/30 dev operator", Services),
			"link set operator up",
			"link add name lan address 02:00:00:00:00:01 type bridge",
			"link set lan up"),
		router.Do(func() error {
			return os.WriteFile(sandbox.WritableProc+"/sys/net/ipv4/ip_forward", []byte("1"), 0)
		}),
		os.WriteFile(hostsFile, nil, 0o644),
		sandbox.Bind(hostsFile, "/etc/hosts", false),
	)
}

// Apply sets up a plan's addresses, routes and forwards. It is safe to repeat
// as the stack changes.
func (n *Network) Apply(p Plan) error {
	addresses := []string{fmt.Sprintf("address replace %s dev lan", p.Gateway)}
	for _, alias := range p.Aliases {
		addresses = append(addresses, fmt.Sprintf("address replace %s/32 dev lan", alias))
	}
	var routes []string
	for _, to := range p.Routes {
		routes = append(routes, fmt.Sprintf("route replace %s via %s", to, Services))
	}
	// The in-cluster half runs the gateway of an NFS share on its own loopback.
	hosts := []byte("127.0.0.1 localhost backup-gateway.velero.svc\n")
	for name, address := range p.Hosts {
		hosts = fmt.Appendf(hosts, "%s %s\n", address, name)
	}
	var own *Namespace
	err := errors.Join(n.Router.IP(addresses...), own.IP(routes...), os.WriteFile(hostsFile, hosts, 0o644))
	if len(p.Forwards) > 0 {
		err = errors.Join(err, n.Router.NFT(p.ruleset()))
	}
	return err
}

// Port is a machine's place on the bridge.
type Port struct {
	*Namespace
	router *Namespace
	name   string
}

// Plug makes a namespace on the nodes' subnet.
func (n *Network) Plug(address netip.Prefix, gateway netip.Addr) (*Port, error) {
	ns, err := NewNamespace()
	if err != nil {
		return nil, err
	}
	return n.Connect(ns, address, gateway)
}

// Connect puts a namespace on the nodes' subnet. Its MAC address follows from its
// IP address, so neighbours find it again at once after a restart.
func (n *Network) Connect(ns *Namespace, address netip.Prefix, gateway netip.Addr) (*Port, error) {
	port := &Port{Namespace: ns, router: n.Router, name: fmt.Sprintf("port%d", n.ports.Add(1))}
	a := address.Addr().As4()
	err := n.Router.IP(
		fmt.Sprintf("link add name %s type veth peer name %s address 02:00:%02x:%02x:%02x:%02x netns %s",
			port.name, Interface, a[0], a[1], a[2], a[3], ns.Path()),
		fmt.Sprintf("link set %s master lan up", port.name))
	if err != nil {
		return nil, err
	}
	return port, ns.IP("link set lo up",
		fmt.Sprintf("address add %s dev %s", address, Interface),
		fmt.Sprintf("link set %s up", Interface),
		fmt.Sprintf("route add default via %s", gateway))
}

// Card is a further network card, on a network where nothing else is.
type Card struct {
	Name, MAC string
	// Without an Address, it stays down.
	Address netip.Prefix
}

// AddCard gives the port's namespace a further card, which goes with it.
func (p *Port) AddCard(c Card) error {
	commands := []string{fmt.Sprintf("link add name %s address %s type veth peer name %[1]s-peer", c.Name, c.MAC)}
	if c.Address.IsValid() {
		commands = append(commands, fmt.Sprintf("address add %s dev %s", c.Address, c.Name), "link set "+c.Name+"-peer up", "link set "+c.Name+" up")
	}
	return p.IP(commands...)
}

// Unplug takes the namespace off the bridge for good.
func (p *Port) Unplug() error {
	return errors.Join(p.router.IP("link delete "+p.name), p.Close())
}

// Isolate stops traffic between this port and the other machines, or lets it
// flow again. The router, and so the operator, can still reach it.
func (p *Port) Isolate(isolated bool) error {
	rules := fmt.Sprintf("flush chain netdev %s peers", p.name)
	if isolated {
		rules = fmt.Sprintf("add rule netdev %s peers ether saddr != 02:00:00:00:00:01 drop", p.name)
	}
	return p.NFT(fmt.Sprintf("add table netdev %[1]s\nadd chain netdev %[1]s peers { type filter hook ingress device %s priority 0; }\n%s",
		p.name, Interface, rules))
}
