package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"coldstart/internal/observe"
	"coldstart/internal/run"
	"coldstart/internal/settings"
)

func sshCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ssh NODE [COMMAND...]",
		Short: "Log in to a node, or run a command there",
		Long: `Logs in as pulumi up does: with the stack's key, through its bastion and port
forwards, and only to a node that shows the host key that state recorded. The key
stays in memory. It exits with the command's status.

--stack may be left out when the project has one stack.`,
		Example: "  coldstart ssh k3s-home-1\n  coldstart ssh k3s-prod-1 --stack prod sudo journalctl -u k3s -n 50",
		Args:    cobra.MinimumNArgs(1),
	}
	name := stackFlag(cmd)
	terminal := cmd.Flags().BoolP("tty", "t", false, "give the command a terminal")
	// As with ssh itself, flags may follow the node, and those after the command's first word are the command's.
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		node := args[0]
		if err := cmd.Flags().Parse(args[1:]); err != nil {
			return usageError{err}
		}
		if help, _ := cmd.Flags().GetBool("help"); help {
			return cmd.Help()
		}
		command := strings.Join(cmd.Flags().Args(), " ")
		s, err := loadStackOrOnly(*name)
		if err != nil {
			return err
		}
		var names []string
		for _, n := range s.Nodes() {
			names = append(names, n.Name)
		}
		i := slices.Index(names, node)
		if i < 0 {
			return usageError{fmt.Errorf("stack %s has no node %q; its nodes are %s", s.Stack, node, strings.Join(names, ", "))}
		}
		stack, err := observe.Open(cmd.Context(), projectDir, s.Stack)
		if err != nil {
			return err
		}
		shell, err := stack.Dial(cmd.Context(), s.Nodes()[i])
		if err != nil {
			return err
		}
		defer shell.Close()
		return exitWith(shell.Attach(cmd.Context(), command, *terminal || command == "", streamsOf(cmd)))
	}
	return cmd
}

// loadStackOrOnly takes the project's only stack when none is named.
func loadStackOrOnly(name string) (*settings.Settings, error) {
	if name != "" {
		return loadStack(name)
	}
	stacks, err := loadEveryStack()
	if err != nil {
		return nil, err
	}
	if len(stacks) > 1 {
		return loadStack("")
	}
	return stacks[0], nil
}

func streamsOf(cmd *cobra.Command) run.Streams {
	return run.Streams{In: cmd.InOrStdin(), Out: cmd.OutOrStdout(), Err: cmd.ErrOrStderr()}
}

// exitStatus is that of a program which the user asked for, and which has said why it failed.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func exitWith(status int, err error) error {
	if err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}
