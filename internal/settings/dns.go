package settings

import (
	"cmp"
	"strings"
)

// DNS is the service that holds the domain. cert-manager answers Let's Encrypt's challenges there, and ExternalDNS keeps the records.
type DNS struct {
	Provider string  `key:"provider" default:"cloudflare" enum:"cloudflare,rfc2136,route53" doc:"Who holds the domain, for Let's Encrypt and publicDns: cloudflare, rfc2136 or route53."`
	RFC2136  RFC2136 `key:"rfc2136"`
}

// The values of platform.dns.provider, which also name each one's Secret and kustomize components.
const (
	DNSCloudflare = "cloudflare"
	DNSRFC2136    = "rfc2136"
	DNSRoute53    = "route53"
)

// DNSProvider is who holds the domain, also in settings that a program made with no provider.
func (p Platform) DNSProvider() string { return cmp.Or(p.DNS.Provider, DNSCloudflare) }

// RFC2136 is a name server that takes dynamic updates signed with a TSIG key.
type RFC2136 struct {
	Host      string `key:"host" doc:"The zone's primary name server. Required with the provider rfc2136."`
	Port      int    `key:"port" default:"53" range:"1-65535" doc:"Its port."`
	Zone      string `key:"zone" doc:"The zone that holds platform.domain. Defaults to the domain itself."`
	KeyName   string `key:"keyName" doc:"The TSIG key's name on the server. Required with the provider rfc2136."`
	Algorithm string `key:"algorithm" default:"hmac-sha256" enum:"hmac-sha256,hmac-sha512" doc:"The key's algorithm: hmac-sha256 or hmac-sha512."`
}

func (v *validator) platformDNS() {
	const key = "platform.dns.rfc2136"
	p := &v.s.Platform
	r := &p.DNS.RFC2136
	if p.DNS.Provider != DNSRFC2136 {
		if r.Host+r.Zone+r.KeyName != "" {
			v.errorf(key, "is read only with that provider; set platform.dns.provider to %s, or remove this", DNSRFC2136)
		}
		return
	}
	v.match(key+".host", r.Host, hostNamePattern, "the name server's host name or IPv4 address, with no port")
	// Names in DNS have no case, and a TSIG signature covers the lower-case one.
	r.KeyName = strings.TrimSuffix(strings.ToLower(r.KeyName), ".")
	v.match(key+".keyName", r.KeyName, identifierPattern, "the TSIG key's name, such as coldstart")
	r.Zone = cmp.Or(strings.TrimSuffix(strings.ToLower(r.Zone), "."), p.Domain)
	if !strings.HasSuffix("."+p.Domain, "."+r.Zone) {
		v.errorf(key+".zone", "%s does not hold platform.domain; give the domain, or a parent of it", quote(r.Zone))
	}
}
