package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"coldstart/internal/charts"
	"coldstart/internal/diff"
	"coldstart/internal/render"
	"coldstart/internal/settings"
)

func init() {
	register(newRender)
	register(newGraph)
	register(newDiff)
}

func newRender() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render (--stack NAME | --flux ENTRY_DIR)",
		Short: "Print the manifests that Flux would apply",
		Long: `Build the tiers, substitute their variables, and print the result as one YAML stream.
The values of Secrets are hidden, and remote bases are named but not fetched.`,
		Example: "  coldstart render --stack prod\n  coldstart render --stack dev --tier platform-config",
		Args:    cobra.NoArgs,
	}
	stack, entry := stackOrFluxFlags(cmd)
	name := cmd.Flags().String("tier", "", "only this tier")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		t, _, err := loadTree(*stack, *entry)
		if err != nil {
			return err
		}
		if *name == "" {
			return render.Write(cmd.OutOrStdout(), t.Tiers...)
		}
		var names []string
		for _, tier := range t.Tiers {
			if names = append(names, tier.Name()); tier.Name() == *name {
				return render.Write(cmd.OutOrStdout(), tier)
			}
		}
		return usageError{fmt.Errorf("there is no tier %q; the tiers are %s", *name, strings.Join(names, ", "))}
	}
	return cmd
}

// loadTree builds the tiers that --stack or --flux names. The settings are nil for the latter.
func loadTree(stack, entry string) (*render.Tree, *settings.Settings, error) {
	if entry != "" {
		entry, err := entryFolder(entry)
		if err != nil {
			return nil, nil, err
		}
		t, err := render.Entry(projectDir, entry)
		return t, nil, err
	}
	if err := requireStack(stack); err != nil {
		return nil, nil, err
	}
	s, err := loadStack(stack)
	if err != nil {
		return nil, nil, err
	}
	t, err := render.Stack(projectDir, s)
	return t, s, err
}

func newGraph() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph (--stack NAME | --flux ENTRY_DIR)",
		Short: "Draw the order in which a cluster comes up, from VMs to apps",
		Long: `List the program's steps and Flux's tiers with what each waits for. Steps with the
same number can run together. With --flux, only the tiers are drawn.`,
		Example: "  coldstart graph --stack prod\n  coldstart graph --stack prod --format mermaid",
		Args:    cobra.NoArgs,
	}
	stack, entry := stackOrFluxFlags(cmd)
	format := formatFlag(cmd, "text", "mermaid")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		t, s, err := loadTree(*stack, *entry)
		if err != nil {
			return err
		}
		var g diff.Graph
		if s != nil {
			g = diff.Bootstrap(s)
		}
		if format.value == "mermaid" {
			return g.With(t).WriteMermaid(cmd.OutOrStdout())
		}
		return g.With(t).WriteText(cmd.OutOrStdout())
	}
	return cmd
}

func newDiff() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff --stack NAME --base REF",
		Short: "Show what a change does to the cluster, and what Flux would delete",
		Long: `Compare the manifests of the working tree with those at a git revision. Deletions
come first, then what takes effect only at the next pulumi up. Secret values are

never shown. It exits with 0 whether or not anything changed.`,
		Example: "  coldstart diff --stack prod --base origin/main\n  coldstart diff --stack dev --base HEAD --format markdown",
		Args:    cobra.NoArgs,
	}
	stack := stackFlag(cmd)
	base := cmd.Flags().String("base", "", "the branch, tag or commit to compare with")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("stack"), cmd.MarkFlagRequired("base")))
	withCharts := cmd.Flags().Bool("charts", false, "download the charts whose version or values change, and compare what they render")
	format := formatFlag(cmd, "text", "markdown")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := requireStack(*stack); err != nil {
			return err
		}
		s, err := loadStack(*stack)
		if err != nil {
			return err
		}
		report, err := diff.Stack(cmd.Context(), projectDir, s, *base)
		if err == nil && *withCharts {
			var reader *charts.Reader
			if reader, err = chartReader(s); err == nil {
				report.CompareCharts(cmd.Context(), reader.Render)
			}
		}
		switch {
		case errors.Is(err, diff.ErrNoRevision):
			return usageError{fmt.Errorf("--base: %w", err)}
		case err != nil:
			return err
		case format.value == "markdown":
			return report.WriteMarkdown(cmd.OutOrStdout())
		default:
			return report.WriteText(cmd.OutOrStdout())
		}
	}
	return cmd
}
