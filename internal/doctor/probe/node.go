package probe

import (
	"context"
	"crypto/x509"
	_ "embed"
	"encoding/json"
	"encoding/pem"
	"errors"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"coldstart/components/shell"
	"coldstart/internal/live"
	preflight "coldstart/internal/plan"
	"coldstart/internal/settings"
)

//go:embed node.sh
var nodeReport string

var nodeScript = shell.Journal + nodeReport

// Node is what a node says of itself over SSH.
type Node struct {
	// Err is set when it could not be asked. Nothing else is known then.
	Err error
	// Service is systemd's word for k3s, such as active or failed.
	Service string
	// Restarts and Failures say how often and why k3s has ended, a reason a line. They are read only while it is activating or failed.
	Restarts  int
	Failures  string
	Addresses []netip.Addr
	// CiliumHost is KUBERNETES_SERVICE_HOST in the running agent's process, if there is one.
	CiliumHost   string
	Certificates []Certificate
	Packages     *Packages

	// Members is a server's view of etcd, and Health holds those that answered it.
	Members []Member
	Health  map[netip.Addr]Health
	// Served is the certificate on a server's API port, or nil.
	Served *Certificate
}

// Member is a member of etcd.
type Member struct {
	// Name is new each time that a node joins. It is empty until the member has started.
	Name    string
	Address netip.Addr
	Learner bool
}

var memberSuffix = regexp.MustCompile(`-[0-9a-f]{8}$`)

// Node is the name of the member's node.
func (m Member) Node() string { return memberSuffix.ReplaceAllString(m.Name, "") }

// Health is a member's answer. Only one that is part of a quorum is healthy.
type Health struct {
	Healthy bool
	Reason  string
}

// Certificate is the part of one that the doctor judges.
type Certificate struct {
	// Name is a file, or what the certificate is for.
	Name      string
	NotAfter  time.Time
	Authority bool
	// Hosts are its DNS names and addresses.
	Hosts []string
}

// parseCertificate reads the first of a PEM chain, and returns nil if there is none.
func parseCertificate(name string, text []byte) *Certificate {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil
	}
	c, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil
	}
	hosts := c.DNSNames
	for _, ip := range c.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	return &Certificate{Name: name, NotAfter: c.NotAfter, Authority: c.IsCA, Hosts: hosts}
}

func (p prober) nodes(ctx context.Context) map[string]Node {
	booted := slices.DeleteFunc(preflight.Nodes(p.stack.Settings), func(n preflight.Node) bool { return p.stack.HostKey(n.Name) == "" })
	found := map[string]Node{}
	for i, node := range each(booted, func(n preflight.Node) Node { return p.node(ctx, n) }) {
		found[booted[i].Name] = node
	}
	return found
}

func (p prober) dial(ctx context.Context, n settings.Node) (*live.Shell, error) {
	ctx, cancel := p.within(ctx, 1)
	defer cancel()
	shell, err := p.stack.Dial(ctx, n)
	return shell, explain(ctx, err)
}

func (p prober) node(ctx context.Context, n preflight.Node) Node {
	shell, err := p.dial(ctx, n.Node)
	if err != nil {
		return Node{Err: err}
	}
	defer shell.Close()
	asking, cancel := p.within(ctx, 3)
	defer cancel()
	printed, err := shell.Run(asking, nodeScript, map[string]string{"ROLE": n.Identity.Role, "ROOT": ""})
	if err != nil {
		return Node{Err: err}
	}
	node := parseNode(printed)
	if node.Err == nil {
		node.Packages = p.packages(ctx, shell)
	}
	return node
}

func parseNode(printed []byte) Node {
	var said struct {
		Service, Failures, Cilium, Served string
		Restarts                          int
		Addresses                         []netip.Addr
		Members                           []Member
		Health                            map[netip.Addr]Health
		Certificates                      map[string]string
	}
	if json.Unmarshal(printed, &said) != nil {
		return Node{Err: errors.New("its report is not JSON; does its login shell print something?")}
	}
	n := Node{
		Service: said.Service, Restarts: said.Restarts, Failures: said.Failures,
		Addresses: said.Addresses, CiliumHost: said.Cilium, Members: said.Members, Health: said.Health,
		Served: parseCertificate("the API's certificate", []byte(said.Served)),
	}
	for _, name := range slices.Sorted(maps.Keys(said.Certificates)) {
		if c := parseCertificate(name, []byte(said.Certificates[name])); c != nil {
			n.Certificates = append(n.Certificates, *c)
		}
	}
	if n.Served != nil {
		n.Certificates = append(n.Certificates, *n.Served)
	}
	return n
}
