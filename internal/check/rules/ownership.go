package rules

import (
	"reflect"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// checkOwnership reports objects that two tiers apply. Each takes the object
// over at every reconciliation, and either may delete it.
func (p *proof) checkOwnership() {
	owners := map[build.ID]tree.Placed{}
	p.each(func(o tree.Placed) {
		// An entry that no Kustomization describes may be applied once, by hand.
		if o.Tier.Implied || skipped(o.Object) || o.Marked("ssa", "ifnotpresent") || build.Unresolved(o.String()) {
			return
		}
		first, taken := owners[o.ID]
		if !taken {
			owners[o.ID] = o
			return
		}
		if first.Tier == o.Tier {
			return
		}
		severity, harm, cause := finding.Error, "they overwrite each other", first.Tier.Name()+" "+o.Tier.Name()
		if first.File == o.File {
			cause = first.Tier.Name()
		}
		if same(first.Object, o.Object) {
			harm = "either may prune it"
			// Copies of what holds no state and only needs to exist are a common, working habit.
			if o.Type() == "Namespace" || o.Group == "source.toolkit.fluxcd.io" {
				severity, cause = p.tolerated(), "copies"
			}
		}
		p.report(finding.SharedOwnership, severity, o, "%s is also applied by tier %q, from %s, so %s; keep it in one tier",
			describe(o), first.Tier.Name(), first.File, harm).Cause = cause
	})
}

func same(a, b *build.Object) bool {
	for _, field := range []string{"spec", "data", "stringData", "rules", "subjects", "roleRef"} {
		if !reflect.DeepEqual(a.Body[field], b.Body[field]) {
			return false
		}
	}
	return true
}
