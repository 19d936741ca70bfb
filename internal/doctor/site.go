package doctor

import (
	"slices"

	"coldstart/components/fluxspec"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

// overrides reports Helm values of the owner's that pulumi up has not yet given to their tier.
func (e *evaluation) overrides() {
	if e.OverridesErr != nil {
		e.warn(SiteValues, settings.SiteFolder, "the next update would be refused: "+plan.Excerpt(e.OverridesErr.Error()), "run `coldstart check --stack "+e.s.Stack+"`")
		return
	}
	declared := tiers.Graph(e.s)
	for _, k := range e.Cluster.Tiers {
		name := k.Name
		live := slices.DeleteFunc(slices.Clone(k.Spec.Patches), func(p fluxspec.Patch) bool { return p.Target.Kind != "HelmRelease" })
		if slices.ContainsFunc(declared, func(t *tiers.Tier) bool { return t.Name == name }) && !slices.Equal(live, e.Overrides[name]) {
			e.warn(SiteValues, name, "tier "+name+" runs with other Helm values than "+settings.ValuesFolder+" holds", "run `pulumi up`")
		}
	}
}
