package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"coldstart/internal/charts"
	"coldstart/internal/finding"
	"coldstart/internal/render"
	"coldstart/internal/settings"
)

func chartsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "charts (--stack NAME | --flux ENTRY_DIR)",
		Short: "Read the real charts and remote bases, and record what they hold for check",
		Long: `Download each chart and remote base into a cache, render it with Helm, and write what
it provides and needs to a file under ` + render.InventoryDir + `. Commit that file: check reads it

offline. Run this again when a chart's version or values change.

What cannot be downloaded keeps its earlier entry, and makes it exit with 1.`,
		Example: "  coldstart charts --stack prod\n  coldstart charts --flux clusters/home",
		Args:    cobra.NoArgs,
	}
	return onTree(cmd, func(t *render.Tree, s *settings.Settings) error {
		record, problems, err := charts.NewReader(s).Record(cmd.Context(), t, filepath.Join(projectDir, t.InventoryFile))
		if err != nil {
			return err
		}
		var failed error
		for _, problem := range problems {
			cmd.PrintErrln(finding.OneLine(problem.Error()))
			if !errors.Is(problem, charts.ErrUnsupported) {
				failed = errSilent
			}
		}
		err = show(cmd, "%s records %s and %s; %d not read. Run `coldstart check`, and commit the file.\n",
			t.InventoryFile, finding.Count(len(record.Releases), "release"), finding.Count(len(record.Remotes), "remote base"), len(problems))
		return cmp.Or(err, failed)
	})
}

func vendorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "vendor",
		Short: "Copy remote manifests into gitops/, for use offline",
		Long: `Downloads each pinned URL that a kustomization lists, such as the KubeVirt, CDI and
Keycloak operators, into a folder upstream/ beside it, and points the kustomization

at the copy. Checksums go in ` + charts.LockFile + `; later runs verify them.

With --stack, downloads go through that stack's mirrors.manifests.

To upgrade, replace the copy's line in the kustomization by the new URL and run this again.`,
		Example: "  coldstart vendor\n  coldstart vendor --stack prod",
		Args:    cobra.NoArgs,
	}
	stack := stackFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var reader charts.Reader
		if *stack != "" {
			s, err := loadStack(*stack)
			if err != nil {
				return err
			}
			reader.Mirror = s.Mirrors.Manifests
		}
		result, err := reader.Vendor(cmd.Context(), projectDir)
		if err != nil {
			return err
		}
		for _, file := range result.Copied {
			fmt.Fprintf(cmd.OutOrStdout(), "copied %s\n", file.Path)
		}
		return show(cmd, "%d copied, %d verified.\n", len(result.Copied), len(result.Verified))
	}
	return cmd
}
