package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"coldstart/internal/observe"
	"coldstart/internal/remote"
	"coldstart/internal/rotate"
)

func rotateCommand() *cobra.Command {
	return commandGroup(&cobra.Command{
		Use:     "rotate",
		Short:   "Replace the SSH key, the deploy key or the age key",
		Long:    "Each subcommand adds the new key, sees it work, and only then gives up the old one.\nNo VM is replaced or restarted. After a failure, run it again.",
		Example: "  coldstart rotate ssh --stack prod",
	}, rotateSSHCommand(), rotateGitCommand(), rotateAgeCommand())
}

func withRotation(cmd *cobra.Command, run func(rotate.Rotation) error) *cobra.Command {
	cmd.Args = cobra.NoArgs
	return withLiveStack(cmd, func(stack *observe.Stack, _ []string) error {
		return run(rotate.Rotation{Stack: stack, Out: cmd.OutOrStdout()})
	})
}

// readKeyFile keeps the path out of its error, since the key itself may have been given in its place.
func readKeyFile(flag, path string) (string, error) {
	key, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("--%s must name a private key's file: %w", flag, errors.Unwrap(err))
	}
	return string(key), nil
}

func rotateSSHCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ssh",
		Short:   "Replace the key that logs in to the nodes",
		Long:    "Authorises a new key on every node, logs in with it, and stores it as sshPrivateKey.\nCommit and push the stack file; then --finish revokes the old key. Every node must be up.",
		Example: "  coldstart rotate ssh --stack prod\n  git commit -am 'Rotate the SSH key' && git push\n  coldstart rotate ssh --finish --stack prod",
	}
	file := cmd.Flags().String("key", "", "the new private key's file (default a fresh key)")
	finish := cmd.Flags().Bool("finish", false, "revoke the old key")
	cmd.MarkFlagsMutuallyExclusive("key", "finish")
	return withRotation(cmd, func(r rotate.Rotation) error {
		if *finish {
			return r.FinishSSH(cmd.Context())
		}
		key, err := remote.NewKey("")
		if *file != "" {
			key, err = readKeyFile("key", *file)
		}
		if err != nil {
			return err
		}
		return r.BeginSSH(cmd.Context(), key)
	})
}

func rotateGitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "git",
		Short: "Replace Flux's deploy key",
		Long: `Add the new key's public half to the repository first. This reads the branch with
it, stores it as gitPrivateKey, runs "pulumi up" and has Flux fetch. Then delete
the old key on the git server.`,
		Example: "  ssh-keygen -t ed25519 -N '' -f deploy\n  coldstart rotate git --key deploy --stack prod",
	}
	file := cmd.Flags().String("key", "", "the new private key's file")
	cobra.CheckErr(cmd.MarkFlagRequired("key"))
	return withRotation(cmd, func(r rotate.Rotation) error {
		key, err := readKeyFile("key", *file)
		if err != nil {
			return err
		}
		return r.Git(cmd.Context(), key)
	})
}

func rotateAgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "age",
		Short: "Replace the key that decrypts the stack's secrets",
		Long: `Gives Flux a new key beside the old, and encrypts the stack's files to the new one.
Commit and push them; then --finish takes the old key away and has Flux decrypt
without it. Both run "pulumi up".`,
		Example: "  coldstart rotate age --stack prod\n  git commit -am 'Rotate the age key' && git push\n  coldstart rotate age --finish --stack prod",
	}
	finish := cmd.Flags().Bool("finish", false, "take the old key away")
	return withRotation(cmd, func(r rotate.Rotation) error {
		if *finish {
			return r.FinishAge(cmd.Context())
		}
		return r.BeginAge(cmd.Context())
	})
}
