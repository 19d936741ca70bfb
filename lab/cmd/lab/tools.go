package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"coldstart/lab/internal/toolbox"
)

func toolsCommand() *cobra.Command {
	var only, links string
	cmd := &cobra.Command{
		Use: "tools [NAME...]", Short: "Gather the programs that the lab runs, and any others that are named",
		Long: `Takes each tool from the PATH, the cache, its maker's releases or conda-forge, or builds it from pinned source.
rehearse and drill do this by themselves. ` + toolbox.DownloadsVariable + "=off leaves out the makers' releases.",
		Example: "  lab tools\n  lab tools --path kubectl\n  lab tools --link ../.lab/bin promtool",
		RunE: func(cmd *cobra.Command, names []string) error {
			box, err := openToolbox(os.Stderr)
			if err != nil {
				return err
			}
			if only != "" {
				names = append(names, only)
			} else {
				names = append(toolbox.Required(), names...)
				if err := box.System(cmd.Context()); err != nil {
					return err
				}
			}
			paths, err := box.Gather(cmd.Context(), names...)
			if err != nil {
				return err
			}
			if links != "" {
				return link(links, paths)
			}
			for _, name := range names {
				fmt.Println(paths[name])
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&only, "path", "", "gather only the tool of this `NAME`, and print its path")
	cmd.Flags().StringVar(&links, "link", "", "link to each tool from this `DIR`, to put on the PATH")
	return cmd
}

// link replaces earlier links in dir, and no other file.
func link(dir string, paths map[string]string) error {
	for name, path := range paths {
		from := filepath.Join(dir, name)
		target, err := filepath.EvalSymlinks(path)
		if _, notLink := os.Readlink(from); notLink == nil && err == nil {
			err = os.Remove(from)
		}
		if err := cmp.Or(err, os.MkdirAll(dir, 0o755)); err != nil {
			return err
		}
		if err := os.Symlink(target, from); err != nil {
			return err
		}
	}
	return nil
}
