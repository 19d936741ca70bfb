package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"coldstart/internal/check"
	"coldstart/internal/finding"
	"coldstart/internal/settings"
)

func init() { register(newCheck) }

func newCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check (--stack NAME | --flux ENTRY_DIR)",
		Short: "Prove offline that a stack, or any Flux repository, converges on an empty cluster",
		Long: `Build every tier as Flux would, and look for what deadlocks or races on an empty
cluster. It needs no cluster, network or secret.

With --flux, run it at the repository's root and name the folder that Flux was
bootstrapped with.

It exits with 0 when there are no errors, 1 when there are, and 2 on wrong usage.`,
		Example: "  coldstart check --stack prod\n  coldstart check --flux clusters/home --json\n  coldstart check --stack dev --format github",
		Args:    cobra.NoArgs,
	}
	stack, entry := stackOrFluxFlags(cmd)
	format := formatFlag(cmd, "text", "json", "github")
	asJSON := cmd.Flags().Bool("json", false, "the same as --format json")
	all := cmd.Flags().Bool("all", false, "print every finding, and not one for each cause")
	cmd.MarkFlagsMutuallyExclusive("json", "format")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		findings, err := runCheck(*stack, *entry)
		if err != nil {
			return err
		}
		if !*all {
			findings = findings.Folded()
		}
		switch out := cmd.OutOrStdout(); {
		case *asJSON || format.value == "json":
			err = findings.WriteJSON(out)
		case format.value == "github":
			err = findings.WriteGitHub(out, placeInRepository())
		default:
			err = findings.WriteText(out)
		}
		if err == nil && findings.Err() != nil {
			return errSilent
		}
		return err
	}
	return cmd
}

func runCheck(stack, entry string) (finding.List, error) {
	// kustomize makes much short-lived garbage: collecting less often trades memory for time.
	debug.SetGCPercent(400)
	if entry == "" {
		if err := requireStack(stack); err != nil {
			return nil, err
		}
		return check.StackFile(projectDir, stack)
	}
	entry, err := entryFolder(entry)
	if err != nil {
		return nil, err
	}
	return check.Flux(projectDir, entry)
}

func stackOrFluxFlags(cmd *cobra.Command) (stack, entry *string) {
	stack = stackFlag(cmd)
	entry = cmd.Flags().String("flux", "", "the entry folder of any Flux repository, from its root")
	cobra.CheckErr(cmd.MarkFlagDirname("flux"))
	cmd.MarkFlagsOneRequired("stack", "flux")
	cmd.MarkFlagsMutuallyExclusive("stack", "flux")
	return stack, entry
}

// requireStack makes a stack that has no file a mistake in usage, and not a finding.
func requireStack(name string) error {
	if stacks, _ := settings.Stacks(projectDir); slices.Contains(stacks, name) {
		return nil
	}
	_, err := loadStack(name)
	return usageError{err}
}

// entryFolder returns --flux as a path from the repository's root.
func entryFolder(entry string) (string, error) {
	root, err := filepath.Abs(projectDir)
	if err != nil {
		return "", err
	}
	relative := filepath.Clean(entry)
	if filepath.IsAbs(entry) {
		if relative, err = filepath.Rel(root, entry); err != nil {
			return "", usageError{err}
		}
	}
	if info, err := os.Stat(filepath.Join(root, relative)); !filepath.IsLocal(relative) || err != nil || !info.IsDir() {
		return "", usageError{fmt.Errorf("--flux: %s is not a folder in %s; run this at the repository's root, or name that with --dir", entry, root)}
	}
	return filepath.ToSlash(relative), nil
}

// placeInRepository is the project's folder from the root of its git checkout, which annotations are relative to.
func placeInRepository() string {
	project, _ := filepath.Abs(projectDir)
	for dir := project; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			place, _ := filepath.Rel(dir, project)
			return filepath.ToSlash(place)
		}
	}
	return ""
}

// formatChoice is a --format flag that takes one of a few words.
type formatChoice struct {
	value   string
	allowed []string
}

// formatFlag adds --format, whose default is the first of allowed.
func formatFlag(cmd *cobra.Command, allowed ...string) *formatChoice {
	c := &formatChoice{value: allowed[0], allowed: allowed}
	cmd.Flags().Var(c, "format", "one of "+strings.Join(allowed, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
	return c
}

func (c *formatChoice) String() string { return c.value }
func (c *formatChoice) Type() string   { return "string" }

func (c *formatChoice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return errors.New("use one of " + strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}
