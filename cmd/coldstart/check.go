package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"coldstart/internal/check"
	"coldstart/internal/render"
	"coldstart/internal/settings"
)

func checkCommand() *cobra.Command {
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
	format := formatFlag(cmd, "text", "json", "github")
	asJSON := cmd.Flags().Bool("json", false, "the same as --format json")
	all := cmd.Flags().Bool("all", false, "print every finding, and not one for each cause")
	cmd.MarkFlagsMutuallyExclusive("json", "format")
	return onTarget(cmd, func(on target) error {
		// kustomize makes much short-lived garbage: collecting less often trades memory for time.
		debug.SetGCPercent(400)
		run := check.Flux
		if on.entry == "" {
			run = check.StackFile
		}
		findings, err := run(projectDir, cmp.Or(on.entry, on.stack))
		if err != nil {
			return err
		}
		if !*all {
			findings = findings.Folded()
		}
		report := findings.Text()
		if *asJSON || *format == "json" {
			report = findings.JSON()
		} else if *format == "github" {
			report = findings.GitHub(placeInRepository())
		}
		err = show(cmd, "%s", report)
		if err == nil && findings.Err() != nil {
			return errSilent
		}
		return err
	})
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

// formatFlag adds --format, whose default is the first of allowed.
func formatFlag(cmd *cobra.Command, allowed ...string) *string {
	format, choices := allowed[0], "one of "+strings.Join(allowed, ", ")
	cmd.Flags().Func("format", "the output's `form`: "+choices+" (default "+format+")", func(value string) error {
		if format = value; !slices.Contains(allowed, value) {
			return errors.New("use " + choices)
		}
		return nil
	})
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
	return &format
}

// target is what --stack or --flux names. One of the two is empty.
type target struct{ stack, entry string }

// onTarget gives a command both flags, and runs it on what they name.
func onTarget(cmd *cobra.Command, run func(target) error) *cobra.Command {
	stack := stackFlag(cmd)
	entry := cmd.Flags().String("flux", "", "the entry folder of any Flux repository, from its root")
	cobra.CheckErr(cmd.MarkFlagDirname("flux"))
	cmd.MarkFlagsOneRequired("stack", "flux")
	cmd.MarkFlagsMutuallyExclusive("stack", "flux")
	cmd.RunE = func(*cobra.Command, []string) (err error) {
		if *entry == "" {
			err = requireStack(*stack)
		} else {
			*entry, err = entryFolder(*entry)
		}
		if err != nil {
			return usageError{err}
		}
		return run(target{*stack, *entry})
	}
	return cmd
}

// onTree is onTarget for a command that needs the tiers built. The settings are nil with --flux.
func onTree(cmd *cobra.Command, run func(*render.Tree, *settings.Settings) error) *cobra.Command {
	return onTarget(cmd, func(on target) (err error) {
		var t *render.Tree
		var s *settings.Settings
		if on.entry != "" {
			t, err = render.Entry(projectDir, on.entry)
		} else if s, err = loadStack(on.stack); err == nil {
			t, err = render.Stack(projectDir, s)
		}
		if err != nil {
			return err
		}
		return run(t, s)
	})
}

// requireStack fails for a stack that has no file, which is a mistake in usage, and not a finding.
func requireStack(name string) (err error) {
	if stacks, _ := settings.Stacks(projectDir); !slices.Contains(stacks, name) {
		_, err = loadStack(name)
	}
	return err
}

// entryFolder returns --flux as a path from the repository's root.
func entryFolder(entry string) (string, error) {
	root, _ := filepath.Abs(projectDir) // Without a working folder, the entry is not found below.
	relative := filepath.Clean(entry)
	if filepath.IsAbs(entry) {
		relative, _ = filepath.Rel(root, entry) // What has no relative path is not local.
	}
	if info, err := os.Stat(filepath.Join(root, relative)); !filepath.IsLocal(relative) || err != nil || !info.IsDir() {
		return "", fmt.Errorf("--flux: %s is not a folder in %s; run this at the repository's root, or name that with --dir", entry, root)
	}
	return filepath.ToSlash(relative), nil
}
