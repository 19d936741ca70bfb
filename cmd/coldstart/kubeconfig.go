package main

import (
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"coldstart/internal/kube"
	"coldstart/internal/observe"
)

func kubeconfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubeconfig [COMMAND...]",
		Short: "Run a command with access to the cluster, or write the kubeconfig",
		Long: `With a command, it runs that with KUBECONFIG set, and exits with its status. The
administrator's key is in the command's environment only, and never on disk. In a
stack with a bastion, the API is reached through an SSH tunnel to a server.

Without a command, it writes the stack's kubeconfig to standard output, but not to
a terminal. A file that it is redirected to becomes readable by you alone.

--stack may be left out when the project has one stack.`,
		Example: "  coldstart kubeconfig kubectl get nodes\n  coldstart kubeconfig --stack prod bash\n  coldstart kubeconfig --stack prod > ~/.kube/prod",
	}
	name := stackFlag(cmd)
	tunnel := cmd.Flags().Bool("tunnel", false, "reach the API over SSH, which works without the VIP too (default: in a stack with a bastion)")
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, isFile := cmd.OutOrStdout().(*os.File)
		if len(args) == 0 && *tunnel {
			return usageError{errors.New("a tunnel lasts as long as a command; name one, as in `coldstart kubeconfig --tunnel bash`")}
		}
		if len(args) == 0 && isFile && term.IsTerminal(int(file.Fd())) {
			return usageError{errors.New("the kubeconfig holds the administrator's key, so it is not shown; " +
				"name a command, as in `coldstart kubeconfig kubectl get nodes`, or redirect it to a file")}
		}
		s, err := loadStackOrOnly(*name)
		if err != nil {
			return err
		}
		stack, err := observe.Open(cmd.Context(), projectDir, s.Stack)
		if err != nil {
			return err
		}
		if len(args) > 0 {
			overSSH := *tunnel || !cmd.Flags().Changed("tunnel") && s.SSH.Bastion.Host != ""
			return exitWith(kube.Run(cmd.Context(), stack, overSSH, streamsOf(cmd), args[0], args[1:]...))
		}
		if err := kube.Require(stack); err != nil {
			return err
		}
		return writePrivately(cmd.OutOrStdout(), stack.Kubeconfig)
	}
	return cmd
}

// writePrivately first closes a redirected file to other users, since the shell made it with the usual umask.
func writePrivately(out io.Writer, secret string) error {
	if file, ok := out.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			if err := file.Chmod(0o600); err != nil {
				return err
			}
		}
	}
	_, err := io.WriteString(out, secret)
	return err
}
