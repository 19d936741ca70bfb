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

// installers recognise the files with which repositories install charts outside
// Flux, and the text in them that names a chart. Most are templates, so they
// are searched and not parsed.
var installers = []struct{ file, chart *regexp.Regexp }{
	{regexp.MustCompile(`helmfile.*\.ya?ml(\.gotmpl)?$`), regexp.MustCompile(`(?m)^\s*(?:-\s+name|-?\s*chart):(.*)`)},
	{regexp.MustCompile(`(ansible|playbooks?|tasks)/.*\.ya?ml$`), regexp.MustCompile(`(?m)^\s*chart_ref:(.*)`)},
	{regexp.MustCompile(`\.tf$`), regexp.MustCompile(`(?m)^\s*chart\s*=(.*)`)},
	{regexp.MustCompile(`(?i)(\.sh|\.just|justfile|makefile|taskfile\.ya?ml)$`), regexp.MustCompile(`(?m)^[^#\n]*\bhelm (?:install|upgrade)((?:\\\n|.)*)`)},
}

// assumeBootstrap takes the charts that the repository installs outside Flux as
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
		if charts := chartsInstalledBy(repo, name, known); len(charts) > 0 {
			known.Before.Charts = append(known.Before.Charts, charts...)
			assumptions = append(assumptions, finding.Finding{
				Rule: finding.CRDOrder, Severity: finding.Unknown, File: name,
				Message: fmt.Sprintf("the CRDs of %s were assumed to precede Flux, because this file installs them; to confirm or correct that, set before.charts in %s",
					strings.Join(charts, ", "), knowledge.FileName),
			})
		}
		return false
	})
	return assumptions
}

// chartsInstalledBy lists the known charts with CRDs that a file names.
func chartsInstalledBy(repo *source.Source, file string, known *knowledge.Base) (charts []string) {
	for _, installer := range installers {
		if !installer.file.MatchString(file) {
			continue
		}
		data, _ := repo.ReadFile(file) // An unreadable file supports no assumption.
		for _, m := range installer.chart.FindAllSubmatch(data, -1) {
			for word := range strings.FieldsSeq(string(m[1])) {
				name := path.Base(strings.Trim(word, `"'`))
				if chart := known.Chart(name, ""); chart != nil && len(chart.Provides) > 0 {
					charts = append(charts, name)
				}
			}
		}
	}
	slices.Sort(charts)
	return slices.Compact(charts)
}
