// Package render prints the manifests that Flux would apply.
package render

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// Select returns the named tier, or every tier when name is empty.
func Select(t *tree.Tree, name string) ([]*tree.Tier, error) {
	if name == "" {
		return t.Tiers, nil
	}
	names := make([]string, len(t.Tiers))
	for i, tier := range t.Tiers {
		names[i] = tier.Name()
	}
	if i := slices.Index(names, name); i >= 0 {
		return t.Tiers[i : i+1], nil
	}
	return nil, fmt.Errorf("there is no tier %q; the tiers are %s", name, strings.Join(names, ", "))
}

// Write prints the tiers as one YAML stream, with Secrets' values hidden. It
// prints every tier that builds, and returns an error for those that do not.
func Write(w io.Writer, tiers []*tree.Tier) error {
	var failures []error
	for _, tier := range tiers {
		if problem := Problem(tier); problem != "" {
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
			b.WriteString(YAML(o, func(_, _ string) string { return Hidden }))
		}
		if _, err := io.WriteString(w, b.String()); err != nil {
			return err
		}
	}
	return errors.Join(failures...)
}

// Hidden stands for a secret value.
const Hidden = "(hidden)"

// YAML is an object's manifest, with what placeholder returns in place of each secret value.
func YAML(o *build.Object, placeholder func(field, key string) string) string {
	text, _ := yaml.Marshal(o.Concealed(placeholder)) // Fields holds only what JSON can.
	return string(text)
}

// Problem says why Flux would apply nothing of a tier, or returns "".
func Problem(tier *tree.Tier) string {
	if tier.Failure != nil {
		return strings.TrimPrefix(tier.Failure.File+": "+tier.Failure.Reason, ": ")
	}
	for _, fault := range tier.Faults {
		switch {
		case len(tier.Opaque) > 0:
		case len(fault.Undefined) > 0:
			return fmt.Sprintf("%s: nothing defines %s", fault.Object.File, build.Token(fault.Undefined[0]))
		default:
			return fmt.Sprintf("%s: %s", fault.Object.File, fault.Err)
		}
	}
	return ""
}
