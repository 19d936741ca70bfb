// Command coldstart is the companion of the Pulumi program: it checks, renders
// and maintains a stack. Each command is a file here, with its logic in internal/.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"coldstart/internal/settings"
)

// version is set at link time for releases.
var version = "development"

var (
	commands   []func() *cobra.Command
	projectDir string
)

// register adds a top-level command.
func register(command func() *cobra.Command) { commands = append(commands, command) }

// usageError is a mistake on the command line. It exits with 2.
type usageError struct{ err error }

func (e usageError) Error() string { return e.err.Error() }
func (e usageError) Unwrap() error { return e.err }

// errSilent exits with 1 after a command has reported the failure itself.
var errSilent = errors.New("already reported")

func stackFlag(cmd *cobra.Command) *string {
	stack := cmd.Flags().StringP("stack", "s", "", "the stack, as in Pulumi.NAME.yaml")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("stack", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		stacks, _ := settings.Stacks(projectDir) // an unreadable folder completes to nothing
		return stacks, cobra.ShellCompDirectiveNoFileComp
	}))
	return stack
}

func loadStack(name string) (*settings.Settings, error) {
	if name == "" {
		return nil, usageError{errors.New("name a stack with --stack")}
	}
	s, problems := settings.LoadFile(projectDir, name)
	return s, problems.Err()
}

// loadEveryStack leaves out the examples, which have no say beside a real stack.
func loadEveryStack() ([]*settings.Settings, error) {
	stacks, err := settings.LoadAll(projectDir)
	if err == nil && len(stacks) == 0 {
		err = fmt.Errorf("%s has no Pulumi.NAME.yaml; run this in the project's folder, or name it with --dir", projectDir)
	}
	return settings.WithoutExamples(stacks), err
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "coldstart",
		Short:         "Check, render and maintain a k3s home lab that converges from cold",
		Example:       "  coldstart check --stack dev\n  coldstart graph --stack prod",
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().StringVarP(&projectDir, "dir", "C", ".", "the project's folder")
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

// execute runs root and returns the exit code.
func execute(ctx context.Context, root *cobra.Command) int {
	// Cobra reaches this hook only once the command, flags and arguments have parsed.
	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	case errors.Is(err, errSilent):
		return 1
	case !parsed || errors.As(err, &usageError{}):
		root.PrintErrf("coldstart: %v\nSee `%s --help`.\n", err, cmd.CommandPath())
		return 2
	default:
		root.PrintErrln(fmt.Sprint("coldstart: ", err))
		return 1
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends a command that is stuck
	code := execute(ctx, newRoot())
	stop()
	os.Exit(code)
}
