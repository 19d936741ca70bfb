package main

import (
	"github.com/spf13/cobra"

	"coldstart/internal/check/draw"
)

func init() { register(newGraph) }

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
		var g draw.Graph
		if s != nil {
			g = draw.Bootstrap(s)
		}
		if format.value == "mermaid" {
			return g.With(t).WriteMermaid(cmd.OutOrStdout())
		}
		return g.With(t).WriteText(cmd.OutOrStdout())
	}
	return cmd
}
