package plan

import (
	"strings"

	"coldstart/internal/settings"
)

// source refuses to declare tiers and variables for manifests that Flux would not see, and to undo what a later stack file has done.
func (p *planner) source() {
	source, git := p.facts.Source, p.s.Git
	if source == nil {
		return
	}
	const anyway = "or set git.allowDrift to true"
	if source.Err != nil {
		p.refuse("git", "cannot read branch %s of %s: %v. Push the branch, and check git.knownHosts and the deploy key; %s", git.Branch, git.URL, source.Err, anyway)
	}
	if n := len(source.Differing); n > 0 {
		p.refuse("git.branch", "gitops/ here differs from %s, which Flux follows, in %d files (%q). Push or pull first, %s",
			git.Branch, n, strings.Join(source.Differing[:min(n, 5)], ", "), anyway)
	}
	if source.Stale {
		p.refuse("git.branch", "%s here is not the one on %s, and this folder lacks that branch's latest commit, so the update could undo later edits. "+
			"Pull first, in a git checkout; %s", settings.FileName(p.s.Stack), git.Branch, anyway)
	}
}
