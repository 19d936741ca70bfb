// Package rotate replaces a stack's keys in three moves: add the new key, see it
// work, and only then revoke the old one. No VM is replaced or restarted.
package rotate

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"

	"coldstart/components/record"
	"coldstart/internal/live"
	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

var (
	//go:embed authorise.sh
	authoriseScript string
	//go:embed revoke.sh
	revokeScript string
)

// keyRecord lists, on each node, every key that the stack has used.
const keyRecord = "/var/lib/coldstart/ssh-keys"

// Rotation is an open stack, and where to report progress.
type Rotation struct {
	*live.Stack
	Out io.Writer
}

func (r Rotation) sayf(format string, args ...any) { _, _ = fmt.Fprintf(r.Out, format+"\n", args...) }

func (r Rotation) done(what string) {
	r.sayf("%s\nCommit %s, and refresh the kit: coldstart kit write --stack %s", what, settings.FileName(r.CLI.Stack), r.CLI.Stack)
}

func (r Rotation) requireCluster() error {
	if r.Kubeconfig == "" {
		return fmt.Errorf("stack %s is not up, so there is nothing to rotate; set the key with `pulumi config set --secret`", r.CLI.Stack)
	}
	return nil
}

// SSH makes key the one that logs in to the nodes. Every node must be up. After
// a failure, run it again with any key: the nodes remember which ones to revoke.
func (r Rotation) SSH(ctx context.Context, key string) error {
	if err := r.requireCluster(); err != nil {
		return err
	}
	old := r.Settings.SSHPrivateKey.Reveal()
	oldPublic, errOld := remote.PublicKey(old)
	newPublic, errNew := remote.PublicKey(key)
	if err := errors.Join(errOld, errNew); err != nil {
		return err
	}
	// The bastion is not ours to change, so it keeps the key that it knows.
	next := *r.Settings
	keepsOld := next.SSH.Bastion.Host != "" && !next.BastionPrivateKey.IsSet()
	if keepsOld {
		next.BastionPrivateKey = next.SSHPrivateKey
	}
	next.SSHPrivateKey = settings.NewSecret(key)
	renewed := &live.Stack{CLI: r.CLI, Settings: &next, State: r.State}
	vars := map[string]string{"OWNER": next.SSH.User, "OLD": oldPublic, "NEW": newPublic, "RECORD": keyRecord, "MARK": record.ListedKeyMark}

	if err := onEveryNode(ctx, r.Stack, "true", nil); err != nil {
		return fmt.Errorf("a node that misses the new key would be locked out, so nothing was changed:\n%w", err)
	}
	if err := onEveryNode(ctx, r.Stack, authoriseScript, vars); err != nil {
		return fmt.Errorf("the old key is still the stack's:\n%w", err)
	}
	if err := onEveryNode(ctx, renewed, "true", nil); err != nil {
		return fmt.Errorf("the new key does not log in everywhere, so the old one is still the stack's:\n%w", err)
	}
	r.sayf("The new key logs in to all %d nodes.", len(next.Nodes()))
	if keepsOld {
		if err := r.CLI.SetSecret(ctx, "bastionPrivateKey", old); err != nil {
			return err
		}
		r.sayf("The bastion still takes the old key, which is now bastionPrivateKey; change that one yourself.")
	}
	if err := r.CLI.SetSecret(ctx, "sshPrivateKey", key); err != nil {
		return err
	}
	if err := onEveryNode(ctx, renewed, revokeScript, vars); err != nil {
		return fmt.Errorf("the new key is the stack's, but the old one is not yet revoked; run this command again:\n%w", err)
	}
	if err := updateCloudInit(ctx, renewed, newPublic); err != nil {
		return fmt.Errorf("the old key is revoked, but Proxmox could give it back to a node through cloud-init; run this command again:\n%w", err)
	}
	outcome := "The old key is revoked."
	if slices.Contains(next.SSH.AuthorizedKeys, oldPublic) {
		outcome = "The old key still logs in, because ssh.authorizedKeys lists it; to revoke it, take it off that list and run pulumi up."
	}
	r.done(outcome + " The new one is " + newPublic)
	return nil
}

func onEveryNode(ctx context.Context, stack *live.Stack, script string, vars map[string]string) (failures error) {
	for _, n := range stack.Settings.Nodes() {
		_, err := stack.Run(ctx, n, script, vars)
		failures = errors.Join(failures, err)
	}
	return failures
}
