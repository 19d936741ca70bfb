package check

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/build"
	"coldstart/internal/check/finding"
	"coldstart/internal/check/fixture"
	"coldstart/internal/check/rules"
	"coldstart/internal/check/tree"
)

var update = flag.Bool("update", false, "rewrite the findings of each fixture")

func write(t *testing.T, files fixture.Files) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, files.Write(dir))
	return dir
}

func checkFlux(t *testing.T, files fixture.Files) Findings {
	t.Helper()
	findings, err := Flux(write(t, files), fixture.Entry)
	require.NoError(t, err)
	return findings
}

// checkAsStack holds a small tree to the rules of our stacks.
func checkAsStack(t *testing.T, files fixture.Files) Findings {
	t.Helper()
	repo, known, err := open(write(t, files))
	require.NoError(t, err)
	known.Before.Complete = true
	cilium := rules.Bootstrap{
		Tier: "cilium", Name: "cilium", Namespace: "kube-system", Version: "1.20.1",
		APIHost: "192.0.2.9", Values: build.Fields{"k8sServiceHost": "192.0.2.9"},
	}
	return locate(repo, rules.Stack(tree.LoadEntry(repo, known, fixture.Entry), cilium)).Sorted()
}

func lines(findings Findings) (text string) {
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
	for _, c := range cases {
		covered += c.Findings
	}
	docs, err := os.ReadFile("../../docs/checker.md")
	require.NoError(t, err)
	for _, rule := range finding.Rules() {
		require.Contains(t, covered, "["+rule+"]")
		require.Contains(t, string(docs), "| `"+rule+"` |")
	}
}
