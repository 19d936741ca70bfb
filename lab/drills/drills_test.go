package drills

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/lab/harness"
)

func TestEveryDrillIsComplete(t *testing.T) {
	all, err := Select(nil)
	require.NoError(t, err)
	known, used := (&script{}).commands(), map[string]bool{}
	builtIn := []string{"cp", "env", "exists", "grep", "mkdir", "rm"}
	for _, d := range all {
		assert.Regexp(t, `^[a-z0-9-]+$`, d.Name)
		assert.NotEmpty(t, d.Claim, d.Name)
		for line := range strings.Lines(string(txtar.Parse(d.text).Comment)) {
			if words := strings.Fields(strings.TrimPrefix(line, "! ")); len(words) > 0 && words[0] != "#" {
				assert.True(t, known[words[0]] != nil || slices.Contains(builtIn, words[0]), "%s: %s", d.Name, line)
			}
		}
		used[d.Lab] = true
	}
	for name := range setups {
		assert.True(t, used[name], "no drill uses the lab %s", name)
	}
	_, err = Select([]string{"bastoin"})
	require.ErrorContains(t, err, "bastion")
}

func TestAScriptWithoutItsHeadIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"lab dev\n":               "must start with its claim",
		"# A claim.\nlab none\n":  "the labs are apps, ",
		"# A claim.\nlab dev 1\n": `not "1"`,
	} {
		_, err := parse("mine.txtar", []byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestTheDrillInTheGuideIsAWholeOne(t *testing.T) {
	guide, err := os.ReadFile("../../CONTRIBUTING.md")
	require.NoError(t, err)
	shown, err := scripts.ReadFile("scripts/founder-partitioned.txtar")
	require.NoError(t, err)
	assert.Contains(t, string(guide), "```\n"+string(shown)+"```")
}

func TestALabHasOneFirstDrillAndEndsAtOneThatRuinsIt(t *testing.T) {
	var labs []string
	for _, lab := range plan([]Drill{
		{Name: "a", Lab: "dev", First: true, Last: true}, {Name: "b", Lab: "debian"}, {Name: "c", Lab: "dev", Last: true},
		{Name: "d", Lab: "dev"}, {Name: "e", Lab: "dev", Last: true}, {Name: "f", Lab: "dev", First: true},
	}) {
		names := ""
		for _, d := range lab {
			names += d.Name
		}
		labs = append(labs, names)
		assert.Equal(t, [][]Drill{lab}, plan(lab), "the sandbox plans again")
	}
	assert.ElementsMatch(t, []string{"a", "b", "fdc", "e"}, labs)
	assert.Equal(t, "b", labs[0], "the longest starts first")
}

// saying gives scripts a command that prints its arguments, and fails if the first is "no".
func saying(t *testing.T) *script {
	commands["say"] = func(_ *script, args []string) (string, error) {
		if args[0] == "no" {
			return "", errors.New(strings.Join(args, " "))
		}
		return strings.Join(args, "\n"), nil
	}
	t.Cleanup(func() { delete(commands, "say") })
	return &script{ctx: t.Context(), noted: map[string]note{}}
}

func TestALineHoldsOnlyIfAllThatItExpectsDoes(t *testing.T) {
	s := saying(t)
	for line, holds := range map[string]bool{
		"say a": true, "say no": false, "! say a": false, "! say no": true, "? say no": true, "? say no => way": false,
		"say ab => a b !c": true, "say ab => a c": false, "say ab => !b": false, "! say no way => way": true,
		"say ab == ab": true, "say ab == a": false, "! sya no": false, "! await say no": false,
	} {
		assert.Equal(t, holds, s.do(strings.Fields(line)...) == nil, line)
	}
}

func TestANoteIsComparedLineByLine(t *testing.T) {
	s := saying(t)
	for now, holds := range map[string][]string{"b a": {"same", "kept"}, "a b c": {"kept"}, "a c": nil, "c": {"changed"}} {
		s.noted["NOTE"] = note{append([]string{"say"}, strings.Fields(now)...), "a\nb"}
		for _, wrapper := range []string{"same", "kept", "changed"} {
			assert.Equal(t, slices.Contains(holds, wrapper), s.do(wrapper, "NOTE") == nil, "%s of %s", wrapper, now)
		}
	}
}

func TestADisturbedNodeMustBeInThePlanWithAReason(t *testing.T) {
	for line, want := range map[string]bool{
		"restart 1 server (s1): memory 16 → 32 GB":                     true,
		"restart 3 servers, one at a time (s0, s1, s2): cores 2 → 4":   true,
		"restart 3 servers, one at a time (s0, s10, xs1): cores 2 → 4": false,
		"restart 1 server (s1)":                                        false,
		"grow or add disks on 1 server (s1): this needs no restart":    false,
	} {
		plan := planPattern.FindString("Diagnostics:\n    Plan for stack prod:\n      - " + line + "\n      - no VM is replaced\n    A step")
		assert.Equal(t, want, announces(plan, "s1"), line)
	}
}

// The programs that these commands call are functions here, which print what a cluster would.
func TestAnUpgradeThatMissesSomethingFails(t *testing.T) {
	const upgraded = `type=x free=1 dns=2 stored=first
		pulumi() { echo "{\"deployment\": {\"resources\": [{\"type\": \"$type\"}]}}"; }
		kubectl() { echo "{\"items\": [{\"status\": {\"capacity\": {\"memory\": 2}, \"allocatable\": {\"memory\": $free}}}]}"; }
		field() { case $2 in secrets) echo "$stored" ;; deployment/*) echo "$dns" ;; *) echo 1 ;; esac; }
	`
	run := func(spoil string) error {
		return onHost(t.Context(), t.TempDir(), "sh", upgraded+spoil+"\nis-upgraded\ncilium-release '1 first'")
	}
	require.NoError(t, run(""))
	for _, spoil := range []string{"type=kubernetes:helm.sh/v3:Release", "free=2", "dns=1", "stored=second"} {
		assert.Error(t, run(spoil), spoil)
	}
}

func TestACheckoutWithoutTheReleaseIsNamed(t *testing.T) {
	_, err := setups["first-release"].Prepare(t.Context(), nil, &harness.Options{Project: t.TempDir()})
	assert.ErrorContains(t, err, "lacks commit 8b01bb9")
}
