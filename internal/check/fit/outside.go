package fit

import (
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
	"coldstart/internal/settings"
)

// PublicDomain reports whether the internet's DNS could hold a name.
func PublicDomain(name string) bool {
	top := name[strings.LastIndex(name, ".")+1:]
	_, public := publicsuffix.PublicSuffix("name." + top)
	// A name under .test is for a rehearsal, where the public services are stand-ins.
	return public && top != "arpa" || top == "test"
}

// checkDomain refuses to ask a public service about a name that only the LAN knows.
func (c *stack) checkDomain() {
	p := c.Platform
	if PublicDomain(p.Domain) {
		return
	}
	if p.LetsEncrypt() {
		c.report(finding.UnworkableSetting, finding.Error, "platform.issuer",
			"Let's Encrypt issues no certificate for %s, which is not a public domain; set the issuer to private, or platform.domain to one that you own", p.Domain)
	}
	if p.PublicDNS.Enabled {
		c.report(finding.UnworkableSetting, finding.Error, "platform.publicDns.enabled",
			"no public DNS service holds %s, which is not a public domain; set this to false, or platform.domain to one that you own", p.Domain)
	}
}

// outsideServers returns, by setting, the URL of each server that is needed to build or restore the cluster.
func (c *stack) outsideServers() map[string]string {
	m := c.Mirrors
	servers := map[string]string{
		"git.url": c.Git.URL, "proxmox.endpoint": c.Proxmox.Endpoint, "image.url": c.Image.URL, "ssh.bastion.host": "ssh://" + c.SSH.Bastion.Host,
		"mirrors.image": string(m.Image), "mirrors.k3s": string(m.K3s), "mirrors.manifests": string(m.Manifests), "mirrors.charts": string(m.Charts),
	}
	if c.Etcd.S3.Bucket != "" {
		servers["etcd.s3.endpoint"] = c.Etcd.S3.Endpoint
	}
	if c.Platform.Backups.Enabled {
		servers["platform.backups.endpoint"] = c.Platform.Backups.Endpoint
	}
	// A node that cannot reach a registry's mirror falls back on the registry, so those are not here.
	return servers
}

// checkOutsideServers reports those that would be inside the cluster, and so gone when they are needed.
func (c *stack) checkOutsideServers() {
	const remedy = "it is needed to build or restore the cluster, so keep it outside"
	n, servers, routes := c.Network, c.outsideServers(), c.ofType("gateway.networking.k8s.io/HTTPRoute")
	for _, key := range slices.Sorted(maps.Keys(servers)) {
		u, err := url.Parse(servers[key])
		if err != nil {
			continue
		}
		host := strings.ToLower(u.Hostname())
		address, _ := netip.ParseAddr(host) // A name gives the zero address, which nothing contains.
		var inside string
		switch {
		case slices.ContainsFunc(routes, func(r tree.Placed) bool { return slices.Contains(r.Body.Strings("spec", "hostnames"), host) }):
			inside = "is served by this cluster's Gateway"
		case !address.IsValid():
		case n.LoadBalancerPool.Contains(address):
			inside = "is inside network.loadBalancerPool, whose addresses belong to this cluster's Services"
		case n.PodCIDR.Contains(address) || n.ServiceCIDR.Contains(address):
			inside = "is inside network.podCidr or network.serviceCidr, whose addresses belong to this cluster"
		case address == n.VIP || slices.ContainsFunc(c.Nodes(), func(node settings.Node) bool { return node.Address == address }):
			inside = "is the VIP or a node of this cluster"
		}
		if inside != "" {
			c.report(finding.UnworkableSetting, finding.Error, key, "%s %s; %s", host, inside, remedy)
		} else if strings.HasSuffix(host, "."+c.Platform.Domain) && key != "proxmox.endpoint" && key != "ssh.bastion.host" {
			c.report(finding.UnworkableSetting, finding.Warning, key,
				"%s is under platform.domain, whose wildcard leads to this cluster; %s, with a DNS record of its own", host, remedy)
		}
	}
}
