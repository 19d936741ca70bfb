package tiers

import (
	"strconv"
	"strings"

	"coldstart/internal/settings"
)

// dnsProvider is the component that replaces Cloudflare, which the manifests name.
func dnsProvider(p settings.Platform, used bool) option {
	return option{p.DNSProvider(), used && p.DNSProvider() != settings.DNSCloudflare}
}

func dnsVars(r settings.RFC2136) map[string]string {
	return map[string]string{
		"RFC2136_HOST":            r.Host,
		"RFC2136_PORT":            strconv.Itoa(r.Port),
		"RFC2136_ZONE":            r.Zone,
		"RFC2136_KEY_NAME":        r.KeyName,
		"RFC2136_KEY_NAME_QUOTED": strconv.Quote(r.KeyName),
		// cert-manager and ExternalDNS spell the rest of the algorithm's name differently.
		"RFC2136_SHA_BITS": strings.TrimPrefix(r.Algorithm, "hmac-sha"),
	}
}
