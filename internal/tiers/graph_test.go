package tiers_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

func edges(s *settings.Settings) map[string][]string {
	all := map[string][]string{}
	for _, tier := range tiers.Graph(s) {
		all[tier.Name] = nil
		for _, ref := range tier.Spec("").DependsOn {
			all[tier.Name] = append(all[tier.Name], ref.Name)
		}
	}
	return all
}

func TestEveryEdgeOfTheFullGraph(t *testing.T) {
	assert.Equal(t, map[string][]string{
		"cilium":               nil,
		"foundation":           nil,
		"secrets":              {"foundation"},
		"storage":              {"cilium", "foundation"},
		"platform":             {"cilium", "storage", "secrets"},
		"platform-config":      {"platform"},
		"platform-config-cdi":  {"platform-config"},
		"gateway":              {"platform-config"},
		"keycloak":             {"platform"},
		"keycloak-console":     {"keycloak"},
		"oauth2-proxy":         {"keycloak"},
		"headlamp":             {"oauth2-proxy"},
		"velero":               {"platform"},
		"external-dns":         {"platform"},
		"external-dns-records": {"external-dns"},
		"image-automation":     {"platform-config"},
		"apps-namespaces":      {"foundation"},
		"apps-secrets":         {"apps-namespaces"},
		"apps-login":           {"keycloak", "apps-secrets"},
		"apps-wave-0":          {"platform-config", "apps-secrets"},
		"apps-wave-1":          {"platform-config", "apps-wave-0"},
		"apps-wave-2":          {"platform-config", "apps-wave-1"},
		"apps-vms":             {"platform-config", "platform-config-cdi", "apps-secrets"},
	}, edges(combination(t, allOn)))
}

func TestTheGraphDoesNotDependOnTheStacksName(t *testing.T) {
	dev, prod := combination(t, allOn), combination(t, allOn)
	prod.Stack = "prod"
	assert.Equal(t, edges(dev), edges(prod))
}

func TestTheGraphIsWholeForEveryCombinationOfOptions(t *testing.T) {
	outside := []string{"gateway", "velero", "image-automation", "external-dns", "external-dns-records"}
	for bits := range combinations {
		s := combination(t, bits)
		depth := map[*tiers.Tier]int{}
		for _, tier := range tiers.Graph(s) {
			depth[tier] = 1
			for _, d := range tier.DependsOn {
				require.Contains(t, depth, d, "%b: %s needs %s, which is off or comes later", bits, tier.Name, d.Name)
				require.True(t, d.Wait, "%s relies on %s, which does not wait", tier.Name, d.Name)
				require.False(t, slices.Contains(outside, d.Name) && !slices.Contains(outside, tier.Name), "%s waits on the outside world through %s", tier.Name, d.Name)
				depth[tier] = max(depth[tier], depth[d]+1)
			}
			require.LessOrEqual(t, depth[tier], 4+s.Apps.Waves, "%s lengthens the longest chain", tier.Name)
			for _, component := range append([]string{"."}, tier.Components...) {
				require.FileExists(t, filepath.Join(projectDir, tier.Path, component, "kustomization.yaml"))
			}
		}
	}
}

func TestHowTiersWaitAndPrune(t *testing.T) {
	var kept, unwaited []string
	for _, tier := range tiers.Graph(combination(t, allOn)) {
		if spec := tier.Spec(""); !spec.Prune && spec.DeletionPolicy == "Orphan" {
			kept = append(kept, tier.Name)
		}
		if !tier.Wait {
			unwaited = append(unwaited, tier.Name)
		}
		if tier.Name == "platform-config-cdi" {
			assert.Equal(t, []time.Duration{10 * time.Minute, 2 * time.Minute, 2 * time.Minute}, []time.Duration{tier.Interval, tier.Retry, tier.Timeout})
		}
	}
	assert.Equal(t, []string{"cilium", "foundation", "storage", "apps-namespaces"}, kept)
	assert.Equal(t, []string{"keycloak-console", "image-automation", "apps-vms"}, unwaited)
}
