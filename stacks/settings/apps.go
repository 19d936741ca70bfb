package settings

// Apps configures the service catalog.
type Apps struct {
	Waves int `key:"waves" default:"3" doc:"How many app tiers exist, which is the deepest chain of dependencies allowed."`
}

func (v *validator) apps() {}
