package rules

import (
	"slices"
	"strings"

	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

// grantFor is the label of a namespace that allows its pods this access, or "" if none can.
func grantFor(access string) string {
	switch {
	case access == "hostNetwork":
		return tiers.HostNetworkLabel
	case strings.HasPrefix(access, settings.DeviceDomain+"/"):
		return access
	}
	return ""
}

func (p *proof) granted(namespace, access string) bool {
	_, has := p.namespaceLabels(namespace)[grantFor(access)]
	return has
}

func hostAccessRemedy(taken []string) string {
	if slices.ContainsFunc(taken, func(access string) bool { return grantFor(access) == "" }) {
		return "remove that, and use a volume claim or a LoadBalancer Service instead"
	}
	return "remove that, or grant it with hostNetwork or devices in the app's definition"
}
