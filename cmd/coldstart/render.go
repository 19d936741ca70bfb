package main

import (
	"github.com/spf13/cobra"

	"coldstart/internal/check"
	"coldstart/internal/check/render"
	"coldstart/internal/check/tree"
	"coldstart/internal/settings"
)

func init() { register(newRender) }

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
		tiers, err := render.Select(t, *name)
		if err != nil {
			return usageError{err}
		}
		return render.Write(cmd.OutOrStdout(), tiers)
	}
	return cmd
}

// loadTree builds the tiers that --stack or --flux names. The settings are nil for the latter.
func loadTree(stack, entry string) (*tree.Tree, *settings.Settings, error) {
	if entry != "" {
		entry, err := entryFolder(entry)
		if err != nil {
			return nil, nil, err
		}
		t, err := check.FluxTree(projectDir, entry)
		return t, nil, err
	}
	if err := requireStack(stack); err != nil {
		return nil, nil, err
	}
	s, err := loadStack(stack)
	if err != nil {
		return nil, nil, err
	}
	t, err := check.StackTree(projectDir, s)
	return t, s, err
}
