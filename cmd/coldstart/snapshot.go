package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"coldstart/internal/recovery"
)

func init() { register(snapshotCommand) }

func snapshotCommand() *cobra.Command {
	return commandGroup(&cobra.Command{
		Use:   "snapshot",
		Short: "Take, list and download snapshots of etcd",
		Long: `The servers take snapshots on etcd.snapshotSchedule, and also upload them when
etcd.s3 is set. A snapshot holds every Kubernetes object, but no volume's data.`,
		Example: "  coldstart snapshot save --stack prod\n  coldstart snapshot list --stack prod",
	}, snapshotSaveCommand(), snapshotListCommand(), snapshotGetCommand())
}

func snapshotSaveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save",
		Short: "Take a snapshot now",
		Long: `Takes a snapshot on the first server that can, and prints its name. If it does
not reach the stack's bucket, it stays on that server and the command fails.
Retention does not delete it, unless its name starts with etcd-snapshot.`,
		Example: "  coldstart snapshot save --name before-move --stack prod",
		Args:    cobra.NoArgs,
	}
	prefix := cmd.Flags().String("name", "on-demand", "the start of its name; k3s adds the server and the time")
	return withRecovery(cmd, func(s *recovery.Session, _ []string) error {
		name, err := s.Save(cmd.Context(), *prefix)
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), name)
		}
		return err
	})
}

func snapshotListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the snapshots on the servers and in the bucket",
		Long:    "Lists snapshots, oldest first. It needs no running cluster, and names any place\nthat does not answer.",
		Example: "  coldstart snapshot list --stack prod",
		Args:    cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, `print {"snapshots": [{"name", "taken", "size", "places"}]}`)
	return withRecovery(cmd, func(s *recovery.Session, _ []string) error {
		all, err := s.Snapshots(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(map[string][]recovery.Snapshot{"snapshots": all})
		}
		return printSnapshots(cmd.OutOrStdout(), all)
	})
}

func printSnapshots(out io.Writer, all []recovery.Snapshot) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tTAKEN (UTC)\tSIZE\tPLACES")
	for _, s := range all {
		fmt.Fprintf(table, "%s\t%s\t%.1f MiB\t%s\n", s.Name, s.Taken.Format(time.DateTime), float64(s.Size)/(1<<20), strings.Join(s.Places, ", "))
	}
	return table.Flush()
}

func snapshotGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get NAME FILE",
		Short: "Download and verify a snapshot",
		Long: `Copies a snapshot, or "latest", to a new file, after checking that it is whole and
that the stack's token opens it. Without etcd.s3, this is the only copy that
outlives the servers.`,
		Example: "  coldstart snapshot get latest /media/usb/prod.snapshot --stack prod",
		Args:    cobra.ExactArgs(2),
	}
	return withRecovery(cmd, func(s *recovery.Session, args []string) error {
		if _, err := os.Lstat(args[1]); err == nil {
			return fmt.Errorf("%s exists; name a new file", args[1])
		}
		draft, err := os.CreateTemp(filepath.Dir(args[1]), ".coldstart-")
		if err != nil {
			return err
		}
		found, err := s.Fetch(cmd.Context(), args[0], draft)
		if err = cmp.Or(err, draft.Close()); err != nil {
			return errors.Join(err, os.Remove(draft.Name()))
		}
		if err := os.Rename(draft.Name(), args[1]); err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s to %s.\n", found.Name, args[1])
		return err
	})
}
