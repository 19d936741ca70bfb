package check

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/fixture"
	"coldstart/internal/finding"
	"coldstart/internal/render"
	"coldstart/internal/settings"
)

var update = flag.Bool("update", false, "rewrite the findings of each fixture")

func write(t *testing.T, files fixture.Files) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, files.Write(dir))
	return dir
}

func checkFlux(t *testing.T, files fixture.Files) finding.List {
	t.Helper()
	findings, err := Flux(write(t, files), fixture.Entry)
	require.NoError(t, err)
	return findings.Folded()
}

// checkAsStack holds a small tree to the rules of our stacks.
func checkAsStack(t *testing.T, files fixture.Files) finding.List {
	t.Helper()
	tree, err := render.Entry(write(t, files), fixture.Entry)
	require.NoError(t, err)
	tree.Known.Before.Complete = true
	s, problems := settings.Parse("prod", []byte(strings.NewReplacer(
		"versions: {}", "versions: {cilium: 1.20.1}", "gateway: 192.0.2.1,", "gateway: 192.0.2.254, dns: [10.0.0.53],", "address: 192.0.2.1", "address: 192.0.2.10",
	).Replace(stackFile)))
	require.NoError(t, problems.Err())
	p := prove(tree, s)
	p.guardStack(render.Overrides{})
	return p.result().Folded()
}

func lines(findings finding.List) (text string) {
	for _, f := range findings {
		text += f.String() + "\n"
	}
	return text
}

func TestBrokenTreesAreReportedAndTheirRepairedTwinsAreClean(t *testing.T) {
	cases, err := fixture.All()
	require.NoError(t, err)
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			run := checkFlux
			if strings.HasPrefix(c.Name, "stack/") {
				run = checkAsStack
			}
			require.Empty(t, lines(run(t, c.Repaired)))
			findings := run(t, c.Broken)
			require.NotEmpty(t, findings)
			if *update {
				file := "fixture/" + c.Name + ".txtar"
				old, err := os.ReadFile(file)
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(file, []byte(strings.TrimSuffix(string(old), c.Findings)+lines(findings)), 0o644))
				return
			}
			require.Equal(t, c.Findings, lines(findings))
			for _, f := range findings {
				require.NotEmpty(t, f.Object)
				require.NotEmpty(t, f.File)
			}
		})
	}
}

func TestEveryRuleHasAFixtureAndAPlaceInTheDocs(t *testing.T) {
	cases, err := fixture.All()
	require.NoError(t, err)
	// These need a whole project, and have their twins in stack_test.go.
	covered := "[settings] [stack-collision] [app-definition] [stale-apps]"
	// These have theirs in package fit.
	covered += "[capacity] [taints] [unworkable-setting]"
	for _, c := range cases {
		covered += c.Findings
	}
	docs, err := os.ReadFile("../../docs/checker.md")
	require.NoError(t, err)
	for _, rule := range finding.Rules {
		require.Contains(t, covered, "["+rule+"]")
		require.Contains(t, string(docs), "| `"+rule+"` |")
	}
}
