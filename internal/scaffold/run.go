package scaffold

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

type command struct {
	name, dir, stdin string
	args, env        []string
}

// run returns what the program printed. Its error repeats no argument, since a URL may hold a password.
func run(ctx context.Context, c command) (string, error) {
	cmd := exec.CommandContext(ctx, c.name, c.args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = c.dir, append(os.Environ(), c.env...), strings.NewReader(c.stdin), &stderr
	out, err := cmd.Output()
	switch said := strings.TrimSpace(stderr.String()); {
	case errors.Is(err, exec.ErrNotFound):
		err = fmt.Errorf("%s is not on the PATH; install it: %w", c.name, exec.ErrNotFound)
	case err != nil && said != "":
		err = fmt.Errorf("%s: %s", c.name, said)
	case err != nil:
		err = fmt.Errorf("%s: %w", c.name, err)
	}
	return strings.TrimSpace(string(out)), err
}

func git(ctx context.Context, dir string, args ...string) (string, error) {
	return run(ctx, command{name: "git", dir: dir, args: args})
}
