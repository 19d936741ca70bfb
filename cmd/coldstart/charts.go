package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"coldstart/internal/atomicfile"
	"coldstart/internal/charts"
	"coldstart/internal/check/inventory"
	"coldstart/internal/finding"
	"coldstart/internal/settings"
)

func init() { register(newCharts) }

func newCharts() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "charts (--stack NAME | --flux ENTRY_DIR)",
		Short: "Read the real charts and remote bases, and record what they hold for check",
		Long: `Download each chart and remote base into a cache, render it with Helm, and write what
it provides and needs to a file under ` + inventory.Dir + `. Commit that file: check reads it
offline. Run this again when a chart's version or values change.

What cannot be downloaded keeps its earlier entry, and makes it exit with 1.`,
		Example: "  coldstart charts --stack prod\n  coldstart charts --flux clusters/home",
		Args:    cobra.NoArgs,
	}
	stack, entry := stackOrFluxFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		t, s, err := loadTree(*stack, *entry)
		if err != nil {
			return err
		}
		for _, tier := range t.Tiers {
			if tier.Failure != nil {
				return fmt.Errorf("tier %q does not build, so its charts would drop out of the record; run `coldstart check` and repair it first", tier.Name())
			}
		}
		reader, err := chartReader(s)
		if err != nil {
			return err
		}
		record, problems := reader.Read(cmd.Context(), t)
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		folder, _ := entryFolder(*entry) // loadTree has accepted it.
		name := inventory.Path(cmp.Or(*stack, folder))
		text, err := record.Marshal()
		if err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Join(projectDir, inventory.Dir), 0o755); err != nil {
			return err
		}
		if err := atomicfile.Write(filepath.Join(projectDir, name), text); err != nil {
			return err
		}
		var failed error
		for _, problem := range problems {
			cmd.PrintErrln(finding.OneLine(problem.Error()))
			if !errors.Is(problem, charts.ErrUnsupported) {
				failed = errSilent
			}
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s records %s and %s; %d not read. Run `coldstart check`, and commit the file.\n",
			name, finding.Count(len(record.Releases), "release"), finding.Count(len(record.Remotes), "remote base"), len(problems))
		return cmp.Or(err, failed)
	}
	return cmd
}

// chartReader returns the reader for a stack, or for any Flux repository when s is nil.
func chartReader(s *settings.Settings) (*charts.Reader, error) {
	cache, err := os.UserCacheDir()
	reader := &charts.Reader{Cache: filepath.Join(cache, "coldstart", "charts")}
	if s != nil {
		reader.KubeVersion, reader.Mirror = s.Versions.K3s, s.Mirrors.Manifests.URL
	}
	return reader, err
}
