package render

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"coldstart/internal/finding"
)

// Write prints the tiers as one YAML stream, with Secrets' values hidden. It
// prints every tier that builds, and returns an error for those that do not.
func Write(w io.Writer, tiers ...*Tier) error {
	var failures []error
	for _, tier := range tiers {
		if problem := tier.Problem(); problem != "" {
			failures = append(failures, errors.New(finding.OneLine(fmt.Sprintf("tier %q does not build: %s", tier.Name(), problem))))
			continue
		}
		var b strings.Builder
		comment := func(format string, args ...any) {
			b.WriteString("# " + finding.OneLine(fmt.Sprintf(format, args...)) + "\n")
		}
		if tier.Unread != "" {
			comment("tier %s is not shown, because %s", tier.Name(), tier.Unread)
		}
		for _, remote := range tier.Remotes {
			comment("tier %s also includes %s, which is not shown", tier.Name(), remote.URL)
		}
		for _, o := range tier.Objects {
			b.WriteString("---\n")
			comment("tier %s, from %s", tier.Name(), o.File)
			b.WriteString(o.YAML(nil))
		}
		if _, err := io.WriteString(w, b.String()); err != nil {
			return err
		}
	}
	return errors.Join(failures...)
}

// Problem says why Flux would apply nothing of a tier, or returns "".
func (t *Tier) Problem() string {
	if t.Failure != nil {
		return strings.TrimPrefix(t.Failure.File+": "+t.Failure.Reason, ": ")
	}
	for _, fault := range t.Faults {
		switch {
		case len(t.Opaque) > 0:
		case len(fault.Undefined) > 0:
			return fmt.Sprintf("%s: nothing defines %s", fault.Object.File, Token(fault.Undefined[0]))
		default:
			return fmt.Sprintf("%s: %s", fault.Object.File, fault.Err)
		}
	}
	return ""
}
