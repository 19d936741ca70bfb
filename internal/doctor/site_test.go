package doctor

import (
	"errors"
	"testing"

	"coldstart/components/fluxspec"
	"coldstart/internal/settings"
)

func TestTheOwnersSite(t *testing.T) {
	patches := []fluxspec.Patch{{Patch: "[]", Target: fluxspec.Selector{Kind: "HelmRelease", Name: "longhorn"}}}
	pending := one("warning site-values storage")
	examine(t, healthy, []scenario{
		{"values that up has not applied", func(f *Facts) { f.Overrides = map[string][]fluxspec.Patch{"storage": patches} }, pending, []string{"pulumi up"}},
		{"values that were deleted", func(f *Facts) { tier(f, "storage").Spec.Patches = patches }, pending, nil},
		{"values that are live", func(f *Facts) {
			f.Overrides, tier(f, "storage").Spec.Patches = map[string][]fluxspec.Patch{"storage": patches}, patches
		}, nil, nil},
		{"values that cannot be read", func(f *Facts) { f.OverridesErr = errors.New("no such release") }, one("warning site-values gitops/site"), []string{"no such release"}},
		{"a tier that the cluster lacks", func(f *Facts) { f.Settings.Tiers = []settings.Tier{{Name: "mine"}} }, one("warning stuck-tier mine"), nil},
	})
}
