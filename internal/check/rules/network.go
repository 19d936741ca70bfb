package rules

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// ciliumSwitches are the values without which Cilium ignores objects of a kind, or their pods have no Services.
var ciliumSwitches = map[string][]string{
	"kubevirt.io/KubeVirt":                 {"socketLB.hostNamespaceOnly"},
	"cilium.io/CiliumL2AnnouncementPolicy": {"l2announcements.enabled"},
	"cilium.io/CiliumEgressGatewayPolicy":  {"egressGateway.enabled", "bpf.masquerade"},
	"gateway.networking.k8s.io/Gateway":    {"gatewayAPI.enabled"},
}

// checkCiliumValues reports the values that are known to take the cluster's network down.
func (p *proof) checkCiliumValues(r *release, site Site) {
	report := func(severity finding.Severity, format string, args ...any) {
		p.report(finding.CiliumValues, severity, r.Placed, "%s %s", describe(r.Placed), fmt.Sprintf(format, args...))
	}
	if !r.Values.On("kubeProxyReplacement") {
		report(finding.Error, "does not replace kube-proxy, which k3s runs without, so no Service answers; set kubeProxyReplacement: true")
	}
	if port, _ := r.Values.Int("k8sServicePort"); port != 6443 {
		report(finding.Error, "does not dial the API on its port, so no agent starts; set k8sServicePort: 6443")
	}
	if mode := r.Values.Text("ipam", "mode"); mode == "" || mode == "cluster-pool" {
		pools := r.Values.Strings("ipam", "operator", "clusterPoolIPv4PodCIDRList")
		if len(pools) == 0 {
			pools = []string{"10.0.0.0/8"}
		}
		for _, text := range pools {
			pool, _ := netip.ParsePrefix(text) // One that is not valid overlaps nothing.
			const remedy = "set ipam.mode: kubernetes, which uses network.podCidr"
			if i := slices.IndexFunc(site.Taken, func(a Address) bool { return pool.Contains(a.Addr) }); pool.Overlaps(site.Subnet) {
				report(finding.Error, "takes pod addresses from %s (ipam.mode cluster-pool), which overlaps network.cidr %s, so the nodes lose their network; %s", pool, site.Subnet, remedy)
			} else if i >= 0 {
				report(finding.Error, "takes pod addresses from %s (ipam.mode cluster-pool), which holds %s, so that cannot be reached; %s", pool, site.Taken[i], remedy)
			} else if pool.Overlaps(site.Services) {
				report(finding.Warning, "takes pod addresses from %s (ipam.mode cluster-pool), which overlaps network.serviceCidr %s; %s", pool, site.Services, remedy)
			}
		}
	}
	reported := map[string]bool{}
	p.each(func(o tree.Placed) {
		for _, key := range ciliumSwitches[o.Type()] {
			if !reported[key] && !r.Values.On(strings.Split(key, ".")...) && (o.Kind != "Gateway" || o.Body.Text("spec", "gatewayClassName") == "cilium") {
				reported[key] = true
				report(finding.Error, "has %s off, without which %s does not work; set it to true", key, o.ID)
			}
		}
	})
}

// checkAddresses reports load-balancer addresses that belong to something else, and Gateways outside every pool.
func (p *proof) checkAddresses(site Site) {
	var blocks []func(netip.Addr) bool
	p.each(func(o tree.Placed) {
		if o.Type() != "cilium.io/CiliumLoadBalancerIPPool" {
			return
		}
		for _, block := range o.Body.Items("spec", "blocks") {
			cidr, _ := netip.ParsePrefix(block.Text("cidr"))
			start, _ := netip.ParseAddr(block.Text("start"))
			stop, _ := netip.ParseAddr(cmp.Or(block.Text("stop"), block.Text("start")))
			holds := func(a netip.Addr) bool { return cidr.Contains(a) || start.IsValid() && !a.Less(start) && !stop.Less(a) }
			blocks = append(blocks, holds)
			// A resolver may well be a Service of this cluster.
			if i := slices.IndexFunc(site.Taken, func(a Address) bool { return !a.MayBeService && holds(a.Addr) }); i >= 0 {
				p.report(finding.AddressPool, finding.Error, o, "%s holds %s, which Cilium would give to a Service; leave that address out", describe(o), site.Taken[i])
			}
		}
	})
	p.each(func(o tree.Placed) {
		if o.Type() != "gateway.networking.k8s.io/Gateway" || o.Body.Text("spec", "gatewayClassName") != "cilium" || len(blocks) == 0 {
			return
		}
		for _, entry := range o.Body.Items("spec", "addresses") {
			if a, err := netip.ParseAddr(entry.Text("value")); err == nil && !slices.ContainsFunc(blocks, func(holds func(netip.Addr) bool) bool { return holds(a) }) {
				p.report(finding.AddressPool, finding.Error, o, "%s asks for %s, which is in no load-balancer pool, so it is never programmed; use an address of network.loadBalancerPool", describe(o), a)
			}
		}
	})
}

// checkDiscovery reports a login proxy that looks its provider up, at start, under a name that this cluster's Gateway serves.
func (p *proof) checkDiscovery() {
	served := map[string]bool{}
	var gateways []tree.Placed
	p.each(func(o tree.Placed) {
		switch o.Type() {
		case "gateway.networking.k8s.io/HTTPRoute":
			for _, host := range o.Body.Strings("spec", "hostnames") {
				served[host] = true
			}
		case "gateway.networking.k8s.io/Gateway":
			gateways = append(gateways, o)
		}
	})
	for _, r := range p.releases {
		issuer, err := url.Parse(argument(r.Values, "oidc-issuer-url"))
		if r.Chart != "oauth2-proxy" || err != nil || !served[issuer.Hostname()] || argument(r.Values, "skip-oidc-discovery") == "true" ||
			slices.ContainsFunc(gateways, func(g tree.Placed) bool { return p.graph.Ordered(r.installed, p.steps[g.Tier].ready) }) {
			continue
		}
		p.report(finding.LoginDiscovery, finding.Error, r.Placed,
			"%s looks up %s when it starts, which needs DNS, the Gateway and its certificate, and it waits for none of them; set skip-oidc-discovery and name the provider's URLs",
			describe(r.Placed), issuer.Hostname()).Cause = issuer.Hostname()
	}
}

// argument returns a flag's value from a chart's extraArgs, which may be a map or a list.
func argument(values build.Fields, flag string) string {
	if value := values.Get("extraArgs", flag); value != nil {
		return fmt.Sprint(value)
	}
	for _, arg := range values.Strings("extraArgs") {
		if name, value, hasValue := strings.Cut(arg, "="); name == "--"+flag && hasValue {
			return value
		} else if name == "--"+flag {
			return "true"
		}
	}
	return ""
}

// checkQuota reports certificates from Let's Encrypt's production service in a stack that is set to use another issuer.
func (p *proof) checkQuota(site Site) {
	p.each(func(o tree.Placed) {
		if o.Type() != "cert-manager.io/Certificate" || site.ProductionACME {
			return
		}
		ref := tree.Ref{Kind: cmp.Or(o.Body.Text("spec", "issuerRef", "kind"), "Issuer"), Name: o.Body.Text("spec", "issuerRef", "name")}
		if ref.Kind == "Issuer" {
			ref.Namespace = o.Namespace
		}
		for _, issuer := range p.Find(ref) {
			if strings.Contains(issuer.Body.Text("spec", "acme", "server"), "//acme-v02.api.letsencrypt.org") {
				p.report(finding.ACMEQuota, finding.Warning, o,
					"%s is issued by Let's Encrypt's production service although platform.issuer names another, so a few rebuilds use up the quota for its names; use the issuer ${CERT_ISSUER}",
					describe(o)).Cause = ref.String()
			}
		}
	})
}
