package testbed

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/envsubst"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"coldstart/components/fluxspec"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
	"coldstart/lab/cluster/internal/kube"
	"coldstart/lab/mirror"
)

// Project is a copy of this project on a bed. It plays the program's part from Cilium onwards.
type Project struct {
	*Bed
	// Dir is the copy. Change it, then call Up.
	Dir, Stack string
	// CLI is the built coldstart command.
	CLI string

	ageKey, revision string
}

// Platform copies the project, lets edit change the copy if it is not nil, and calls Up. It does not wait.
func Platform(t testing.TB, stack string, edit func(*Project)) *Project {
	t.Helper()
	root := projectRoot(t)
	p := &Project{Dir: t.TempDir(), Stack: stack, CLI: filepath.Join(t.TempDir(), "coldstart")}
	require.NoError(t, os.CopyFS(filepath.Join(p.Dir, "gitops"), os.DirFS(filepath.Join(root, "gitops"))))
	for _, name := range []string{"Pulumi.yaml", "Pulumi." + stack + ".yaml"} {
		text, err := os.ReadFile(filepath.Join(root, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(p.Dir, name), text, 0o644))
	}
	s := p.Settings(t)
	p.Bed = start(t, s.Network.VIP, s.Versions)
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", p.CLI, "./cmd/coldstart")
	build.Dir = root
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)

	p.Set(t, "mirrors.charts", p.Mirror)
	p.Set(t, "mirrors.manifests", p.Mirror)
	if edit != nil {
		edit(p)
	}
	text, err := os.ReadFile(filepath.Join(p.Dir, "gitops", "cilium", "values.yaml"))
	require.NoError(t, err)
	vars := tiers.Vars(p.Settings(t))
	substituted, err := envsubst.Eval(string(text), func(name string) (string, bool) { return vars[name], vars[name] != "" })
	require.NoError(t, err)
	var values map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(substituted), &values))
	p.InstallGatewayAPI(t)
	p.InstallCilium(t, values)
	p.InstallFlux(t)
	p.Up(t)
	return p
}

// Settings are the copy's.
func (p *Project) Settings(t testing.TB) *settings.Settings {
	t.Helper()
	s, problems := settings.LoadFile(p.Dir, p.Stack)
	require.NoError(t, problems.Err())
	return s
}

// Set changes a key of the copy's stack file, such as platform.vms.enabled.
func (p *Project) Set(t testing.TB, key string, value any) {
	t.Helper()
	file := filepath.Join(p.Dir, "Pulumi."+p.Stack+".yaml")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var root map[string]any
	require.NoError(t, yaml.Unmarshal(text, &root))
	steps := strings.Split("config."+settings.Project+":"+key, ".")
	parent := root
	for _, step := range steps[:len(steps)-1] {
		child, exists := parent[step].(map[string]any)
		if !exists {
			child = map[string]any{}
			parent[step] = child
		}
		parent = child
	}
	parent[steps[len(steps)-1]] = value
	text, err = yaml.Marshal(root)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, text, 0o644))
}

type tier = kube.Object[fluxspec.Kustomization, struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Revision           string             `json:"lastAppliedRevision"`
	Conditions         []metav1.Condition `json:"conditions"`
}]

var kustomizations = kube.Custom[tier]("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "kustomizations")

// Up fills in secrets, publishes the copy, and makes the cluster's variables and tiers those of its settings.
func (p *Project) Up(t testing.TB) {
	t.Helper()
	prepared, err := mirror.Prepare(t.Context(), mirror.Project{Dir: p.Dir, Stack: p.Stack, CLI: p.CLI, AgeKey: p.ageKey})
	require.NoError(t, err)
	p.ageKey, p.revision = prepared.AgeKey, p.Publish(t, p.Dir)

	s := p.Settings(t)
	apply := func(apiVersion, kind, name, field string, value any) {
		text, err := json.Marshal(map[string]any{
			"apiVersion": apiVersion, "kind": kind, "metadata": metav1.ObjectMeta{Name: name, Namespace: fluxspec.Namespace}, field: value,
		})
		require.NoError(t, err)
		p.Apply(t, string(text))
	}
	apply("v1", "Secret", fluxspec.AgeSecretName, "stringData", map[string]string{"age.agekey": p.ageKey})
	apply("v1", "ConfigMap", fluxspec.VarsName, "data", tiers.Vars(s))
	graph := tiers.Graph(s)
	for _, wanted := range graph {
		apply(kustomizations.APIVersion, kustomizations.Kind, wanted.Name, "spec", wanted.Spec(""))
	}
	existing, err := kustomizations.List(t.Context(), p.client, fluxspec.Namespace, "")
	require.NoError(t, err)
	for _, old := range existing {
		if !slices.ContainsFunc(graph, func(wanted *tiers.Tier) bool { return wanted.Name == old.Name }) {
			require.NoError(t, kustomizations.Delete(t.Context(), p.client, old.Namespace, old.Name, metav1.DeleteOptions{}))
		}
	}
}

// Wait returns once the named tiers, or with no names all, are Ready at the revision of the last Up.
func (p *Project) Wait(t testing.TB, names ...string) {
	t.Helper()
	Eventually(t, "the tiers", func() error {
		all, err := kustomizations.List(t.Context(), p.client, fluxspec.Namespace, "")
		for _, k := range all {
			ready := meta.FindStatusCondition(k.Status.Conditions, "Ready")
			switch {
			case len(names) > 0 && !slices.Contains(names, k.Name):
			case ready == nil:
				err = errors.Join(err, fmt.Errorf("%s has no status", k.Name))
			case ready.Status != metav1.ConditionTrue || k.Status.ObservedGeneration != k.Generation || k.Status.Revision != p.revision || k.DeletionTimestamp != nil:
				err = errors.Join(err, fmt.Errorf("%s: %s", k.Name, ready.Message))
			}
		}
		return err
	})
}
