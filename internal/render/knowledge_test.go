package render

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMistakesInAUsersFileAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"befor: {}":                           `.coldstart-check.yaml:1: befor: unknown key; did you mean before?`,
		"before: {kinds: [Certificate]}":      `:1: before.kinds[0]: "Certificate" must be an API group or group/Kind`,
		"before:\n  objects: [sops-age]":      `:2: before.objects[0]: "sops-age" must be Kind/name`,
		"before: {charts: {a: b}}":            ":1: before.charts: must be a list",
		"charts: [{provides: []}]":            "charts[0].names: is missing",
		"operators: [{kind: Kettle}]":         "operators[0].kind: must be group/Kind",
		"remotes: [{kinds: [example.com]}]":   "remotes[0].url: is missing",
		"before: {}\n---\nbefore: {kinds: a}": "more than one YAML document",
	} {
		_, err := loadKnowledge([]byte(text))
		require.ErrorContains(t, err, want, text)
	}
}

func TestAUsersEntryReplacesTheBuiltInOne(t *testing.T) {
	b, err := loadKnowledge([]byte("\ufeffcharts:\r\n  - names: [cilium]\r\nbefore:\r\n  variables: {ConfigMap/a/b: {PORT: 80}}\r\n"))
	require.NoError(t, err)
	cilium, _ := b.Chart("cilium", "")
	require.Empty(t, cilium.Provides)
	require.Equal(t, "80", b.Before.Variables[Ref{"ConfigMap", "a", "b"}]["PORT"])
}

func TestRemotesMatchAnyVersionAndSpelling(t *testing.T) {
	b, err := loadKnowledge(nil)
	require.NoError(t, err)
	for url, kind := range map[string]string{
		"https://github.com/kubevirt/kubevirt/releases/download/v9.9.9/kubevirt-operator.yaml": "kubevirt.io/KubeVirt",
		"github.com/kubernetes-sigs/gateway-api//config/crd?ref=v1":                            "gateway.networking.k8s.io",
		"git@github.com:VictoriaMetrics/operator.git/config":                                   "operator.victoriametrics.com",
	} {
		require.Equal(t, Kinds{kind}, b.Remote(url).Kinds)
	}
	require.Nil(t, b.Remote("https://github.com/kubevirt/kubevirt/releases/download/v1.9.0/kubevirt-cr.yaml"))
}

func upstream(t *testing.T) (string, *Knowledge) {
	t.Helper()
	dir := os.Getenv("COLDSTART_UPSTREAM")
	if dir == "" {
		t.Skip("COLDSTART_UPSTREAM names no folder of upstream files")
	}
	b, err := loadKnowledge(nil)
	require.NoError(t, err)
	return dir, b
}

func readFields(t *testing.T, file string) Fields {
	t.Helper()
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	fields, err := ParseFields(data)
	require.NoError(t, err)
	return fields
}

func TestEveryUpstreamCRDHasASupplierAndTheRightScope(t *testing.T) {
	dir, b := upstream(t)
	files, err := filepath.Glob(filepath.Join(dir, "crds", "*", "*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		crd := readFields(t, file)
		group, kind := crd.Text("spec", "group"), crd.Text("spec", "names", "kind")
		if kind == "" {
			continue
		}
		require.True(t, b.Supplier(group+"/"+kind) != "" || b.Before.Kinds.Has(group+"/"+kind), "nothing brings %s/%s", group, kind)
		require.Equal(t, crd.Text("spec", "scope") == "Cluster", b.ClusterScoped.Has(group+"/"+kind), "the scope of %s/%s", group, kind)
	}
}

func TestEverySwitchIsAValueOfItsChartWithTheAssumedDefault(t *testing.T) {
	dir, b := upstream(t)
	files, err := filepath.Glob(filepath.Join(dir, "charts", "*", "values.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	// The chart passes these on unread, so its values file does not list them.
	passedOn := []string{"config.gatewayAPI.enabled", "config.enableGatewayAPI", "grafana.route.main.enabled"}
	for _, file := range files {
		chart, known := b.Chart(filepath.Base(filepath.Dir(file)), "")
		require.True(t, known, file)
		values := readFields(t, file)
		for _, effect := range slices.Concat(chart.Provides, chart.Needs) {
			for _, key := range slices.Concat(effect.When, effect.UnlessFalse) {
				if !slices.Contains(passedOn, key) {
					require.Equal(t, slices.Contains(effect.UnlessFalse, key), values.Get(strings.Split(key, ".")...), "%s of %s", key, chart.Names[0])
				}
			}
		}
	}
}
