package kit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"coldstart/internal/atomicfile"
	"coldstart/internal/run"
	"coldstart/internal/settings"
)

// Restore makes the kit's stack in the current backend, and writes its passphrase,
// if it has one, to passphrasePath. It overwrites no state and no file. It sets
// the passphrase in this process's environment, for Pulumi.
func (k *Kit) Restore(ctx context.Context, projectDir, passphrasePath string, out io.Writer) error {
	if _, err := os.Stat(filepath.Join(projectDir, "Pulumi.yaml")); err != nil {
		return fmt.Errorf("run this in a clone of the project: %w", err)
	}
	if _, problems := settings.Parse(k.Stack, k.files[stackFile]); problems.Err() != nil {
		return fmt.Errorf("the kit's stack file does not fit this release; check out the commit that it was written at:\n%w", problems.Err())
	}
	pulumi := run.Pulumi{Dir: projectDir, Stack: k.Stack}
	if _, err := pulumi.Backend(ctx); err != nil {
		return fmt.Errorf("%w\nChoose where the state is to live first, for example with `pulumi login --local`", err)
	}
	passphrase, hasPassphrase := k.files[passphraseFile]
	if hasPassphrase {
		if err := os.Setenv("PULUMI_CONFIG_PASSPHRASE", string(passphrase)); err != nil {
			return err
		}
	}
	exists, err := requireEmpty(ctx, pulumi)
	if err != nil {
		return err
	}
	if hasPassphrase {
		if err := savePassphrase(passphrasePath, passphrase); err != nil {
			return err
		}
	}
	note, err := k.placeStackFile(projectDir)
	if err != nil {
		return err
	}
	if !exists {
		if _, err := pulumi.Run(ctx, "", "stack", "init"); err != nil {
			return err
		}
	}
	if _, err := pulumi.Run(ctx, string(k.files[stateFile]), "stack", "import"); err != nil {
		return err
	}

	_, _ = fmt.Fprintf(out, "Restored the state of %s as it was on %s.\n%s", k.Stack, k.Written.Format(time.DateTime+" MST"), note)
	if last, _ := readReceipt(projectDir, k.Stack); last.Written.After(k.Written) && last.Fingerprint != k.Fingerprint {
		_, _ = fmt.Fprintf(out, "A newer kit was written on %s, to %s. Use that one if you can, and read the preview with care if you cannot.\n", last.Written.Format(time.DateOnly), last.File)
	}
	if hasPassphrase {
		_, _ = fmt.Fprintf(out, "Its passphrase is in a file; run:\n  export PULUMI_CONFIG_PASSPHRASE_FILE=%q\n", passphrasePath)
	}
	return nil
}

// requireEmpty reports whether the backend has the stack. If it cannot tell, `stack init` will say why.
func requireEmpty(ctx context.Context, pulumi run.Pulumi) (exists bool, err error) {
	text, unreadable := pulumi.Run(ctx, "", "stack", "export")
	var state struct {
		Deployment struct{ Resources []json.RawMessage }
	}
	if unreadable == nil && (json.Unmarshal(text, &state) != nil || len(state.Deployment.Resources) > 0) {
		return true, fmt.Errorf("this backend already has state for stack %s, which may be newer than the kit; nothing was changed. "+
			"To replace it, log in to another backend, or export it and run `pulumi stack rm --force --preserve-config %[1]s`", pulumi.Stack)
	}
	return unreadable == nil, nil
}

func savePassphrase(path string, passphrase []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(bytes.TrimSpace(old), passphrase) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := atomicfile.Create(path, passphrase, 0o600); err != nil {
		return fmt.Errorf("cannot save the stack's passphrase; name a new file with --passphrase-file: %w", err)
	}
	return nil
}

// placeStackFile prefers the clone's, which may be newer, unless it never got the stack's secrets.
func (k *Kit) placeStackFile(projectDir string) (note string, err error) {
	name := settings.FileName(k.Stack)
	path, kits := filepath.Join(projectDir, name), k.files[stackFile]
	clones, err := os.ReadFile(path)
	switch s, _ := settings.Parse(k.Stack, clones); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Sprintf("The clone had no %s, so it now has the kit's.\n", name), atomicfile.Write(path, kits)
	case err != nil || bytes.Equal(clones, kits):
		return "", err
	case s == nil || !s.SSHPrivateKey.IsSet():
		if err := atomicfile.Write(path+".clone", clones); err != nil {
			return "", err
		}
		return fmt.Sprintf("The clone's %s had no secrets, so it now has the kit's. The other is %[1]s.clone.\n", name), atomicfile.Write(path, kits)
	}
	return fmt.Sprintf("The clone's %s differs from the kit's, which is now %[1]s.kit. Compare them before any update.\n", name), atomicfile.Write(path+".kit", kits)
}
