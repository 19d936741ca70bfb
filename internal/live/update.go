package live

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Updater changes a stack through the pulumi command, and shows its progress.
type Updater struct {
	CLI
	Out io.Writer
	// Env is added to the program's environment.
	Env []string
}

// Up runs pulumi up. The caller has already asked.
func (u Updater) Up(ctx context.Context) error { return u.update(ctx, "up") }

// Refresh reads the resources whose URNs match the patterns, and drops those that
// are gone. It leaves all others alone, whose provider may be unreachable.
func (u Updater) Refresh(ctx context.Context, urns []string) error {
	if len(urns) == 0 {
		return nil // with no target, Pulumi would read everything
	}
	args := []string{"refresh"}
	for _, urn := range urns {
		args = append(args, "--target", urn)
	}
	return u.update(ctx, args...)
}

func (u Updater) update(ctx context.Context, args ...string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Not tied to ctx: Ctrl-C reaches Pulumi by itself, and a killed one leaves its state locked.
	cmd := exec.Command("pulumi", slices.Concat(args, []string{"--stack", u.Stack, "--yes", "--skip-preview", "--suppress-outputs", "--non-interactive"})...) //nolint:noctx // see above
	cmd.Dir, cmd.Stdout, cmd.Stderr = u.Dir, u.Out, u.Out
	cmd.Env = slices.Concat(os.Environ(), u.Env, []string{"PULUMI_SKIP_UPDATE_CHECK=true"})
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("`pulumi %s` failed (%w); its reasons are above", args[0], err)
	}
	return nil
}

// Set writes one plain setting, such as servers[1].generation, to the stack's file.
func (c CLI) Set(ctx context.Context, key, value string) error {
	_, err := c.Run(ctx, nil, "config", "set", "--plaintext", "--path", key, value)
	return err
}

// Unset removes a top-level setting.
func (c CLI) Unset(ctx context.Context, key string) error {
	_, err := c.Run(ctx, nil, "config", "rm", key)
	return err
}

// SetSecret writes one secret setting.
func (c CLI) SetSecret(ctx context.Context, key, value string) error {
	_, err := c.Run(ctx, strings.NewReader(value), "config", "set", "--secret", key)
	return err
}
