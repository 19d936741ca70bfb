package fit

import (
	"cmp"
	"strings"

	"golang.org/x/mod/semver"

	"coldstart/internal/finding"
)

// floors are the oldest versions that work. One with a user applies from that version of the user on.
var floors = []struct {
	key, least  string
	user, since string
	severity    finding.Severity
	reason      string
}{
	{"gatewayApi", "1.6", "cilium", "1.20", finding.Error, "it lacks kinds without which Cilium 1.20 and later serve no Gateway"},
	{"gatewayApi", "1.4", "cilium", "1.19", finding.Error, "Cilium 1.19 needs Gateway API 1.4"},
	{"k3s", "1.33", "flux", "2.9", finding.Error, "Flux 2.9 and later need Kubernetes 1.33"},
	{"k3s", "1.34", "cloudNativePg", "0.29", finding.Warning, "CloudNativePG 1.30 and later do not support it"},
	{"cilium", "1.18", "", "", finding.Error, "it does not serve the address pool as cilium.io/v2"},
	{"flux", "2.7", "", "", finding.Error, "it cannot retry a Helm release as the manifests ask"},
	{"kyverno", "3.7", "", "", finding.Error, "it does not serve the policies as policies.kyverno.io/v1"},
}

func (c *stack) checkVersions() {
	v := c.Versions
	pinned := map[string]string{"k3s": v.K3s, "cilium": v.Cilium, "gatewayApi": v.GatewayAPI, "flux": v.Flux, "cloudNativePg": v.CloudNativePG, "kyverno": v.Kyverno}
	below := func(key, minor string) bool {
		return semver.Compare(semver.MajorMinor("v"+strings.TrimPrefix(pinned[key], "v")), "v"+minor) < 0
	}
	reported := map[string]bool{}
	for _, f := range floors {
		if below(f.key, f.least) && (f.user == "" || !below(f.user, f.since)) && !reported[f.key] {
			reported[f.key] = true
			c.report(finding.UnworkableSetting, f.severity, "versions."+f.key, "%s is too old for %s: %s; use %s or later",
				pinned[f.key], cmp.Or(strings.TrimSpace(f.user+" "+pinned[f.user]), "this platform"), f.reason, f.least)
		}
	}
}
