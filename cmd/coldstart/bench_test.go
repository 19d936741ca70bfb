package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/check/fixture"
	"coldstart/internal/check/projecttest"
	"coldstart/internal/render"
)

// These benchmarks run the built command, and fail when it misses a target of docs/performance.md.

var realRepository = flag.String("repository", "", `"ROOT ENTRY_DIR" of a Flux repository without errors, to compare with flux as well`)

// cost is what some processes took. On a busy machine CPU time is the steadier figure.
type cost struct{ wall, cpu, peakMiB float64 }

// measure runs a benchmark, each round of which runs the commands in dir, and returns the cost of a round.
func measure(b *testing.B, name, dir string, commands ...[]string) (c cost) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			for _, command := range commands {
				cmd := exec.Command(command[0], command[1:]...)
				cmd.Dir, cmd.Env = dir, append(os.Environ(), "KUBECONFIG="+os.DevNull)
				out, err := cmd.CombinedOutput()
				require.NoError(b, err, "%s\n%s", cmd, out)
				c.cpu += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
				c.peakMiB = max(c.peakMiB, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
			}
		}
		if runtime.GOOS == "darwin" {
			c.peakMiB /= 1024 // It counts bytes, where Linux counts KiB.
		}
		c.wall, c.cpu = b.Elapsed().Seconds()/float64(b.N), c.cpu/float64(b.N)
		b.ReportMetric(c.cpu, "cpu-s/op")
		b.ReportMetric(c.peakMiB, "peak-MiB")
	})
	return c
}

// atMost holds the ratio of two measurements to a target, unless -bench left one of them out.
func atMost(b *testing.B, what string, of, to, target float64) {
	if of > 0 && to > 0 {
		fmt.Printf("  %s: %.2f (at most %.2f)\n", what, of/to, target)
		assert.LessOrEqual(b, of/to, target, what)
	}
}

// builtCommand returns the program that $COLDSTART names, or builds it.
func builtCommand(b *testing.B) string {
	if program := os.Getenv("COLDSTART"); program != "" {
		return program
	}
	program := filepath.Join(b.TempDir(), "coldstart")
	out, err := exec.Command("go", "build", "-o", program, ".").CombinedOutput()
	require.NoError(b, err, "%s", out)
	return program
}

// BenchmarkCheckAgainstFlux compares one check with one `flux build` for each tier. It takes flux from $FLUX or the PATH.
func BenchmarkCheckAgainstFlux(b *testing.B) {
	flux, err := exec.LookPath(cmp.Or(os.Getenv("FLUX"), "flux"))
	require.NoError(b, err, "put flux on the PATH, or name it in FLUX")
	coldstart := builtCommand(b)
	compare := func(name, root, entry string) {
		tree, err := render.Entry(root, entry)
		require.NoError(b, err)
		var builds [][]string
		for _, tier := range tree.Tiers {
			if tier.Implied || tier.Unread != "" {
				continue
			}
			manifest, err := json.Marshal(tier.Object.Body)
			require.NoError(b, err)
			file := filepath.Join(b.TempDir(), "kustomization.json")
			require.NoError(b, os.WriteFile(file, manifest, 0o600))
			builds = append(builds, []string{
				flux, "build", "kustomization", tier.Object.Name, "--namespace", tier.Object.Namespace, "--dry-run", "--path", tier.Spec.Path, "--kustomization-file", file,
			})
		}
		ours := measure(b, name+"/check", root, []string{coldstart, "check", "--flux", entry})
		theirs := measure(b, fmt.Sprintf("%s/flux/tiers=%d", name, len(builds)), root, builds...)
		atMost(b, "share of flux's time", ours.wall, theirs.wall, 0.1)
		atMost(b, "share of flux's CPU time", ours.cpu, theirs.cpu, 0.1)
	}
	if root, entry, given := strings.Cut(*realRepository, " "); given {
		if !filepath.IsAbs(root) {
			root = filepath.Join("../..", root)
		}
		compare("real", root, entry)
	}
	compare("chain", chainOfTiers(b, 80), fixture.Entry)
}

func BenchmarkCheckOfManyTiers(b *testing.B) {
	coldstart, costs := builtCommand(b), map[int]cost{}
	for _, tiers := range []int{80, 200, 400, 800} {
		costs[tiers] = measure(b, fmt.Sprint("tiers=", tiers), chainOfTiers(b, tiers), []string{coldstart, "check", "--flux", fixture.Entry})
	}
	atMost(b, "CPU time for each tier, 800 to 80", costs[800].cpu/800, costs[80].cpu/80, 1.25)
	atMost(b, "memory for each tier, 800 to 80", costs[800].peakMiB/800, costs[80].peakMiB/80, 1.25)
}

func BenchmarkManyApps(b *testing.B) {
	coldstart, renders, checks := builtCommand(b), map[int]cost{}, map[int]cost{}
	for _, apps := range []int{100, 400} {
		p := projecttest.Copy(b, "../..")
		p.Write(b, "Pulumi.yaml", projecttest.Project("../..").Read(b, "Pulumi.yaml"))
		for n := range apps {
			needs := ""
			if n%5 == 4 {
				needs = fmt.Sprint("app-", n-1)
			}
			p.Write(b, fmt.Sprintf("gitops/apps/services/app-%d.yaml", n), fmt.Sprintf(definition, n, needs))
		}
		renders[apps] = measure(b, fmt.Sprint("apps/apps=", apps), string(p), []string{coldstart, "apps"})
		checks[apps] = measure(b, fmt.Sprint("check/apps=", apps), string(p), []string{coldstart, "check", "--stack", "prod"})
	}
	atMost(b, "CPU time of apps, 400 to 100", renders[400].cpu, renders[100].cpu, 5)
	atMost(b, "CPU time of check, 400 to 100", checks[400].cpu, checks[100].cpu, 5)
}

// definition is an app with a route, a volume and an update policy. Every fifth needs the one before it.
const definition = `apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: app-%d
image: registry.example.com/app:1.0.0
update: minor
ports: [{port: 80}]
exposure: lan
auth: {mode: native}
resources: {cpu: 1m, memory: 8Mi}
storage: [{path: /data, size: 16Mi}]
dependsOn: [%s]
`

// chainOfTiers writes a repository whose tiers form one chain, in which each uses
// a CRD from half the way back: the longest searches that the checker can be given.
func chainOfTiers(b *testing.B, tiers int) string {
	dir := b.TempDir()
	for n := range tiers {
		depends := ""
		if n > 0 {
			depends = fmt.Sprintf("{name: tier-%d}", n-1)
		}
		text := strings.NewReplacer("@N@", strconv.Itoa(n), "@EARLIER@", strconv.Itoa(n/2), "@DEPENDS@", depends).Replace(tierTemplate)
		require.NoError(b, fixture.Parse(text).Write(dir))
	}
	return dir
}

// tierTemplate is one tier: ten objects, among them a release, a generated
// ConfigMap, a CRD, and an object of the CRD of an earlier tier. @N@ is the
// tier's number, and @EARLIER@ that of the earlier one.
const tierTemplate = `
-- cluster/tier-@N@.yaml --
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: tier-@N@, namespace: flux-system}
spec:
  path: ./tiers/@N@
  sourceRef: {kind: GitRepository, name: flux-system}
  dependsOn: [@DEPENDS@]
  interval: 1h
  prune: true
  wait: true
  postBuild:
    substitute: {DOMAIN: example.com}
-- tiers/@N@/kustomization.yaml --
namespace: app-@N@
resources: [workload.yaml, release.yaml, widgets.yaml]
configMapGenerator:
  - {name: settings, literals: ["HOST=app-@N@.${DOMAIN}"]}
patches:
  - patch: |
      {apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {replicas: 2}}
-- tiers/@N@/workload.yaml --
apiVersion: v1
kind: Namespace
metadata: {name: app-@N@}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: app}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      serviceAccountName: app
      containers:
        - {name: app, image: "registry.example.com/app:1.0.0", envFrom: [{configMapRef: {name: settings}}]}
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec: {selector: {app: app}, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: app}
spec: {rules: [{host: "app-@N@.${DOMAIN}"}]}
-- tiers/@N@/release.yaml --
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts}
spec: {url: "https://charts.example.com", interval: 1h}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: cache}
spec:
  interval: 1h
  chart: {spec: {chart: cache, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
-- tiers/@N@/widgets.yaml --
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.t@N@.example.com}
spec:
  group: t@N@.example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: t@EARLIER@.example.com/v1
kind: Widget
metadata: {name: widget}
`
