package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"coldstart/internal/vendoring"
)

func init() { register(vendorCommand) }

func vendorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "vendor",
		Short: "Copy remote manifests into gitops/, for use offline",
		Long: `Downloads each pinned URL that a kustomization lists, such as the KubeVirt, CDI and
Keycloak operators, into a folder upstream/ beside it, and points the kustomization
at the copy. Checksums go in ` + vendoring.LockFile + `; later runs verify them.
With --stack, downloads go through that stack's mirrors.manifests.

To upgrade, replace the copy's line in the kustomization by the new URL and run this again.`,
		Example: "  coldstart vendor\n  coldstart vendor --stack prod",
		Args:    cobra.NoArgs,
	}
	stack := stackFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var options vendoring.Options
		if *stack != "" {
			s, err := loadStack(*stack)
			if err != nil {
				return err
			}
			options.Mirror = s.Mirrors.Manifests
		}
		result, err := vendoring.Vendor(cmd.Context(), projectDir, options)
		if err != nil {
			return err
		}
		for _, file := range result.Copied {
			fmt.Fprintf(cmd.OutOrStdout(), "copied %s\n", file.Path)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%d copied, %d verified.\n", len(result.Copied), len(result.Verified))
		return nil
	}
	return cmd
}
