package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"coldstart/internal/charts"
	"coldstart/internal/check/build"
	"coldstart/internal/check/diff"
	"coldstart/internal/check/tree"
)

func init() { register(newDiff) }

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
				report.CompareCharts(func(t *tree.Tree, r *tree.Release) ([]*build.Object, error) {
					return reader.Render(cmd.Context(), t, r)
				})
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
