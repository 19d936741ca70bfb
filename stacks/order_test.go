package stacks_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
	"coldstart/internal/tiers"
	"coldstart/stacks"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

func TestShippedStacksFollowTheOrderOfWork(t *testing.T) {
	for _, stack := range []string{"dev", "prod"} {
		t.Run(stack, func(t *testing.T) {
			s := shipped(t, stack)
			got, err := attempt(mocks.Options{Stack: stack}, s)
			require.NoError(t, err)

			var joins []string
			for _, n := range s.Servers {
				i := slices.IndexFunc(got.Names(), func(name string) bool { return strings.HasPrefix(name, at("image-"+n.Host+"-")) })
				require.GreaterOrEqual(t, i, 0, "no image on %s", n.Host)
				image := strings.TrimPrefix(got.Names()[i], at(""))
				inOrder(t, got, "preflight", image, n.Name+"/vm", n.Name+"/first-boot", n.Name+"/baseline", n.Name+"/download", "snapshot",
					n.Name+"/drain", n.Name+"/restart", n.Name+"/k3s", n.Name+"/ready", s.Servers[0].Name+"/kube-vip")
				inOrder(t, got, n.Name+"/kube-vip", "vip-answers")
				joins = append(joins, n.Name+"/k3s")
			}
			inOrder(t, got, joins...)
			inOrder(t, got, s.Servers[0].Name+"/ready", "founding", s.Servers[1].Name+"/k3s")
			inOrder(t, got, "vip-answers", "gateway-api", "cilium", "verify", "flux-controllers", "flux-vars",
				"flux-age-key", "flux-git-credentials", "flux-source", "flux-fetch", "tiers/cilium", "tiers/cilium/wait",
				"tiers/platform", "tiers/platform/wait", "tiers/platform-config", "tiers/platform-config/wait",
				"tiers/platform-config-cdi", "tiers/platform-config-cdi/wait", "tiers/apps-vms")
			assert.Contains(t, got.Get(at("cilium")).Dependencies, at("vip-answers"), "the edge from kube-vip to Cilium is direct")
			inOrder(t, got, "verify", "coredns")
			inOrder(t, got, "vip-answers", "credentials", "kubernetes")
		})
	}
}

func TestTierEdgesAreTheSameInFluxAndPulumi(t *testing.T) {
	s := shipped(t, "prod")
	got, err := attempt(mocks.Options{Stack: "prod"}, s)
	require.NoError(t, err)
	for _, tier := range tiers.Graph(s) {
		r := got.Get(at("tiers/" + tier.Name))
		var declared, inFlux, inPulumi []string
		for _, d := range tier.DependsOn {
			declared = append(declared, d.Name)
			assert.Equal(t, d.Wait, slices.Contains(r.Dependencies, at("tiers/"+d.Name+"/wait")), "%s and the wait for %s", tier.Name, d.Name)
		}
		refs, _ := r.Input("spec.dependsOn").([]any)
		for i := range refs {
			inFlux = append(inFlux, r.Input(fmt.Sprintf("spec.dependsOn[%d].name", i)).(string))
		}
		for _, name := range r.Dependencies {
			if other, ok := strings.CutPrefix(name, at("tiers/")); ok && !strings.HasSuffix(other, "/wait") {
				inPulumi = append(inPulumi, other)
			}
		}
		assert.ElementsMatch(t, declared, inFlux, tier.Name)
		assert.ElementsMatch(t, declared, inPulumi, tier.Name)
		assert.Equal(t, "cluster-vars", r.Input("spec.postBuild.substituteFrom[0].name"), tier.Name)
		assert.Equal(t, tier.Wait, slices.Contains(got.Names(), r.Name+"/wait"), tier.Name)
		inOrder(t, got, "flux-fetch", "tiers/"+tier.Name)
	}
	assert.Equal(t, false, got.Get(at("tiers/cilium")).Input("spec.prune"))
	assert.Equal(t, "Orphan", got.Get(at("tiers/cilium")).Input("spec.deletionPolicy"))
}

// A resource's name, type and parent are its identity in every user's state, and
// its triggers' names decide whether it runs again. A line of this file may change
// only with an alias, or when running that step again everywhere is intended.
func TestResourcesKeepTheirIdentitiesAndEdges(t *testing.T) {
	got := up(t, nil, small)
	var b strings.Builder
	for _, name := range got.Names() {
		if strings.HasPrefix(name, at("tiers/")) && !strings.HasPrefix(name, at("tiers/cilium")) {
			continue
		}
		r := got.Get(name)
		var when []string
		triggers, _ := r.Input("triggers").([]any)
		for _, trigger := range triggers {
			key, _, _ := strings.Cut(trigger.(string), "=")
			when = append(when, key)
		}
		fmt.Fprintf(&b, "%s\n  %s in %s, when %v\n  after %s\n", name, r.Type, r.ParentType, when,
			strings.ReplaceAll(fmt.Sprint(slices.Sorted(slices.Values(r.Dependencies))), at(""), ""))
	}
	const golden = "testdata/resources.txt"
	if *update {
		require.NoError(t, os.WriteFile(golden, []byte(b.String()), 0o644))
	}
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	assert.Equal(t, string(want), b.String())
}

// A component that waits holds up the registration of everything after it in the program.
func TestOnlyRealResourcesWait(t *testing.T) {
	got := up(t, nil, small)
	require.NotEmpty(t, got.Components)
	for _, c := range got.Components {
		assert.Empty(t, c.Dependencies, c.Name)
	}
}

func TestNewWorkersJoinTogetherThroughTheEndpoint(t *testing.T) {
	got := up(t, nil, small)
	for _, w := range []string{"w1", "w2"} {
		inOrder(t, got, "vip-answers", w+"/drain", w+"/k3s", w+"/ready", "verify")
		inOrder(t, got, w+"/baseline", w+"/download", w+"/drain")
		assert.Contains(t, got.Get(at(w+"/k3s")).Var("CONFIG"), "server: https://10.9.0.9:6443\n")
	}
	assert.False(t, got.DependsOn(at("w2/k3s"), at("w1/k3s")))
	assert.False(t, got.DependsOn(at("cilium"), at("w1/k3s")))
}

func TestVMCreationIsLimitedOnEachDatastore(t *testing.T) {
	got := up(t, nil, small.with("rollout", "{parallelVms: 2}", "workers", list(worker(1, "host: another"), worker(2, "datastore: other"))))
	inOrder(t, got, "s1/vm", "s3/vm")
	inOrder(t, got, "s2/vm", "w1/vm")
	assert.False(t, got.DependsOn(at("s2/vm"), at("s1/vm")))
	assert.False(t, got.DependsOn(at("w2/vm"), at("s1/vm")) || got.DependsOn(at("w2/vm"), at("s3/vm")))
}

func TestTheLongestChainDoesNotGrowWithWorkers(t *testing.T) {
	unlimited := small.with("rollout", "{parallelVms: 1000}")
	assert.Equal(t, longestChain(up(t, nil, unlimited.with("workers", workers(3)))), longestChain(up(t, nil, unlimited.with("workers", workers(500)))))
}

func TestTwoClustersLiveSideBySide(t *testing.T) {
	dev, prod := shipped(t, "dev"), shipped(t, "prod")
	got, err := mocks.Run(mocks.Options{}, func(ctx *pulumi.Context) error {
		if _, err := (stacks.Program{Name: "a", Settings: dev, Dir: projectDir}).Deploy(ctx); err != nil {
			return err
		}
		_, err := (stacks.Program{Name: "b", Settings: prod, Dir: projectDir}).Deploy(ctx)
		return err
	})
	require.NoError(t, err)
	for _, name := range got.Names() {
		for _, dependency := range got.Get(name).Dependencies {
			assert.Equal(t, name[:2], dependency[:2], "%s waits for %s", name, dependency)
		}
	}
	assert.Contains(t, got.Get("a/cilium").Var("VALUES"), "192.168.1.49")
	assert.Contains(t, got.Get("b/cilium").Var("VALUES"), "192.168.2.9")
	assert.NotEqual(t, got.Get("a/server-token").Input("input"), got.Get("b/server-token").Input("input"))
}

func BenchmarkRegister(b *testing.B) {
	for _, count := range []int{50, 500} {
		b.Run(fmt.Sprint(count, "-workers"), func(b *testing.B) {
			for b.Loop() {
				up(b, nil, small.with("workers", workers(count)))
			}
		})
	}
}

func TestARefusedDestroyLeavesAllOfState(t *testing.T) {
	got, last := up(t, nil, small), at("platform-protection")
	assert.True(t, got.Get(last).Protect)
	for _, name := range got.Names() {
		assert.True(t, name == last || got.DependsOn(last, name), name)
	}
}

// longestChain is the number of resources on the longest path of dependencies.
func longestChain(got *mocks.Record) (longest int) {
	lengths := map[string]int{}
	var length func(name string) int
	length = func(name string) int {
		if lengths[name] == 0 && got.Has(name) {
			lengths[name] = 1
			for _, dependency := range got.Get(name).Dependencies {
				lengths[name] = max(lengths[name], 1+length(dependency))
			}
		}
		return lengths[name]
	}
	for _, name := range got.Names() {
		longest = max(longest, length(name))
	}
	return longest
}
