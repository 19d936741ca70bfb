package run

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
)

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
