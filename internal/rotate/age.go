package rotate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"filippo.io/age"

	"coldstart/internal/atomicfile"
	"coldstart/internal/secrets"
	"coldstart/internal/secrets/needs"
	"coldstart/internal/settings"
)

// BeginAge gives Flux a new age key beside the old, and encrypts the stack's files
// to the new one. If a rotation has begun, it goes on with that one's key.
func (r Rotation) BeginAge(ctx context.Context) error {
	key := r.Settings.AgeKey.Reveal()
	recipients, err := needs.Recipients(key)
	if err := errors.Join(err, r.requireUpdate(ctx)); err != nil {
		return err
	}
	unlock, err := atomicfile.Lock(ctx, r.CLI.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	vault, err := secrets.Open(r.CLI.Dir, r.Settings)
	if err != nil {
		return err
	}
	if len(recipients) < 2 {
		identity, err := age.GenerateX25519Identity()
		if err != nil {
			return err
		}
		if err := r.CLI.SetSecret(ctx, "ageKey", identity.String()+"\n"+key); err != nil {
			return err
		}
	}
	if err := r.handToFlux(ctx, r.secretTiers()...); err != nil {
		return fmt.Errorf("%w\nNo file was encrypted again; put the cause right, and run this command again", err)
	}
	recipient, err := vault.Rekey(ctx, secrets.PulumiConfig{ProjectDir: r.CLI.Dir, Settings: r.Settings})
	if err != nil {
		return err
	}
	r.sayf("Flux has both keys, and %s is now encrypted to %s.\nCommit and push gitops/ with %s, then run: coldstart rotate age --finish --stack %s",
		needs.Folder(r.CLI.Stack, false), recipient, settings.FileName(r.CLI.Stack), r.CLI.Stack)
	return nil
}

// FinishAge takes the old key away, once nothing on the branch needs it.
func (r Rotation) FinishAge(ctx context.Context) error {
	key := r.Settings.AgeKey.Reveal()
	recipients, err := needs.Recipients(key)
	if err := errors.Join(err, r.requireUpdate(ctx)); err != nil {
		return err
	}
	if len(recipients) > 1 {
		if err := r.requireRekeyed(ctx, recipients); err != nil {
			return fmt.Errorf("the old key is still needed, so nothing was changed: %w", err)
		}
		words := strings.Fields(key)
		first := words[slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "AGE-SECRET-KEY-1") })]
		if err := r.CLI.SetSecret(ctx, "ageKey", first); err != nil {
			return err
		}
	}
	if err := r.handToFlux(ctx, append([]string{source}, r.secretTiers()...)...); err != nil {
		return fmt.Errorf("%w\nPut the cause right, and run this command again", err)
	}
	r.done("Flux decrypts with " + recipients[0] + " alone. Git's history still opens with the old key, so change the values if it leaked.")
	return nil
}

func (r Rotation) secretTiers() []string {
	const kind = "kustomizations.kustomize.toolkit.fluxcd.io/"
	if r.Settings.Recovery.HoldApps {
		return []string{kind + "secrets"}
	}
	return []string{kind + "secrets", kind + "apps-secrets"}
}

// requireRekeyed compares with the branch even under git.allowDrift, since that is what Flux decrypts.
func (r Rotation) requireRekeyed(ctx context.Context, recipients []string) error {
	files, err := needingOldKey(os.DirFS(r.CLI.Dir), r.CLI.Stack, recipients)
	if err != nil {
		return err
	}
	if len(files) > 0 {
		return fmt.Errorf("only it opens %s. Run `coldstart rotate age` again, and encrypt files of your own to %s with sops", strings.Join(files, ", "), recipients[0])
	}
	source := r.Source(ctx, r.CLI.Dir)
	if source.Err != nil {
		return source.Err
	}
	if len(source.Differing) > 0 {
		return fmt.Errorf("gitops/ here differs from %s, which Flux follows; commit and push first", r.Settings.Git.Branch)
	}
	return nil
}

// needingOldKey returns the stack's files that name a later recipient and not the first.
func needingOldKey(project fs.FS, stack string, recipients []string) (files []string, err error) {
	own := needs.Folder(stack, false)
	err = fs.WalkDir(project, "gitops", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err == nil && entry.IsDir() && path.Dir(name) == path.Dir(own) && name != own:
			return fs.SkipDir // another stack's
		case err != nil || !entry.Type().IsRegular():
			return err
		}
		text, err := fs.ReadFile(project, name)
		names := func(recipient string) bool { return bytes.Contains(text, []byte(recipient)) }
		if !names(recipients[0]) && slices.ContainsFunc(recipients[1:], names) {
			files = append(files, name)
		}
		return err
	})
	return files, err
}
