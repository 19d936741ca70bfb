package check

import (
	"flag"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/fixture"
	"coldstart/internal/check/rules"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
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
	return findings.Folded()
}

// checkAsStack holds a small tree to the rules of our stacks.
func checkAsStack(t *testing.T, files fixture.Files) Findings {
	t.Helper()
	repo, known, err := open(write(t, files))
	require.NoError(t, err)
	known.Before.Complete = true
	site := rules.Site{
		Cilium: rules.Bootstrap{Tier: "cilium", Name: "cilium", Namespace: "kube-system", Version: "1.20.1", APIHost: "192.0.2.9"},
		Subnet: netip.MustParsePrefix("192.0.2.0/24"), Services: netip.MustParsePrefix("10.43.0.0/16"), Nodes: 3,
		Taken: []rules.Address{{Key: "network.vip", Addr: netip.MustParseAddr("192.0.2.9")}, {Key: "network.dns", Addr: netip.MustParseAddr("10.0.0.53"), MayBeService: true}},
	}
	tiers, err := withInventory(repo, known, fixture.Entry, func() *tree.Tree { return tree.LoadEntry(repo, known, fixture.Entry) })
	require.NoError(t, err)
	return locate(repo, rules.Stack(tiers, site)).Sorted().Folded()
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
	// These have theirs in package fit.
	covered += "[capacity] [taints] [unworkable-setting]"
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
