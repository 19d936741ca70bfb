package catalog

import (
	"net/netip"
	"strings"

	"coldstart/internal/yamltext"
)

// subnets is the app's lan as a policy lists it.
func (a *app) subnets() []string {
	return each(a.LAN, func(entry string) string {
		if yamltext.Variables(entry) == nil && !strings.Contains(entry, "/") {
			entry += "/32"
		}
		return yamltext.Raw(entry)
	})
}

// checkLAN refuses an entry that Cilium would refuse, or would read as more than it says.
func (s stack) checkLAN(a *app) {
	if len(a.LAN) > 0 && a.Egress == egressVPN {
		a.Errorf("lan", "all of a vpn app's traffic leaves through the VPN, so it cannot reach the LAN; remove lan or egress")
	}
	for i, entry := range a.subnets() {
		key, text := yamltext.Item("lan", i), yamltext.Resolve(entry, s.vars)
		switch subnet, err := netip.ParsePrefix(text); {
		case err != nil && text != entry:
			a.Errorf(key, "in stack %s this is %s, which is not a subnet; for one address, add /32", s.Stack, text)
		case err != nil:
			a.Errorf(key, "%s is not an IPv4 address or subnet", a.LAN[i])
		case subnet != subnet.Masked():
			a.Errorf(key, "%s does not start at the beginning of its subnet; write %s for all of it, or %s/32 for one address", text, subnet.Masked(), subnet.Addr())
		}
	}
}
