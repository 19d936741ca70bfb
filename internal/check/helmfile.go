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

// Helmfiles are often Go templates, so they are searched and not parsed.
var helmfileChart = regexp.MustCompile(`(?m)^\s*(?:-\s+name|-?\s*chart):\s*["']?([\w./:@-]+)`)

// assumeHelmfiles takes the charts in the repository's helmfiles as installed
// before Flux, which is how many home labs get their CNI and first CRDs. It
// does so only while the user has not said what precedes Flux, and reports it.
func assumeHelmfiles(repo *source.Source, known *knowledge.Base) (assumptions Findings) {
	if known.Before.Complete || len(known.Before.Charts) > 0 {
		return nil
	}
	const deepest = 5
	repo.Walk(".", func(name string, isDir bool) bool {
		if isDir {
			return !strings.HasPrefix(path.Base(name), ".") && strings.Count(name, "/") < deepest
		}
		if !strings.Contains(name, "helmfile") || !source.IsYAML(strings.TrimSuffix(name, ".gotmpl")) {
			return false
		}
		data, _ := repo.ReadFile(name) // An unreadable helmfile supports no assumption.
		var charts []string
		for _, m := range helmfileChart.FindAllSubmatch(data, -1) {
			charts = append(charts, chartsNamed(known, path.Base(string(m[1])))...)
		}
		slices.Sort(charts)
		if charts = slices.Compact(charts); len(charts) > 0 {
			known.Before.Charts = append(known.Before.Charts, charts...)
			assumptions = append(assumptions, finding.Finding{
				Rule: finding.CRDOrder, Severity: finding.Unknown, File: name,
				Message: fmt.Sprintf("the CRDs of %s were assumed to precede Flux, because this helmfile lists them; to confirm or correct that, set before.charts in %s",
					strings.Join(charts, ", "), knowledge.FileName),
			})
		}
		return false
	})
	return assumptions
}

// chartsNamed returns the known chart with CRDs that a release of this name installs, if any.
func chartsNamed(known *knowledge.Base, name string) []string {
	for _, chart := range known.Charts {
		if len(chart.Provides) > 0 && chart.From == "" && slices.Contains(chart.Names, name) {
			return []string{name}
		}
	}
	return nil
}
