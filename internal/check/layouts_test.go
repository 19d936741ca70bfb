package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/fixture"
	"coldstart/internal/finding"
	"coldstart/internal/render"
)

// tier is a Kustomization in flux-system. spec holds further fields, in flow style.
func tier(name, path, spec string) string {
	if !strings.Contains(spec, "sourceRef") {
		spec = "sourceRef: {kind: GitRepository, name: flux-system}, " + spec
	}
	return fmt.Sprintf("---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: %s, namespace: flux-system}\nspec: {path: %s, %s}\n", name, path, spec)
}

func configMap(name, data string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: flux-system}\ndata: {%s}\n", name, data)
}

func helmRelease(chart, spec string) string {
	return fmt.Sprintf(`---
apiVersion: source.toolkit.fluxcd.io/v1beta2

kind: OCIRepository

metadata: {name: chart-of-%[1]s, namespace: flux-system}

spec: {url: "oci://registry.example.com/charts/%[1]s"}

---

apiVersion: helm.toolkit.fluxcd.io/v2beta2

kind: HelmRelease

metadata: {name: release-of-%[1]s, namespace: flux-system}

spec: {chartRef: {kind: OCIRepository, name: chart-of-%[1]s}, %[2]s}

`, chart, spec)

}

const schedule = "---\napiVersion: velero.io/v1\nkind: Schedule\nmetadata: {name: daily, namespace: flux-system}\n"

func rendered(t *testing.T, files fixture.Files) string {
	t.Helper()
	tree, err := render.Entry(write(t, files), fixture.Entry)
	require.NoError(t, err)
	var b strings.Builder
	require.NoError(t, render.Write(&b, tree.Tiers...))
	return b.String()
}

func TestLayoutsOfRealRepositoriesBuildCleanly(t *testing.T) {
	for name, c := range map[string]struct {
		files fixture.Files
		want  string
	}{
		"a root that applies itself and waits": {fixture.Files{
			"cluster/sync.yaml": tier("flux-system", "./cluster", "wait: true, postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}") +
				configMap("vars", "APP: wiki") + tier("app", `"./${APP}"`, ""),
			"wiki/a.yaml": configMap("a", ""),
		}, "# tier app, from wiki/a.yaml"},
		"a parent's patch gives children in other namespaces their variables": {fixture.Files{
			"cluster/apps.yaml":             tier("apps", "./apps", `patches: [{target: {kind: Kustomization}, patch: '- {op: add, path: /spec/postBuild, value: {substitute: {HOST: nas}}}'}]`),
			"apps/media/kustomization.yaml": "namespace: media\nresources: [ns.yaml, ks.yaml]\n",
			"apps/media/ns.yaml":            "{apiVersion: v1, kind: Namespace, metadata: {name: media}}",
			"apps/media/ks.yaml":            tier("tv", "./apps/media/tv", "targetNamespace: media, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}"),
			"apps/media/tv/deep/a.yml":      configMap("a", `host: "${HOST}"`),
		}, "# tier media/tv, from apps/media/tv/deep/a.yml\napiVersion: v1\ndata:\n  host: nas\nkind: ConfigMap\nmetadata:\n  name: a\n  namespace: media\n"},
		"components, of which one is missing": {fixture.Files{
			"cluster/t.yaml":            tier("app", "./app", "components: [../backup, ../gone], ignoreMissingComponents: true, namePrefix: my-"),
			"app/kustomization.yaml":    "resources: []\n",
			"backup/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [b.yaml]\n",
			"backup/b.yaml":             configMap("backup", ""),
		}, "name: my-backup"},
		"an older API and deprecated fields": {fixture.Files{
			"cluster/t.yaml": strings.Replace(tier("app", "./app",
				`patchesJson6902: [{target: {kind: ConfigMap}, patch: [{op: add, path: /data/c, value: z}]}]`), "io/v1", "io/v1beta1", 1),
			"app/kustomization.yaml":  "bases: [../base]\ncommonLabels: {old: style}\npatchesStrategicMerge: [p.yaml]\n",
			"app/p.yaml":              configMap("a", "b: w"),
			"base/kustomization.yaml": "resources: [a.yaml]\n",
			"base/a.yaml":             configMap("a", "a: x"),
		}, "  a: x\n  b: w\n  c: z\nkind: ConfigMap\nmetadata:\n  labels:\n    old: style\n"},
		"variables from an encrypted Secret stay tokens": {fixture.Files{
			"cluster/t.yaml": tier("app", "./app", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}") +
				"---\napiVersion: v1\nkind: Secret\nmetadata: {name: vars, namespace: flux-system}\nstringData: {DOMAIN: 'ENC[x]'}\nsops: {mac: 'ENC[y]'}\n",
			"app/a.yaml": configMap("a", `host: "www.${DOMAIN}", kept: "$${HOME}", other: "${OTHER:=d}"`),
		}, "  host: www.${DOMAIN}\n  kept: ${HOME}\n  other: d\n"},
		"an ExternalArtifact": {fixture.Files{
			"cluster/t.yaml": tier("app", "./overlay", "sourceRef: {kind: ExternalArtifact, name: apps}") + `---
apiVersion: source.extensions.fluxcd.io/v1beta1

kind: ArtifactGenerator

metadata: {name: split, namespace: flux-system}

spec:

  sources: [{alias: repo, kind: GitRepository, name: flux-system}]
  artifacts:
    - name: apps
      copy:
        - {from: "@repo/apps/base", to: "@artifact/", exclude: ["*.draft.yaml"]}
        - {from: "@repo/apps/staging/**", to: "@artifact/overlay/"}
`,
			"apps/staging/kustomization.yaml": "resources: [../base/a.yaml]\n",
			"apps/base/a.yaml":                configMap("a", ""),
		}, "# tier app, from apps/base/a.yaml"},
		"the repository as an OCI artifact": {fixture.Files{
			"cluster/t.yaml": tier("app", "./app", "sourceRef: {kind: OCIRepository, name: flux-system}"),
			"app/a.yaml":     configMap("a", ""),
		}, "from app/a.yaml"},
		"a second source for the same repository": {fixture.Files{
			"cluster/t.yaml": tier("sources", "./sources", "") +
				"---\napiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: flux-system, namespace: flux-system}\nspec: {url: 'ssh://git@example.com/lab.git'}\n",
			"sources/s.yaml": tier("app", "./app", "sourceRef: {kind: GitRepository, name: again}") +
				"---\napiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: again, namespace: flux-system}\nspec: {url: 'https://example.com/lab', ignore: '*.draft.yaml'}\n",
			"app/a.yaml": configMap("a", ""), "app/b.draft.yaml": "not: a manifest",
		}, "from app/a.yaml"},
		"ignored files, BOM and CRLF": {fixture.Files{
			"cluster/t.yaml": "\ufeff" + strings.ReplaceAll(tier("app", "./app", ""), "\n", "\r\n"),
			".sourceignore":  "# drafts\r\n/app/drafts/\r\n", "app/drafts/x.yaml": "[",
			"app/a.yaml": configMap("a", ""),
		}, "from app/a.yaml"},
		"files that Flux ignores by default": {fixture.Files{
			"cluster/t.yaml": tier("app", "./app", ""), "docs/.sourceignore": "# none yet\n",
			"app/.sops.yaml": "creation_rules: []", "app/a.yaml": configMap("a", ""),
		}, "from app/a.yaml"},
		"an image, since a .sourceignore anywhere replaces the defaults": {fixture.Files{
			"cluster/t.yaml": tier("app", "./app", ""), "docs/.sourceignore": "*.md\n", "app/logo.png": "pixels",
			"app/kustomization.yaml": "configMapGenerator: [{name: icons, namespace: default, files: [logo.png]}]",
		}, "logo.png: pixels"},
		"a remote dashboard that is not substituted": {fixture.Files{
			"cluster/t.yaml":         tier("app", "./app", ""),
			"app/kustomization.yaml": "configMapGenerator: [{name: board, namespace: default, files: ['https://example.com/dashboards/a.json']}]",
		}, "name: board"},
		"a Flux that its operator starts": {fixture.Files{
			"cluster/t.yaml":  tier("operator", "./operator", "") + "---\n{apiVersion: fluxcd.controlplane.io/v1, kind: FluxInstance, metadata: {name: flux, namespace: flux-system}}",
			"operator/a.yaml": helmRelease("flux-operator", ""),
		}, "kind: FluxInstance"},
		"variables that a script applies first": {fixture.Files{
			"cluster/t.yaml":       tier("app", "./app", "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}"),
			"app/vars/site.yaml":   configMap("settings", "A: b"),
			"scripts/bootstrap.sh": "file=\"$ROOT/vars/site.yaml\"\nkubectl apply --filename \"$file\"\n",
		}, "A: b"},
		"a patch for an object in a remote base": {fixture.Files{
			"cluster/t.yaml": tier("app", "./app", ""),
			"app/kustomization.yaml": "resources: [a.yaml, 'https://github.com/kubernetes-sigs/gateway-api/config/crd']\n" +
				"patches: [{patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: theirs}}'}, {path: p.yaml}]\n",
			"app/a.yaml": configMap("a", ""), "app/p.yaml": configMap("a", "patched: here"),
		}, "patched: here"},
	} {
		t.Run(name, func(t *testing.T) {
			require.Empty(t, lines(checkFlux(t, c.files)))
			require.Contains(t, rendered(t, c.files), c.want)
		})
	}
}

func TestAnArtifactMayHoldOnlyASubfolder(t *testing.T) {
	findings, err := Flux(write(t, fixture.Files{
		"kubernetes/cluster/t.yaml": tier("app", "./app", "sourceRef: {kind: OCIRepository, name: flux-system}"),
		"kubernetes/app/a.yaml":     helmRelease("velero", "") + schedule,
	}), "kubernetes/cluster")
	require.NoError(t, err)
	require.Len(t, findings, 1)
	require.Equal(t, "kubernetes/app/a.yaml", findings[0].File)
}

func TestADeadlockThatSomethingUnseenMayResolveIsUnknown(t *testing.T) {
	deadlock := fixture.Files{"cluster/t.yaml": tier("app", "./app", ""), "app/a.yaml": helmRelease("velero", "") + schedule}
	deadlock[".coldstart-check.yaml"] = "remotes: [{url: example.com/known, kinds: [velero.io]}]"
	deadlock["hack/namespace.sh"] = "kubectl create namespace backups\n"
	deadlock["bootstrap/notes.sh"] = "  # helm install backups tanzu/velero\n"
	deadlock["README.md"] = "We use velero to create backups.\n"
	require.Error(t, checkFlux(t, deadlock).Err())
	for file, content := range map[string]string{
		"setup/helmfile.yaml":           "releases:\n  - name: backups\n    chart: tanzu/velero\n",
		"ansible/roles/k3s/install.yml": "- helm:\n    chart_ref: oci://example.com/velero\n",
		"infra/main.tf":                 "resource \"helm_release\" \"x\" {\n  chart = \"velero\"\n}\n",
		"hack/up.sh":                    "helm upgrade --install backups \\\n  tanzu/velero\n",
		"talos/controlplane.yaml":       "extraManifests:\n  # backups\n  - https://example.com/known/v1.yaml\n",
		"Makefile":                      "up:\n\tkubectl apply -f https://example.com/known/v1.yaml\n",
		"hack/loop.sh":                  "early=(\n  https://example.com/known/v1.yaml\n)\n",
		"docs/setup.md":                 "    helm install backups \\\n      tanzu/velero\n",
		"cluster/set.yaml":              "{apiVersion: fluxcd.controlplane.io/v1, kind: ResourceSet, metadata: {name: s}, spec: {inputs: [{chart: velero}]}}",
		"cluster/b/kustomization.yaml":  "resources: ['https://example.com/velero/crds.yaml']\n",
	} {
		deadlock[file] = content
		findings := checkFlux(t, deadlock)
		require.NotEmpty(t, findings, file)
		require.Equal(t, findings, findings.Of(finding.Unknown), file)
		delete(deadlock, file)
	}
	for _, url := range []string{"https://example.com/dashboards.yaml", "https://example.com/them/queue/crds.yaml", "https://github.com/them/queue/config/crd"} {
		deadlock["cluster/b/kustomization.yaml"] = "resources: ['" + url + "']\n"
		require.Error(t, checkFlux(t, deadlock).Err(), url)
	}
	delete(deadlock, "cluster/b/kustomization.yaml")
	deadlock["bootstrap/helmfile.yaml"] = "releases:\n  - name: backups\n    chart: tanzu/velero\n"
	require.Empty(t, lines(checkFlux(t, deadlock)), "a file that is named after the bootstrap leaves no doubt")
}

func TestCiliumPrecedesFluxOnlyWhenFluxCouldNotStartWithoutIt(t *testing.T) {
	const pool = "---\napiVersion: cilium.io/v2\nkind: CiliumLoadBalancerIPPool\nmetadata: {name: pool}\n"
	for values, want := range map[string]finding.Severity{"{}": finding.Error, "{kubeProxyReplacement: true}": finding.Unknown} {
		findings := checkFlux(t, fixture.Files{"cluster/t.yaml": tier("cni", "./cni", ""), "cni/a.yaml": helmRelease("cilium", "values: "+values) + pool})
		require.Len(t, findings, 1)
		require.Equal(t, want, findings[0].Severity)
	}
}

func TestAnAssumptionIsReportedOnlyWhereFluxIsStuckWithoutIt(t *testing.T) {
	require.Empty(t, lines(checkFlux(t, fixture.Files{
		"cluster/t.yaml": tier("velero", "./velero", "") + tier("app", "./app", ""), "velero/a.yaml": helmRelease("velero", ""), "app/a.yaml": schedule,
		"README.md": "helm install backups tanzu/velero\n",
	})))
}

func TestAnUndefinedVariableIsAWarningUnderAFluxThatAllowsIt(t *testing.T) {
	const (
		deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: kustomize-controller, namespace: flux-system, labels: {app.kubernetes.io/version: %s}}}"
		instance   = "{apiVersion: fluxcd.controlplane.io/v1, kind: FluxInstance, metadata: {name: flux, namespace: flux-system}, " +
			"spec: {distribution: {version: 2.x, artifact: 'oci://example.com/flux-operator-manifests:%s'}}}"
	)
	artifact := "{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: flux, namespace: flux-system}, " +
		"spec: {url: 'oci://ghcr.io/fluxcd/flux-manifests', ref: {tag: %s}}}\n" + tier("flux", "./", "sourceRef: {kind: OCIRepository, name: flux}")
	for flux, want := range map[string]finding.Severity{
		fmt.Sprintf(deployment, "v2.8.3"): finding.Warning, fmt.Sprintf(deployment, "v2.9.0"): finding.Error,
		fmt.Sprintf(instance, "v0.52.0"): finding.Warning, fmt.Sprintf(instance, "v0.53.0"): finding.Error,
		fmt.Sprintf(artifact, "v0.41.2"): finding.Warning, fmt.Sprintf(artifact, "v2.9.4"): finding.Error,
	} {
		findings := checkFlux(t, fixture.Files{
			"cluster/t.yaml": tier("app", "./app", "postBuild: {substitute: {A: b}}") + "---\n" + flux,
			"app/a.yaml":     configMap("a", `x: "${MISSING}"`),
		})
		require.Len(t, findings, 1, flux)
		require.Equal(t, want, findings[0].Severity, flux)
	}
}

func TestAFlagCountsWhenItIsPatchedIntoManifestsThatAreNotRead(t *testing.T) {
	for target, want := range map[string]int{"(kustomize|helm)-controller": 1, "notification-controller": 0} {
		findings := checkFlux(t, fixture.Files{
			"cluster/t.yaml": "{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: flux, namespace: flux-system}, spec: {url: 'oci://ghcr.io/fluxcd/flux-manifests'}}\n" +
				tier("flux", "./", "sourceRef: {kind: OCIRepository, name: flux}, patches: [{target: {name: '"+target+"'}, "+
					"patch: '[{op: add, path: /spec/template/spec/containers/0/args/-, value: --no-cross-namespace-refs=true}]'}]") +
				strings.Replace(tier("app", "./app", "sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}"), "namespace: flux-system", "namespace: default", 1),
			"app/a.yaml": configMap("a", ""),
		})
		require.Len(t, findings.Of(finding.Error), want, target)
	}
}

func TestOneCauseIsOneFindingWithItsRepair(t *testing.T) {
	inShop := strings.ReplaceAll(helmRelease("cache", "install: {createNamespace: true}"), "flux-system", "shop")
	for want, files := range map[string]fixture.Files{
		`keep it in one tier (the same goes for tier "c")`: {
			"cluster/t.yaml": tier("a", "./app", "") + tier("b", "./app", "") + tier("c", "./app", ""), "app/a.yaml": configMap("a", ""),
		},
		`add dependsOn "base" to tier "cache" (the same goes for tier "web")`: {
			"cluster/t.yaml": tier("base", "./base", "") + tier("cache", "./cache", "") + tier("web", "./web", "dependsOn: [{name: cache}]"),
			"base/a.yaml":    "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
			"cache/a.yaml":   inShop, "web/a.yaml": strings.ReplaceAll(configMap("a", ""), "flux-system", "shop"),
		},
		"app/logo.png is left out by Flux's default ignore rules": {
			"cluster/t.yaml": tier("app", "./app", ""), "app/logo.png": "pixels",
			"app/kustomization.yaml": "configMapGenerator: [{name: icons, files: [" + strings.Repeat("logo.png, ", 40) + "]}]",
		},
		`tier "app" was built without 1 remote file`: {
			"cluster/t.yaml":         tier("app", "./app", "postBuild: {substitute: {A: b}}"),
			"app/kustomization.yaml": "configMapGenerator: [{name: board, namespace: default, files: ['https://example.com/dashboards/a.json']}]",
		},
	} {
		findings := checkFlux(t, files)
		require.Len(t, findings, 1, want)
		require.Contains(t, findings[0].Message, want)
	}
}

func TestOnlyWhatCouldHoldATierExcusesAMissingOne(t *testing.T) {
	const own = "---\napiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: flux-system, namespace: flux-system}\nspec: {url: 'https://example.com/me/lab'}\n"
	for _, c := range []struct {
		url, path, spec string
		want            finding.Severity
	}{
		{"https://example.com/me/private", "./apps", "", finding.Unknown},
		{"https://example.com/them/shared", "./apps", "", finding.Unknown},
		{"https://example.com/me/private", "./crds", "", finding.Unknown},
		{"https://example.com/them/queue-operator", "./config/default", "", finding.Error},
		{"https://example.com/me/private", "./apps", "targetNamespace: default", finding.Error},
		{"https://example.com/me/private", "./apps", "dependsOn: [{name: app}]", finding.Error},
	} {
		findings := checkFlux(t, fixture.Files{
			"cluster/t.yaml": own + strings.NewReplacer("name: flux-system", "name: other", "https://example.com/me/lab", c.url).Replace(own) +
				tier("app", "./app", "dependsOn: [{name: missing}]") + tier("other", c.path, "sourceRef: {kind: GitRepository, name: other}, "+c.spec),
			"app/a.yaml": configMap("a", ""),
		})
		require.Equal(t, finding.DanglingDependency, findings[0].Rule, c)
		require.Equal(t, c.want, findings[0].Severity, c)
	}
}

func TestVariablesFromAnOperatorsSecretAreCheckedWhereItListsItsKeys(t *testing.T) {
	for spec, want := range map[string]string{
		"{data: [{secretKey: HOST}]}":                             "",
		"{data: [{secretKey: PORT}]}":                             "error",
		"{dataFrom: [{}], target: {template: {data: {HOST: x}}}}": "",
		"{dataFrom: [{}]}":                                        "unknown",
	} {
		findings := checkFlux(t, fixture.Files{
			".coldstart-check.yaml": "before: {kinds: [external-secrets.io]}",
			"cluster/t.yaml": tier("app", "./app", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}") +
				"---\napiVersion: external-secrets.io/v1\nkind: ExternalSecret\nmetadata: {name: vars, namespace: flux-system}\nspec: " + spec,
			"app/a.yaml": configMap("a", `host: "${HOST}"`),
		})
		got := ""
		for _, f := range findings {
			got += string(f.Severity)
		}
		require.Equal(t, want, got, spec)
	}
}

func TestTheErrorThatBlocksMostComesFirstAndDoubtGetsNoTick(t *testing.T) {
	findings := checkFlux(t, fixture.Files{
		"cluster/t.yaml": tier("a", "./a", "") + tier("z", "./z", "") + tier("after-z", "./ok", "dependsOn: [{name: z}]"),
		"a/a.yaml":       "[", "z/a.yaml": "[", "ok/kustomization.yaml": "resources: ['https://example.com/a.yaml']",
	})
	require.Equal(t, []string{"z", "a"}, []string{findings[0].Tier, findings[1].Tier})
	require.Contains(t, findings.Of(finding.Unknown).Text(), "? 0 errors, 0 warnings, 1 unknown")
}

func TestASuspendedTierIsOneFindingForAllThatItWouldBring(t *testing.T) {
	findings := checkFlux(t, fixture.Files{
		"cluster/t.yaml":             tier("base", "./overlay", "suspend: true") + tier("app", "./app", "dependsOn: [{name: base}]"),
		"overlay/kustomization.yaml": "resources: [../base/ns.yaml]", "base/ns.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
		"app/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}}",
	})
	require.Len(t, findings, 1)
	require.Contains(t, findings[0].Message, `depends on "base", which is suspended`)
}

func TestANamespaceThatAChartMayMakeIsNoError(t *testing.T) {
	for namespace, want := range map[string]finding.Severity{"cilium-secrets": finding.Unknown, "cilium-system": finding.Error} {
		findings := checkFlux(t, fixture.Files{
			"cluster/t.yaml": tier("cni", "./cni", ""),
			"cni/a.yaml":     helmRelease("cilium", "values: {kubeProxyReplacement: true}") + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: " + namespace + "}}",
		})
		require.Len(t, findings, 1)
		require.Equal(t, want, findings[0].Severity)
	}
}

func TestHoweverTheEntryFailsItsTiersAreChecked(t *testing.T) {
	tiers := tier("app", "./app", "dependsOn: [{name: missing}]")
	for name, files := range map[string]fixture.Files{
		"a stray file":               {"cluster/values.yaml": "replicas: 2"},
		"a tier written twice":       {"cluster/again.yaml": tiers},
		"a malformed kustomization":  {"cluster/kustomization.yaml": "resources:\n\t- t.yaml"},
		"a patch that has no target": {"cluster/kustomization.yaml": "resources: [t.yaml]\npatches: [{patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: gone}}'}]"},
	} {
		files["cluster/t.yaml"], files["app/a.yaml"] = tiers, configMap("a", `host: "${HOST}"`)
		var rules []finding.Rule
		for _, f := range checkFlux(t, files) {
			rules = append(rules, f.Rule)
		}
		require.Equal(t, []finding.Rule{finding.BuildFailed, finding.DanglingDependency, finding.UndefinedVariable}, rules, name)
	}
}

func TestAnObjectThatAnyInstallerNamesIsNoError(t *testing.T) {
	files := fixture.Files{"cluster/t.yaml": tier("app", "./app", ""), "app/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}}"}
	for text, want := range map[string]finding.Severity{
		"k create ns shop": finding.Unknown, "for f in $ROOT/shop/ns.yaml; do": finding.Unknown, "cat <<END\n  name: shop\nEND": finding.Unknown,
		"k create ns workshop": finding.Error, "kubectl -n shop get pods": finding.Error,
	} {
		files["hack/up.sh"] = text
		findings := checkFlux(t, files)
		require.Len(t, findings, 1, text)
		require.Equal(t, want, findings[0].Severity, text)
	}
}

func TestTheOperatorPrecedesFluxUnlessAManifestInstallsFlux(t *testing.T) {
	const controller = "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: kustomize-controller, namespace: flux-system}}"
	files := fixture.Files{
		"cluster/t.yaml":  tier("operator", "./operator", ""),
		"operator/a.yaml": helmRelease("flux-operator", "") + "---\n{apiVersion: fluxcd.controlplane.io/v1, kind: FluxInstance, metadata: {name: flux, namespace: flux-system}}",
	}
	require.Empty(t, lines(checkFlux(t, files)))
	files["cluster/t.yaml"] += controller
	require.ErrorContains(t, checkFlux(t, files).Err(), "neither is ever applied")
}
