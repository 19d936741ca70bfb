package tiers_test

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

func TestVarsComeFromTheStack(t *testing.T) {
	s := combination(t, allOn)
	s.Apps.Vars = map[string]string{"K3S_API_HOST": "192.0.2.10", "TZ": "UTC"}
	assert.Subset(t, tiers.Vars(s), map[string]string{
		"K3S_API_HOST":         "192.0.2.9",
		"GATEWAY_VIP":          "192.0.2.20",
		"PUBLIC_GATEWAY_VIP":   "192.0.2.30",
		"CILIUM_LB_POOL_START": "192.0.2.20",
		"CILIUM_LB_POOL_STOP":  "192.0.2.30",
		"METRICS_SIZE":         "20Gi",
		"METRICS_SIZE_LIMIT":   "16000MiB",
		"TZ":                   "UTC",
	})
}

func TestNoVariableNamesAServer(t *testing.T) {
	s := combination(t, allOn)
	for name, value := range tiers.Vars(s) {
		for _, server := range s.Servers {
			assert.NotContains(t, value, server.Address.String(), name)
		}
	}
}

func TestStacksShareNoDNSOwnerOrBackupFolder(t *testing.T) {
	dev, prod := combination(t, allOn), combination(t, allOn)
	prod.Stack = "prod"
	for id, field := range map[string]string{
		"HelmRelease/external-dns/external-dns": "spec.values.txtOwnerId",
		"HelmRelease/velero/velero":             "spec.values.configuration.backupStorageLocation.0.prefix",
	} {
		assert.NotEqual(t, find(t, render(t, dev), id).at(field), find(t, render(t, prod), id).at(field), id)
	}
}

func TestOneNodeAsksForOneOfEverything(t *testing.T) {
	s := combination(t, allOn)
	s.Servers = s.Servers[:1]
	assert.Subset(t, tiers.Vars(s), map[string]string{"CONTROLLER_REPLICAS": "1", "WEBHOOK_REPLICAS": "1"})
}

func TestValuesKeepTheirTypeThroughKustomizeAndSubstitution(t *testing.T) {
	s := stack(t, `{domain: 1.0e3.test, vms: {emulation: true}, storage: {replicas: 2}, vpn: {node: "no", address: 10.8.0.2},
    backups: {enabled: true, bucket: "2024", region: "null"}}`)
	s.Git.Directory = "true"
	objects := render(t, s)
	const location = "spec.values.configuration.backupStorageLocation.0."
	for _, c := range []struct {
		id, field string
		want      any
	}{
		{"StorageClass//longhorn", "parameters.numberOfReplicas", "2"},
		{"HelmRelease/velero/velero", location + "bucket", "2024"},
		{"HelmRelease/velero/velero", location + "config.region", "null"},
		{"HelmRelease/velero/velero", "spec.values.schedules.nightly.schedule", "0 3 * * *"},
		{"CiliumEgressGatewayPolicy//egress-class-vpn", "spec.egressGateway.nodeSelector.matchLabels", map[string]any{"kubernetes.io/hostname": "no"}},
		{"Certificate/gateway/wildcard", "spec.dnsNames.0", "*.1.0e3.test"},
		{"ImageUpdateAutomation/flux-system/apps", "spec.update.path", "./true/gitops/apps"},
		{"KubeVirt/kubevirt/kubevirt", "spec.configuration.developerConfiguration.useEmulation", true},
		{"Cluster/keycloak/keycloak-db", "spec.instances", 2.0},
		{"KeycloakRealmImport/keycloak/home", "spec.realm.users.0.credentials.0.value", "${OWNER_PASSWORD}"},
	} {
		assert.Equal(t, c.want, find(t, objects, c.id).at(c.field), "%s %s", c.id, c.field)
	}
}

// sample is both extremes and a fixed choice of the combinations between them.
func sample(t *testing.T) []*settings.Settings {
	t.Helper()
	random := rand.New(rand.NewPCG(3, 7))
	stacks := []*settings.Settings{combination(t, allOff), combination(t, allOn), stack(t, "{domain: lab.test}"), stack(t, withRFC2136), stack(t, withRoute53)}
	for range 12 {
		stacks = append(stacks, combination(t, random.IntN(combinations)))
	}
	return stacks
}

func TestManifestsHoldNoValueOfAStack(t *testing.T) {
	names, err := settings.Stacks(projectDir)
	require.NoError(t, err)
	var values []string
	for _, name := range names {
		s, problems := settings.LoadFile(projectDir, name)
		require.NoError(t, problems.Err())
		values = append(values, s.Network.VIP.String(), s.Network.IngressAddress.String(), s.Platform.Domain, s.Platform.LabelPrefix+"/")
	}
	project := os.DirFS(projectDir)
	require.NoError(t, fs.WalkDir(project, "gitops", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(name, "gitops/apps/") {
			return err
		}
		text, err := fs.ReadFile(project, name)
		for _, value := range values {
			assert.False(t, strings.Contains(string(text), value), "%s holds %s; use a variable", name, value)
		}
		return err
	}))
}

func TestLonghornToleratesEveryNodesTaints(t *testing.T) {
	s := combination(t, allOff)
	longhorn := func(field string) any {
		return find(t, render(t, s), "HelmRelease/longhorn-system/longhorn").at("spec.values." + field)
	}
	assert.Equal(t, []any{}, longhorn("global.tolerations"))
	assert.Equal(t, "", longhorn("defaultSettings.taintToleration"))

	s.Servers[0].Taints = []string{"no:NoExecute", "lab.test/role=disks:NoSchedule", "slow:PreferNoSchedule"}
	s.Servers[1].Taints = []string{"lab.test/role=gpu:NoSchedule"}
	assert.Equal(t, []any{
		map[string]any{"key": "lab.test/role", "operator": "Exists", "effect": "NoSchedule"},
		map[string]any{"key": "no", "operator": "Exists", "effect": "NoExecute"},
	}, longhorn("global.tolerations"))
	assert.Equal(t, "lab.test/role:NoSchedule;no:NoExecute", longhorn("defaultSettings.taintToleration"))
}

func TestAllThatALoginNeedsRunsTwiceWhereTwoNodesCanTakeIt(t *testing.T) {
	s := combination(t, allOn)
	counts := func() []any {
		objects := render(t, s)
		return []any{
			find(t, objects, "Keycloak/keycloak/keycloak").at("spec.instances"),
			find(t, objects, "HelmRelease/cnpg-system/cloudnative-pg").at("spec.values.replicaCount"),
			valuesOf(t, objects, find(t, objects, "HelmRelease/oauth2-proxy/longhorn-login"))[0]["replicaCount"],
			find(t, objects, "Cluster/keycloak/keycloak-db").at("spec.affinity.podAntiAffinityType"),
		}
	}
	assert.Equal(t, []any{2.0, 2.0, 2.0, "required"}, counts())
	s.Servers[0].Taints, s.Servers[1].Taints = []string{"a:NoSchedule"}, []string{"a:NoSchedule"}
	assert.Equal(t, []any{1.0, 1.0, 1.0, "preferred"}, counts())
}

// ExternalDNS points every name on the public Gateway at it, and the wildcard serves the rest.
func TestKeycloaksConsoleHasANameThatThePublicGatewayDoesNotTake(t *testing.T) {
	objects := render(t, combination(t, allOn))
	console := find(t, objects, "Keycloak/keycloak/keycloak").at("spec.hostname.admin").(string)
	var gateways []any
	for _, route := range ofKind(objects, "HTTPRoute") {
		if names, _ := route.at("spec.hostnames").([]any); slices.Contains(names, any(strings.TrimPrefix(console, "https://"))) {
			gateways = append(gateways, route.at("spec.parentRefs.0.name"))
		}
	}
	assert.Equal(t, []any{"main"}, gateways)
	assert.Contains(t, find(t, objects, "Job/keycloak/console-url").at("spec.template.spec.containers.0.env"), map[string]any{"name": "CONSOLE_URL", "value": console})
}
