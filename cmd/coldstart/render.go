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

func renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render (--stack NAME | --flux ENTRY_DIR)",
		Short: "Print the manifests that Flux would apply",
		Long: `Build the tiers, substitute their variables, and print the result as one YAML stream.
The values of Secrets are hidden, and remote bases are named but not fetched.`,
		Example: "  coldstart render --stack prod\n  coldstart render --stack dev --tier platform-config",
		Args:    cobra.NoArgs,
	}
	name := cmd.Flags().String("tier", "", "only this tier")
	return onTree(cmd, func(t *render.Tree, _ *settings.Settings) error {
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
	})
}

func graphCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph (--stack NAME | --flux ENTRY_DIR)",
		Short: "Draw the order in which a cluster comes up, from VMs to apps",
		Long: `List the program's steps and Flux's tiers with what each waits for. Steps with the
same number can run together. With --flux, only the tiers are drawn.`,
		Example: "  coldstart graph --stack prod\n  coldstart graph --stack prod --format mermaid",
		Args:    cobra.NoArgs,
	}
	format := formatFlag(cmd, "text", "mermaid")
	return onTree(cmd, func(t *render.Tree, s *settings.Settings) error {
		if *format == "mermaid" {
			return show(cmd, "%s", diff.NewGraph(s, t).Mermaid())
		}
		return show(cmd, "%s", diff.NewGraph(s, t).Text())
	})
}

func diffCommand() *cobra.Command {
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
			return usageError{err}
		}
		s, err := loadStack(*stack)
		if err != nil {
			return err
		}
		report, err := diff.Stack(cmd.Context(), projectDir, s, *base)
		if err == nil && *withCharts {
			report.CompareCharts(cmd.Context(), charts.NewReader(s).Render)
		}
		switch {
		case errors.Is(err, diff.ErrNoRevision):
			return usageError{fmt.Errorf("--base: %w", err)}
		case err != nil:
			return err
		case *format == "markdown":
			return show(cmd, "%s", report.Markdown())
		}
		return show(cmd, "%s", report.Text())
	}
	return cmd
}
