package settings

import (
	"fmt"
	"slices"
	"strings"

	"coldstart/internal/finding"
)

// Check configures the cold-start proof.
type Check struct {
	Ignore []Ignore `key:"ignore" doc:"Findings that must not stop preview or up."`
}

// Ignore overrides findings of one rule.
type Ignore struct {
	Rule   string `key:"rule" required:"true" doc:"The finding's rule. The rule settings needs an object, and silences only warnings."`
	Tier   string `key:"tier" doc:"Only in this tier."`
	Object string `key:"object" doc:"Only for this object, as the finding names it."`
}

func (v *validator) check() {
	var rules []string
	for _, rule := range finding.Rules() {
		// The program cannot run on settings that it could not read.
		if rule != finding.Settings {
			rules = append(rules, string(rule))
		}
	}
	for i, entry := range v.s.Check.Ignore {
		if entry.Rule == string(finding.Settings) && entry.Object != "" {
			*v.Problems = slices.DeleteFunc(*v.Problems, func(p Problem) bool { return p.Warning && p.Key == entry.Object })
		} else if !slices.Contains(rules, entry.Rule) {
			v.errorf(fmt.Sprintf("check.ignore[%d].rule", i), "%s is not a rule that can be overridden; use one of %s", quote(entry.Rule), strings.Join(rules, ", "))
		}
	}
}
