package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"coldstart/internal/secrets"
)

func secretsAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add [FILE]",
		Short: "Encrypt a Secret of your own into any namespace",
		Long: `Reads Secrets as kubectl prints them, from FILE or standard input, and stores each
encrypted in the stack's folder, in place of one of the same name. Flux makes the
namespace if nothing else has. It needs no private key.`,
		Example: `  kubectl create secret generic api -n mine --from-file=token --dry-run=client -o yaml | coldstart secrets add --stack prod
  coldstart secrets add ~/regcred.yaml --namespace jellyfin --stack prod`,
		Args: cobra.MaximumNArgs(1),
	}
	namespace := cmd.Flags().StringP("namespace", "n", "", "the namespace, in place of the Secret's own")
	// The input is read before the project is locked, since it may come from another secrets command.
	var text []byte
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) == 1 && args[0] != "-" {
			text, err = os.ReadFile(args[0])
		} else if _, interactive := (vaultSession{cmd: cmd}).terminal(); interactive {
			err = usageError{errors.New("name a file with the Secret, or pipe it in")}
		} else {
			text, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), secrets.MaxManifest+1))
		}
		return err
	}
	return withVault(cmd, func(v vaultSession) error {
		files, err := v.Add(text, strings.TrimSpace(*namespace))
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. Commit and push %s.\n", strings.Join(files, ", "), v.folder())
		}
		return err
	})
}
