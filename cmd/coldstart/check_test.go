package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/fixture"
)

func TestTheCheckingCommands(t *testing.T) {
	broken := t.TempDir()
	require.NoError(t, fixture.Files{"cluster/a.yaml": "[", ".git/HEAD": ""}.Write(broken))
	const project = "../.."
	for _, c := range []struct {
		dir, args string
		code      int
		want      string
	}{
		{project, "check --stack dev", 0, "✓ no findings"},
		{project, "check --stack dev --json", 0, `"findings": []`},
		{broken, "check --flux cluster/ --json", 1, `"rule": "build-failed"`},
		{broken, "check --flux " + broken + "/cluster --format github", 1, "::error title=build-failed,file=cluster/a.yaml::"},
		{project, "check", 2, "[stack flux]"},
		{project, "check --stack dev --flux gitops", 2, "[stack flux]"},
		{project, "check --stack qa", 2, "the stacks here are dev, prod"},
		{project, "check --stack dev --format xml", 2, "use one of text, json, github"},
		{broken, "check --flux ..", 2, "is not a folder in"},
		{project, "render --stack dev --tier gateway", 0, "value: 192.168.1.53"},
		{project, "render --stack dev --tier gate", 2, "the tiers are cilium, "},
		{broken, "render --flux cluster", 1, "does not build: cluster/a.yaml"},
		{project, "graph --stack prod", 0, "Longest chain of tiers: cilium → storage → platform → platform-config → "},
		{project, "graph --stack prod --format mermaid", 0, "  n12[\"Flux\"]\n  n13([\"cilium\"])\n"},
		{project, "diff --stack prod", 2, `"base" not set`},
	} {
		var out strings.Builder
		root := newRoot()
		root.SetArgs(append([]string{"--dir", c.dir}, strings.Fields(c.args)...))
		root.SetOut(&out)
		root.SetErr(&out)
		require.Equal(t, c.code, execute(t.Context(), root), "%s: %s", c.args, &out)
		require.Contains(t, out.String(), c.want, c.args)
	}
}
