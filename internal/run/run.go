// Package run runs the programs that coldstart relies on, such as pulumi and git.
// Other users of the machine can read a command line, so secrets go on standard input.
package run

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"
)

// ErrNotFound means that a program is not on the PATH.
var ErrNotFound = exec.ErrNotFound

// Command is how to run a program.
type Command struct {
	Program, Dir string
	// Env is added to this process's environment.
	Env   []string
	Stdin string
}

// Output returns what the program printed, even if it failed. The error holds
// its standard error, and of the arguments only the subcommand, since a URL may hold a password.
func (c Command) Output(ctx context.Context, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := c.command(ctx, args)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = c.explain(args, Cause(ctx, err, stderr.String()))
	}
	return out, err
}

func (c Command) command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.Program, args...)
	cmd.Dir, cmd.Stdin = c.Dir, strings.NewReader(c.Stdin)
	cmd.Env = append(cmd.Environ(), c.Env...)
	if ctx.Done() != nil {
		cmd.WaitDelay = 5 * time.Second // a child of a killed program may keep its output open
	}
	return cmd
}

func (c Command) explain(args []string, err error) error {
	if errors.Is(err, ErrNotFound) {
		return fmt.Errorf("install %s: %w", c.Program, ErrNotFound)
	}
	words := []string{c.Program}
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") || strings.Trim(arg, "abcdefghijklmnopqrstuvwxyz-") != "" {
			break
		}
		words = append(words, arg)
	}
	return fmt.Errorf("`%s` failed: %w", strings.Join(words, " "), err)
}

// Cause returns the most useful reason for a program's failure: why its context
// ended, or else what it wrote to standard error, or else err.
func Cause(ctx context.Context, err error, stderr string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if said := strings.TrimPrefix(strings.TrimSpace(stderr), "error: "); said != "" {
		return errors.New(said)
	}
	return err
}

// Git runs git in dir, and returns what it printed without the final newline.
func Git(ctx context.Context, dir string, args ...string) (string, error) {
	out, err := Command{Program: "git", Dir: dir}.Output(ctx, args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

// Streams are a program's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Attach runs a program of the user's choice on the user's streams, and returns its exit status.
func (c Command) Attach(ctx context.Context, streams Streams, args ...string) (status int, err error) {
	// Ctrl-C reaches the program by itself, which decides whether to end.
	cmd := c.command(context.WithoutCancel(ctx), args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = streams.In, streams.Out, streams.Err
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return cmp.Or(max(exit.ExitCode(), 0), 1), nil // one that a signal ended has no status
	} else if err != nil {
		return 0, c.explain(nil, err)
	}
	return 0, nil
}
