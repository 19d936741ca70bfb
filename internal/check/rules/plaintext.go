package rules

import (
	"fmt"
	"slices"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

const plaintextMessage = "%s has unencrypted values (%s); encrypt it with SOPS, and change any value that was committed"

func (p *proof) checkPlaintext() {
	reported := map[string]bool{}
	p.each(func(o tree.Placed) {
		if keys := plaintextKeys(o.Object); len(keys) > 0 {
			reported[o.File] = true
			p.report(finding.PlaintextSecret, finding.Error, o, plaintextMessage, describe(o), finding.Some(keys))
		}
	})
	// A Secret is in git whether or not a tier of this stack applies it.
	for _, o := range build.Loose(p.Repo.Unfiltered(), "gitops", "kind: Secret") {
		if keys := plaintextKeys(o); len(keys) > 0 && !reported[o.File] {
			p.findings = append(p.findings, finding.Finding{
				Rule: finding.PlaintextSecret, Severity: finding.Error, Object: o.String(), File: o.File,
				Message: fmt.Sprintf(plaintextMessage, o.ID, finding.Some(keys)),
			})
		}
	}
}

func plaintextKeys(o *build.Object) (keys []string) {
	if o.Type() != "Secret" {
		return nil
	}
	data := o.Data()
	// A generator that reads an encrypted env file copies its SOPS metadata too.
	if build.IsCiphertext(data["sops_mac"]) {
		return nil
	}
	for key, value := range data {
		if value != "" && !build.IsCiphertext(value) && !encryptedFile(value) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// encryptedFile reports whether text is a whole file that SOPS encrypted, as a generator embeds it.
func encryptedFile(text string) bool {
	file, err := build.ParseFields([]byte(text))
	return err == nil && build.IsCiphertext(file.Text("sops", "mac"))
}
