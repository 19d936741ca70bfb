//go:build linux

package main

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"coldstart/lab/bench"
	"coldstart/lab/harness"
)

func benchCommand() *cobra.Command {
	var o harness.Options
	cmd := &cobra.Command{
		Use: "bench [PART...]", Short: "Measure the project against its speed targets",
		Long:    "Measures the named parts (" + strings.Join(bench.Parts, ", ") + "), or all of them, and writes bench.json.",
		Example: "  lab bench\n  lab bench preview scale",
		RunE: func(cmd *cobra.Command, names []string) error {
			parts, err := bench.Select(names)
			if err != nil {
				return err
			}
			host, err := prepare(cmd, &o, filepath.Join(".lab", "bench"))
			if err != nil {
				return err
			}
			return bench.Run(cmd.Context(), host, o, parts)
		},
	}
	cmd.Flags().StringVar(&o.Stack, "stack", bench.Stack, "the stack to measure")
	labFlags(cmd, &o, ".lab/bench")
	return cmd
}
