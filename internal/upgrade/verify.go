package upgrade

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"coldstart/internal/run"
	"coldstart/internal/settings"
)

// verify renders the owner's apps with the new release in dir, then prints each stack's check and diff.
func (j *job) verify(ctx context.Context, dir string) error {
	stacks, err := settings.Stacks(dir)
	if err != nil || len(stacks) == 0 {
		return err
	}
	program := j.Program
	if program == "" {
		fmt.Fprintf(j.Out, "Building the coldstart command of %s.\n\n", j.name)
		program = filepath.Join(j.scratch, "coldstart")
		compiler := run.Command{Program: "go", Dir: dir, Env: []string{"GOWORK=off", "CGO_ENABLED=0"}}
		if _, err := compiler.Output(ctx, "build", "-buildvcs=false", "-o", program, "./cmd/coldstart"); err != nil {
			return err
		}
	}
	run := func(args ...string) error {
		out, err := run.Command{Program: program, Dir: dir}.Output(ctx, args...)
		fmt.Fprintf(j.Out, "%s\n", out)
		if err != nil {
			// Without the path of a program that is about to be deleted.
			return fmt.Errorf("with %s, `coldstart %s` fails: %w", j.name, args[0], errors.Unwrap(err))
		}
		return nil
	}
	failures := []error{run("apps")}
	for _, stack := range stacks {
		fmt.Fprintf(j.Out, "Check of stack %s:\n", stack)
		if run("check", "--stack", stack) != nil {
			failures = append(failures, fmt.Errorf("with %s, stack %s does not pass `coldstart check`", j.name, stack))
		}
	}
	for _, stack := range stacks {
		if j.Force || errors.Join(failures...) == nil {
			failures = append(failures, run("diff", "--stack", stack, "--base", "HEAD"))
		}
	}
	return errors.Join(failures...)
}
