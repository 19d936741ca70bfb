package settings

import "slices"

// IsExample reports whether the stack names a placeholder for Proxmox, as the shipped ones do. It cannot be deployed.
func (s *Settings) IsExample() bool { return placeholderPattern.MatchString(s.Proxmox.Endpoint) }

// WithoutExamples returns the stacks that can be deployed, or all of them if none can.
func WithoutExamples(stacks []*Settings) []*Settings {
	if own := slices.DeleteFunc(slices.Clone(stacks), (*Settings).IsExample); len(own) > 0 {
		return own
	}
	return stacks
}
