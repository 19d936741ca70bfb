package settings

// Check configures the cold-start proof.
type Check struct {
	Ignore []Ignore `key:"ignore" doc:"Findings that must not stop preview or up."`
}

// Ignore overrides findings of one rule.
type Ignore struct {
	Rule   string `key:"rule" required:"true" doc:"The finding's rule."`
	Tier   string `key:"tier" doc:"Only in this tier."`
	Object string `key:"object" doc:"Only for this object, as the finding names it."`
}

func (v *validator) check() {}
