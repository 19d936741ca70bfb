package check

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/overrides"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
	"coldstart/internal/secrets/needs"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

// Overrides reads the owner's Helm values. For mistakes in them, or in the owner's tiers, the error joins a settings.Problem for each.
func Overrides(projectDir string, s *settings.Settings) (overrides.Set, error) {
	set, problems, err := readSite(projectDir, s)
	if err != nil {
		return set, err
	}
	return set, problems.Err()
}

// PlainTree is StackTree without the overrides, and without the edges of the owner's tiers that lead nowhere.
func PlainTree(projectDir string, s *settings.Settings) (*tree.Tree, error) {
	return buildTiers(projectDir, s, overrides.Set{}, everyTier)
}

func readSite(projectDir string, s *settings.Settings) (overrides.Set, settings.Problems, error) {
	repo, _, err := open(projectDir)
	if err != nil || len(overrides.Files(repo)) == 0 {
		return overrides.Set{}, tiers.Problems(s), err
	}
	t, err := PlainTree(projectDir, s)
	if err != nil {
		return overrides.Set{}, nil, err
	}
	set, problems := overrides.Resolve(t, tiers.Vars(s))
	return set, append(tiers.Problems(s), problems...), nil
}

// foreignSecrets reports files in the owner's tiers that are not encrypted to the stack's key.
// It only warns, because ageKey may hold further identities.
func foreignSecrets(t *tree.Tree, s *settings.Settings) (findings Findings) {
	rulesFile := path.Join(needs.Folder(s.Stack, false), ".sops.yaml")
	rules, err := t.Repo.Unfiltered().ReadFile(rulesFile)
	if err != nil {
		return nil // The stack has no key yet.
	}
	isOurs := func(key build.Fields) bool { return strings.Contains(string(rules), key.Text("recipient")) }
	for _, tier := range t.Tiers {
		for _, o := range tier.Objects {
			if len(tier.Parents) == 0 && strings.HasPrefix(o.File, settings.SiteFolder+"/") && o.Encrypted() && !slices.ContainsFunc(o.Body.Items("sops", "age"), isOurs) {
				findings = append(findings, finding.Finding{
					Rule: finding.SecretOrder, Severity: finding.Warning, Tier: tier.Name(), Object: o.String(), File: o.File,
					Message: fmt.Sprintf("%s is not encrypted to the key in %s, so Flux cannot open it; run `sops -d %s | coldstart secrets add --stack %s`, and delete the file",
						o.ID, rulesFile, o.File, s.Stack),
				})
			}
		}
	}
	return findings
}
