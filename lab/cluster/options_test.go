package cluster_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/lab/cluster"
	"coldstart/lab/cluster/testbed"
	"coldstart/stacks/settings"
)

// switchOptions turns every optional part of the platform on or off.
func switchOptions(t *testing.T, p *testbed.Project, on bool) {
	t.Helper()
	issuer, vpn := settings.IssuerPrivate, map[string]string{}
	if on {
		issuer, vpn = settings.IssuerStaging, map[string]string{"node": p.Settings(t).Servers[0].Name, "address": "10.8.0.2"}
	}
	p.Set(t, "platform.issuer", issuer)
	p.Set(t, "platform.vpn", vpn)
	p.Set(t, "platform.monitoring.webhook", on)
	for _, option := range []string{"vms", "login", "monitoring", "backups", "public", "publicDns", "imageAutomation"} {
		p.Set(t, "platform."+option+".enabled", on)
	}
}

// It converges four times, so it runs only on request.
func TestSwitchingOptionsOffAndOnKeepsTheData(t *testing.T) {
	stack := os.Getenv("COLDSTART_TESTBED_STACK")
	if stack == "" {
		t.Skip("set COLDSTART_TESTBED_STACK to a stack's name")
	}
	p := testbed.Platform(t, stack, func(p *testbed.Project) { switchOptions(t, p, false) })
	converged := func(when string) {
		p.Wait(t)
		for _, check := range cluster.Checks(p.Logs, p.Settings(t)) {
			detail, err := check.Run(t.Context(), p.Config)
			require.NoError(t, err, "%s: %s", when, check.Name)
			t.Logf("%s: %s: %s", when, check.Name, detail)
		}
	}
	change := func(on bool, when string) {
		switchOptions(t, p, on)
		p.Up(t)
		converged(when)
	}
	list := func(kinds string) []string {
		out, err := p.Kubectl("get", kinds, "--all-namespaces", "--output",
			`jsonpath={range .items[*]}{.kind}/{.metadata.namespace}/{.metadata.name}={.metadata.uid}{.metadata.deletionTimestamp} {end}`)
		require.NoError(t, err, out)
		return strings.Fields(out)
	}
	const data = "persistentvolumeclaims,clusters.postgresql.cnpg.io,datavolumes,namespaces,customresourcedefinitions"

	converged("off, from cold")
	change(true, "on")
	before := list(data)
	for _, name := range []string{"Cluster/keycloak/keycloak-db=", "Claim/keycloak/", "Claim/monitoring/grafana=", "Claim/monitoring/prometheus-", "Claim/monitoring/storage-loki", "DataVolume/"} {
		require.Contains(t, strings.Join(before, " "), name)
	}

	change(false, "off again")
	assert.NotRegexp(t, "kube-prometheus-stack|velero|headlamp", list("helmreleases"), "the releases themselves must go")
	assert.Subset(t, list(data), before)

	change(true, "on again")
	assert.Subset(t, list(data), before)
}
