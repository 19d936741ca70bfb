package rotate

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"coldstart/components/fluxspec"
	"coldstart/components/shell"
	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

//go:embed reconcile.sh
var reconcileScript string

const source = "gitrepositories.source.toolkit.fluxcd.io/" + fluxspec.SourceName

// Git makes key Flux's deploy key. Adding it to the git server before, and
// deleting the old one there after, are the user's part.
func (r Rotation) Git(ctx context.Context, key string) error {
	if !r.Settings.Git.UsesSSH() {
		return errors.New("git.url is not SSH, so it has no deploy key; set gitPassword and run `pulumi up`")
	}
	public, err := remote.PublicKey(key)
	if err := errors.Join(err, r.requireUpdate(ctx)); err != nil {
		return err
	}
	next := *r.Settings
	next.GitPrivateKey = settings.NewSecret(key)
	renewed := r.Reader
	renewed.Settings = &next
	if _, err := renewed.Branch(ctx); err != nil {
		return fmt.Errorf("the new key cannot read %s (%w), so nothing was changed. Add it there as a deploy key, beside the old one:\n%s", next.Git.URL, err, public)
	}
	if err := r.CLI.SetSecret(ctx, "gitPrivateKey", key); err != nil {
		return err
	}
	if err := r.handToFlux(ctx, source); err != nil {
		return fmt.Errorf("%w\nKeep the old key on the git server, and run this command again", err)
	}
	r.done("Flux fetches with the new key. Now delete the old deploy key on the git server, and keep this one:\n" + public)
	return nil
}

// requireUpdate refuses a rotation whose update would be refused, before the stack file has the new key.
func (r Rotation) requireUpdate(ctx context.Context) error {
	if err := r.requireCluster(); err != nil {
		return err
	}
	return r.RequireUpdatable(ctx)
}

// handToFlux runs an update, and then has Flux prove that the objects work with what it was given.
func (r Rotation) handToFlux(ctx context.Context, objects ...string) error {
	if err := r.CLI.Up(ctx, r.Out); err != nil {
		return err
	}
	login, err := r.DialServer(ctx)
	if err != nil {
		return err
	}
	defer login.Close()
	_, err = login.Run(ctx, reconcileScript, map[string]string{
		"NAMESPACE": fluxspec.Namespace, "OBJECTS": strings.Join(objects, "\n"), "TIMEOUT": shell.Seconds(r.Settings.Timeouts.Network),
	})
	return err
}
