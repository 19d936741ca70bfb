package catalog

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

const (
	relayImage = "docker.io/library/caddy:2.11.2-alpine"
	relayPort  = 8080
)

// upstream is the host and port of external.
func (a *app) upstream() (host string, port int) {
	u, _ := url.Parse(a.External) // The format admits only what parses.
	port, _ = strconv.Atoi(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	return strings.ToLower(u.Hostname()), port
}

// becomeRelay makes an external app an image app that passes each request on. Cilium's
// Gateway cannot follow a host name itself, and login and policy then work as for any app.
func (a *app) becomeRelay() {
	if _, port := a.upstream(); port < 1 || port > 65535 {
		a.Errorf("external", "%d is not a port; use 1 to 65535", port)
	}
	a.refuseIf(true, "does not apply to an external server; remove it", "ports", "secrets", "lan", "egress")
	if !a.Has("exposure") {
		a.Exposure = exposureLAN
	}
	a.Image, a.Ports = relayImage, []Port{{Port: relayPort, Protocol: protocolHTTP}}
	a.Command = []string{
		"caddy", "reverse-proxy", fmt.Sprintf("--from=http://:%d", relayPort), "--to=" + strings.TrimSuffix(a.External, "/"),
		// The Gateway has ended TLS, and the server must not redirect to HTTPS again.
		"--header-up=X-Forwarded-Proto: https",
	}
	if strings.HasPrefix(a.External, "https:") {
		// A NAS or a router signs its own certificate.
		a.Command = append(a.Command, "--insecure")
	}
}

// toUpstream opens the external server's one port.
func (a *app) toUpstream() []policyRule {
	host, port := a.upstream()
	if _, err := netip.ParseAddr(host); err == nil {
		return []policyRule{{ToCIDR: []string{host + "/32"}, ToPorts: only(Port{Port: port})}}
	}
	// Cilium learns a name's addresses only from lookups that pass through its DNS proxy.
	lookups := policyRule{ToEndpoints: toDNS.ToEndpoints, ToPorts: []policyPorts{{Ports: toDNS.ToPorts[0].Ports}}}
	lookups.ToPorts[0].Rules.DNS = []hostMatch{{Pattern: "*"}}
	return []policyRule{lookups, {ToFQDNs: []hostMatch{{Name: host}}, ToPorts: only(Port{Port: port})}}
}
