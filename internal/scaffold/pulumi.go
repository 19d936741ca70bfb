package scaffold

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// Backend is where Pulumi keeps state, and how a new stack's secrets are encrypted.
type Backend struct {
	// SecretsProvider is Pulumi's flag of that name. Empty takes the backend's default.
	SecretsProvider string
	// Passphrase is one that the user typed, when the environment has none.
	Passphrase string
	url        string
}

// Connect makes sure that Pulumi is logged in, before any question is asked.
func (b *Backend) Connect(ctx context.Context, f *Folder) error {
	dir := ""
	if f.HasProject { // Pulumi.yaml may name the backend
		dir = f.Path
	}
	out, err := b.pulumi(ctx, dir, "", "whoami", "--json")
	if errors.Is(err, exec.ErrNotFound) {
		return err
	}
	var who struct{ URL string }
	if err == nil {
		err = json.Unmarshal([]byte(out), &who)
	}
	if err != nil {
		return fmt.Errorf("there is nowhere to keep the stack's state. Run `pulumi login --local` to keep it on this machine, or `pulumi login` for Pulumi Cloud (%w)", err)
	}
	b.url = who.URL
	return nil
}

// NeedsPassphrase reports whether the stack would be encrypted with a passphrase that nobody has given.
func (b *Backend) NeedsPassphrase() bool {
	_, inEnvironment := os.LookupEnv("PULUMI_CONFIG_PASSPHRASE")
	if inEnvironment || os.Getenv("PULUMI_CONFIG_PASSPHRASE_FILE") != "" || b.Passphrase != "" {
		return false
	}
	if b.SecretsProvider == "" || b.SecretsProvider == "default" {
		return !strings.HasPrefix(b.url, "http")
	}
	return b.SecretsProvider == "passphrase"
}

func (b *Backend) pulumi(ctx context.Context, dir, stdin string, args ...string) (string, error) {
	c := command{name: "pulumi", dir: dir, stdin: stdin, args: append(args, "--non-interactive"), env: []string{"PULUMI_SKIP_UPDATE_CHECK=true"}}
	if b.Passphrase != "" {
		c.env = append(c.env, "PULUMI_CONFIG_PASSPHRASE="+b.Passphrase)
	}
	return run(ctx, c)
}

// createStack refuses a name that the backend knows: that state may be a running cluster's.
func (j *job) createStack(ctx context.Context) error {
	args := []string{"stack", "init", j.stack, "--no-select"}
	if j.Backend.SecretsProvider != "" {
		args = append(args, "--secrets-provider="+j.Backend.SecretsProvider)
	}
	if _, err := j.Backend.pulumi(ctx, j.Folder.Path, "", args...); err != nil {
		return fmt.Errorf("cannot create stack %s. If it exists, choose another name, or remove an unused one with `pulumi stack rm` (%w)", j.stack, err)
	}
	j.undo = append(j.undo, func() error {
		_, err := j.Backend.pulumi(context.WithoutCancel(ctx), j.Folder.Path, "", "stack", "rm", j.stack, "--yes", "--preserve-config")
		return err
	})
	return nil
}

func (j *job) selectStack(ctx context.Context) error {
	_, err := j.Backend.pulumi(ctx, j.Folder.Path, "", "stack", "select", j.stack)
	return err
}

// setSecret sends the value on standard input, where no other user can see it.
func (j *job) setSecret(ctx context.Context, key, value string) error {
	_, err := j.Backend.pulumi(ctx, j.Folder.Path, value, "config", "set", "--secret", "--stack", j.stack, key)
	return err
}

// newAgeKey is the key store of a stack that has no key yet.
type newAgeKey struct{ *job }

func (newAgeKey) Load(context.Context) (string, error) { return "", nil }

func (k newAgeKey) Save(ctx context.Context, key string) error {
	return k.setSecret(ctx, "ageKey", key)
}
