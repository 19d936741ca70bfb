package check

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/check/projecttest"
	"coldstart/internal/finding"
	"coldstart/internal/render"
	"coldstart/internal/settings"
)

const valuesOf = settings.ValuesFolder + "/"

// ownersProject has these lines added to prod's settings, and these names and contents of files.
func ownersProject(t *testing.T, config string, files ...string) projecttest.Project {
	t.Helper()
	p := projecttest.Copy(t, "../..")
	p.Write(t, prodFile, p.Read(t, prodFile)+"  "+config+"\n")
	for file := range slices.Chunk(files, 2) {
		p.Write(t, file[0], file[1])
	}
	return p
}

func prodTree(t *testing.T, p projecttest.Project) *render.Tree {
	t.Helper()
	s, problems := settings.LoadFile(string(p), "prod")
	require.NoError(t, problems.Err())
	built, err := render.Stack(string(p), s)
	require.NoError(t, err)
	return built
}

func releaseValues(t *testing.T, built *render.Tree, name string) render.Fields {
	t.Helper()
	releases := built.Releases
	i := slices.IndexFunc(releases, func(r *render.Release) bool { return r.Name == name })
	require.GreaterOrEqual(t, i, 0, "no release %s", name)
	require.Nil(t, releases[i].Tier.Failure)
	return releases[i].Values
}

func TestAnOverrideOfEveryReleaseIsMergedAsHelmWould(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	leaves := []any{nil, true, 7.0, "0123", "on", "$HOME ${x} $$ #: '\"", "a\nb\n", []any{"x", nil}, []any{}, map[string]any{}, map[string]any{"a/b~": map[string]any{"c.d": nil}}}
	var draw func(base render.Fields) map[string]any
	draw = func(base render.Fields) map[string]any {
		over := map[string]any{"mine": leaves[random.IntN(len(leaves))]}
		for _, key := range slices.Sorted(maps.Keys(base)) {
			if n := random.IntN(4); n == 0 {
				over[key] = leaves[random.IntN(len(leaves))]
			} else if n == 1 && base.Map(key) != nil {
				over[key] = draw(base.Map(key))
			}
		}
		return over
	}
	p := ownersProject(t, "")
	plain := prodTree(t, p).Releases
	for range 4 {
		want := map[string]map[string]any{}
		for _, r := range plain {
			over := draw(r.Values)
			if r.Name == "cilium" {
				over = map[string]any{"hubble": draw(r.Values.Map("hubble"))}
			}
			text, err := json.Marshal(over)
			require.NoError(t, err)
			p.Write(t, valuesOf+r.Name+".yaml", string(text))
			want[r.Name] = render.Merge(r.Values, over)
		}
		built := prodTree(t, p)
		for name, values := range want {
			wanted, _ := json.Marshal(values)
			got, _ := json.Marshal(releaseValues(t, built, name))
			require.JSONEq(t, string(wanted), string(got), name)
		}
	}
}

func TestPulumiAndFluxGiveCiliumTheSameValues(t *testing.T) {
	p := ownersProject(t, `coldstart:apps: {vars: {MOTTO: "it's: $5 #1", COUNT: 3}}`, valuesOf+"cilium.yaml", "\ufeff"+strings.ReplaceAll(`
# Mine.
operator:
  replicas: ${COUNT}
  resources: {requests: {cpu: null}}
podAnnotations: {motto: "${MOTTO}", count: "${COUNT}", host: "a.${DOMAIN}", kept: "$${DOMAIN} $x"}
ipam: {mode: kubernetes}
`, "\n", "\r\n"))
	assert.Empty(t, lines(checkStack(t, p, "prod")), "the rule cilium-mismatch compares the two")
	got, err := json.Marshal(releaseValues(t, prodTree(t, p), "cilium"))
	require.NoError(t, err)
	assert.Contains(t, string(got), `{"count":"3","host":"a.home.example.com","kept":"${DOMAIN} $x","motto":"it's: $5 #1"}`)
	assert.Contains(t, string(got), `"operator":{"replicas":3,"resources":{"requests":{"cpu":null,"memory":"64Mi"}}`)
}

func TestMistakesInTheSiteNameTheKeyAndTheRemedy(t *testing.T) {
	for _, c := range []struct{ tiers, file, text, want string }{
		{"", "longorn.yaml", "a: 1", `longorn.yaml: error: no Helm release is called "longorn"; did you mean longhorn.yaml?`},
		{"", "zzz.yaml", "a: 1", "delete the file, or name it after one of alertmanager-login, alloy, "},
		{"", "grafana.yaml", "a: 1", "under the key grafana in kube-prometheus-stack.yaml"},
		{"", "prod/longhorn.yaml", "a: 1", "values in a subfolder are not read"},
		{"", "longhorn.yaml", "a: 1\nb: [", "longhorn.yaml:2"},
		{"", "longhorn.yaml", "- a", "is not a mapping"},
		{"", "longhorn.yaml", "a: 1\n---\nb: 2", "has a second YAML document"},
		{"", "longhorn.yaml", "a: {b: 1}\na: {c: 1}", "longhorn.yaml:2: error: a: is given twice"},
		{"", "longhorn.yaml", "a:\n  b: ${NOPE}", "longhorn.yaml:2: error: a.b: ${NOPE} is not a variable of this stack"},
		{"", "longhorn.yaml", "kind: HelmRelease", "keep only what stands under spec.values"},
		{"", "longhorn.yaml", "sops: {mac: x}", "is encrypted"},
		{"", "longhorn.yaml", "a: " + strings.Repeat("x", 300<<10), "larger than the limit of 256 KiB"},
		{"", "cilium.yaml", "k8sServiceHost: 192.168.2.10", "k8sServiceHost: cannot be overridden, because the agents must dial network.vip"},
		{"", "cilium.yaml", "ipam: null", "ipam: cannot be overridden"},
		{"", "cilium.yaml", "operator: {extraEnv: [{name: KUBERNETES_SERVICE_HOST, value: x}]}", "KUBERNETES_SERVICE_HOST and its port cannot be overridden"},
		{"{name: a, dependsOn: [plaform]}", "", "", `tiers[0].dependsOn[0]: "plaform" is no tier; did you mean platform?`},
		{"{name: a, dependsOn: [zzzzzz]}", "", "", "list it under tiers, or use one of cilium, "},
		{"{name: a, dependsOn: [devices]}", "", "", "tier devices is switched off in this stack"},
		{"{name: a, dependsOn: [b]}, {name: b, dependsOn: [a]}", "", "", `tiers[1].dependsOn[0]: "a" closes the cycle a → b → a`},
		{"{name: devices}", "", "", `tiers[0].name: "devices" belongs to the platform`},
		{"{name: apps-wave-9}", "", "", "belongs to the platform"},
		{"{name: a}, {name: a}", "", "", "is also the name of tiers[0]"},
		{"{name: My_Tier}", "", "", "tiers[0].name"},
		{"{name: a, path: gitops/site/../platform}", "", "", "is not a folder inside gitops/site"},
		{"{name: values}", "", "", "holds Helm values"},
		{"{name: a, timeout: 0}", "", "", "tiers[0].timeout"},
		{"{name: a}", "", "", "gitops/site/a"},
	} {
		p := ownersProject(t, "coldstart:tiers: ["+c.tiers+"]")
		if c.file != "" {
			p.Write(t, valuesOf+c.file, c.text)
		}
		errs := checkStack(t, p, "prod").Of(finding.Error)
		if assert.Len(t, errs, 1, c.want) {
			assert.Contains(t, errs[0].String(), c.want)
		}
	}
}

func TestAnOverrideForAPartThatOnlyAnotherStackRunsIsNoMistake(t *testing.T) {
	p := ownersProject(t, "", valuesOf+"external-dns.yaml", "a: ${ONLY_IN_PROD}\n", valuesOf+"loki.yaml", "# Nothing yet.\n")
	p.Replace(t, "Pulumi.dev.yaml", "publicDns: {enabled: true}", "publicDns: {enabled: false}")
	assert.Empty(t, lines(checkStack(t, p, "dev")))
}

func TestTheOwnersTiersAreCheckedLikeOurs(t *testing.T) {
	const operator = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [{name: v1, served: true, storage: true}]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: mine}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: scratch, annotations: {kustomize.toolkit.fluxcd.io/prune: enabled}}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: older, namespace: flux-system},
  spec: {path: ./gitops/site/older, interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}}`
	p := ownersProject(t, "coldstart:tiers: [{name: things}, {name: operator}]", "gitops/site/operator/all.yaml", operator,
		"gitops/site/older/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: older, namespace: mine}}",
		"gitops/site/things/a.yaml", "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a, namespace: default}, spec: {host: 'a.${DOMAIN}'}}")
	require.ErrorContains(t, checkStack(t, p, "prod").Err(), `add dependsOn "operator" to tier "things"`)
	p.Replace(t, prodFile, "{name: things}", "{name: things, dependsOn: [operator]}")
	require.Empty(t, lines(checkStack(t, p, "prod")))

	got := map[string]string{}
	for _, tier := range prodTree(t, p).Tiers {
		for _, o := range tier.Objects {
			if strings.HasPrefix(o.File, settings.SiteFolder) {
				got[o.Kind+"/"+o.Name] = fmt.Sprint(tier.Name(), " ", o.Marked("prune", "disabled"), " ", o.Body.Text("spec", "host"))
			}
		}
	}
	assert.Equal(t, map[string]string{
		"CustomResourceDefinition/things.example.com": "operator true ", "Namespace/mine": "operator true ", "Namespace/scratch": "operator false ",
		"Kustomization/older": "operator false ", "ConfigMap/older": "older false ", "Thing/a": "things false a.home.example.com",
	}, got)
}

func TestASecretInTheSiteThatTheStacksKeyDoesNotOpen(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: default}, data: {a: 'ENC[x]'}, sops: {mac: 'ENC[x]', age: [{recipient: age1old}]}}"
	p := ownersProject(t, "coldstart:tiers: [{name: mine}]", "gitops/site/mine/s.yaml", secret, "gitops/secrets/prod/.sops.yaml", "creation_rules: [{age: age1new}]")
	assert.Contains(t, lines(checkStack(t, p, "prod")), "sops -d gitops/site/mine/s.yaml | coldstart secrets add --stack prod")
	p.Replace(t, "gitops/site/mine/s.yaml", "age1old", "age1new")
	assert.Empty(t, lines(checkStack(t, p, "prod")))
}
