package check

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/check/finding"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/source"
)

// installers recognise the files with which repositories install things outside
// Flux, and the text in them that names a chart or a URL. Most are templates, so they
// are searched and not parsed.
var installers = []struct{ file, names *regexp.Regexp }{
	{regexp.MustCompile(`helmfile.*\.ya?ml(\.gotmpl)?$`), regexp.MustCompile(`(?m)^\s*(?:-\s+name|-?\s*chart):(.*)`)},
	{regexp.MustCompile(`(ansible|playbooks?|tasks)/.*\.ya?ml$`), regexp.MustCompile(`(?m)^\s*chart_ref:(.*)`)},
	{regexp.MustCompile(`\.tf$`), regexp.MustCompile(`(?m)^\s*chart\s*=(.*)`)},
	{regexp.MustCompile(`(talos|talconfig).*\.ya?ml(\.j2)?$`), regexp.MustCompile(`extraManifests:(.*(?:\n\s*[-#].*)*)`)},
	{script, regexp.MustCompile(`(?m)^[^#\n]*\bhelm (?:install|upgrade)((?:\\\n|.)*)`)},
	{script, regexp.MustCompile(`(?m)^[^#\n]*\bkubectl (?:apply|create)(?:\\\n|.)*?(https://\S+)`)},
}

var script = regexp.MustCompile(`(?i)(\.sh|\.just|justfile|makefile|taskfile\.ya?ml)$`)

// assumeBootstrap takes what the repository installs outside Flux as
// installed before it, which is how most home labs get their CNI and first CRDs.
// It does so only while the user has not said what precedes Flux, and reports it.
func assumeBootstrap(repo *source.Source, known *knowledge.Base) (assumptions Findings) {
	if known.Before.Complete || len(known.Before.Charts) > 0 {
		return nil
	}
	repo.Walk(".", func(name string, isDir bool) bool {
		if isDir {
			base := path.Base(name)
			return base == ".taskfiles" || !strings.HasPrefix(base, ".") && base != "node_modules"
		}
		if names, kinds := installedBy(repo, name, known); len(names) > 0 {
			known.Before.Charts, known.Before.Kinds = append(known.Before.Charts, names...), append(known.Before.Kinds, kinds...)
			assumptions = append(assumptions, finding.Finding{
				Rule: finding.CRDOrder, Severity: finding.Unknown, File: name,
				Message: fmt.Sprintf("the CRDs of %s were assumed to precede Flux, because this file installs them; to confirm or correct that, set before.charts in %s",
					strings.Join(names, ", "), knowledge.FileName),
			})
		}
		return false
	})
	return assumptions
}

// installedBy lists the known charts and URLs with CRDs that a file installs, and their kinds.
func installedBy(repo *source.Source, file string, known *knowledge.Base) (names []string, kinds knowledge.Kinds) {
	for _, installer := range installers {
		if !installer.file.MatchString(file) {
			continue
		}
		data, _ := repo.ReadFile(file) // An unreadable file supports no assumption.
		for _, m := range installer.names.FindAllSubmatch(data, -1) {
			for word := range strings.FieldsSeq(string(m[1])) {
				word = strings.Trim(word, `"'`)
				var brought knowledge.Kinds
				name := path.Base(word)
				if known.Chart(name, word) != nil {
					brought = known.KindsOfChart(name)
				}
				if remote := known.Remote(word); remote != nil && len(brought) == 0 {
					name, brought = remote.URL, remote.Kinds
				}
				if len(brought) > 0 {
					names, kinds = append(names, name), append(kinds, brought...)
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), kinds
}
