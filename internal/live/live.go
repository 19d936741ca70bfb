// Package live opens a stack from the command line: its settings with their
// secrets, what its state remembers, and a shell on its nodes. It goes through
// the pulumi command, so every backend and secrets provider works.
package live

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"coldstart/stacks/settings"
)

// cliTimeout bounds one call of the pulumi command, whose backend may be on a dead host.
const cliTimeout = 2 * time.Minute

// CLI runs the pulumi command for one stack.
type CLI struct {
	// Dir is the project's folder.
	Dir   string
	Stack string
}

// Run returns the standard output of `pulumi ARGS --stack STACK`. It is for short
// commands, not for updates. The arguments are repeated in errors: secrets go on stdin.
func (c CLI) Run(ctx context.Context, stdin io.Reader, args ...string) ([]byte, error) {
	return c.run(ctx, stdin, slices.Concat(args, []string{"--stack", c.Stack})...)
}

func (c CLI) run(ctx context.Context, stdin io.Reader, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, cliTimeout, fmt.Errorf("no answer within %s; is the state backend up?", cliTimeout))
	defer cancel()
	cmd := exec.CommandContext(ctx, "pulumi", slices.Concat(args, []string{"--non-interactive"})...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = c.Dir, stdin, &stderr, time.Second
	cmd.Env = append(os.Environ(), "PULUMI_SKIP_UPDATE_CHECK=true")
	out, err := cmd.Output()
	switch {
	case err == nil:
		return out, nil
	case errors.Is(err, exec.ErrNotFound):
		return nil, errors.New("the pulumi command is not on PATH; install it")
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case stderr.Len() > 0:
		err = errors.New(strings.TrimPrefix(strings.TrimSpace(stderr.String()), "error: "))
	}
	return nil, fmt.Errorf("`pulumi %s`: %w", strings.Join(args, " "), err)
}

// Backend returns the URL of the place where state is kept. It may hold credentials.
func (c CLI) Backend(ctx context.Context) (string, error) {
	out, err := c.run(ctx, nil, "whoami", "--json")
	if err != nil {
		return "", err
	}
	var who struct{ URL string }
	if err := json.Unmarshal(out, &who); err != nil {
		return "", fmt.Errorf("`pulumi whoami --json`: %w", err)
	}
	return who.URL, nil
}

// Settings returns the stack's settings with their secrets decrypted.
func (c CLI) Settings(ctx context.Context) (*settings.Settings, error) {
	out, err := c.Run(ctx, nil, "config", "--json", "--show-secrets")
	if err != nil {
		return nil, err
	}
	var entries map[string]struct {
		Value  string
		Secret bool
	}
	if json.Unmarshal(out, &entries) != nil {
		return nil, errors.New("`pulumi config --json` did not print JSON") // the parser's error could quote a secret
	}
	config := map[string]string{}
	var secretKeys []string
	for key, entry := range entries {
		config[key] = entry.Value
		if entry.Secret {
			secretKeys = append(secretKeys, key)
		}
	}
	s, problems := settings.FromConfig(c.Stack, config, secretKeys)
	return s, problems.Err()
}

// State returns the stack's state with its secrets decrypted.
func (c CLI) State(ctx context.Context) (State, error) {
	out, err := c.Run(ctx, nil, "stack", "export", "--show-secrets")
	if err != nil {
		return State{}, err
	}
	return ParseState(out)
}

// Stack is a stack, deployed or not. It holds secrets: never print it.
type Stack struct {
	CLI      CLI
	Settings *settings.Settings
	State
}

// Open reads a stack's settings and state. It changes neither, and contacts no node.
func Open(ctx context.Context, projectDir, stack string) (*Stack, error) {
	// The file gives mistakes their line numbers, and a name that passes is no flag.
	if _, problems := settings.LoadFile(projectDir, stack); problems.Err() != nil {
		return nil, problems.Err()
	}
	opened := &Stack{CLI: CLI{Dir: projectDir, Stack: stack}}
	var err error
	if opened.State, err = opened.CLI.State(ctx); err != nil {
		return nil, fmt.Errorf("%w\nThe stack must be in the backend that `pulumi whoami -v` names (a new one: `pulumi stack init %s`), "+
			"and its passphrase, if it has one, in PULUMI_CONFIG_PASSPHRASE", err, stack)
	}
	if opened.Settings, err = opened.CLI.Settings(ctx); err != nil {
		return nil, err
	}
	return opened, nil
}
