// Package rotate replaces a stack's keys in three moves: add the new key, see it
// work, and only then revoke the old one. No VM is replaced or restarted.
package rotate

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"coldstart/components/record"
	"coldstart/internal/observe"
	"coldstart/internal/pve"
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
	*observe.Stack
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

// BeginSSH authorises key on every node, and makes it the stack's. The old key still logs in, since the stack file is
// the only place that has the new one. After a failure, run it again with any key: the nodes remember which ones to revoke.
func (r Rotation) BeginSSH(ctx context.Context, key string) error {
	old := r.Settings.SSHPrivateKey.Reveal()
	oldPublic, errOld := remote.PublicKey(old)
	newPublic, errNew := remote.PublicKey(key)
	if err := errors.Join(r.requireCluster(), errOld, errNew); err != nil {
		return err
	}
	// The bastion is not ours to change, so it keeps the key that it knows.
	next := *r.Settings
	keepsOld := next.SSH.Bastion.Host != "" && !next.BastionPrivateKey.IsSet()
	if keepsOld {
		next.BastionPrivateKey = next.SSHPrivateKey
	}
	next.SSHPrivateKey = settings.NewSecret(key)
	renewed := r.Reader
	renewed.Settings = &next

	if err := r.Facts(ctx).EveryNodeAnswers(r.Settings); err != nil {
		return fmt.Errorf("a node that misses the new key would be locked out, so nothing was changed:\n%w", err)
	}
	if err := onEveryNode(ctx, r.Reader, authoriseScript, map[string]string{"OWNER": next.SSH.User, "OLD": oldPublic, "NEW": newPublic, "RECORD": keyRecord}); err != nil {
		return fmt.Errorf("the old key is still the stack's:\n%w", err)
	}
	if err := onEveryNode(ctx, renewed, "true", nil); err != nil {
		return fmt.Errorf("the new key does not log in everywhere, so the old one is still the stack's:\n%w", err)
	}
	if keepsOld {
		if err := r.CLI.SetSecret(ctx, "bastionPrivateKey", old); err != nil {
			return err
		}
		r.sayf("The bastion still takes the old key, which is now bastionPrivateKey; change that one yourself.")
	}
	if err := r.CLI.SetSecret(ctx, "sshPrivateKey", key); err != nil {
		return err
	}
	r.sayf("The new key logs in to all %d nodes, and so does the old one. The new one is %s\nCommit and push %s, then run: coldstart rotate ssh --finish --stack %s",
		len(next.Nodes()), newPublic, settings.FileName(r.CLI.Stack), r.CLI.Stack)
	return nil
}

// FinishSSH revokes every key that the stack has had but its present one, once the branch has that.
func (r Rotation) FinishSSH(ctx context.Context) error {
	public, err := remote.PublicKey(r.Settings.SSHPrivateKey.Reveal())
	if err := errors.Join(r.requireCluster(), err); err != nil {
		return err
	}
	if err := errors.Join(r.requireKeyPushed(ctx), r.Facts(ctx).EveryNodeAnswers(r.Settings)); err != nil {
		return fmt.Errorf("the old key is still needed, so nothing was changed:\n%w", err)
	}
	vars := map[string]string{"OWNER": r.Settings.SSH.User, "NEW": public, "RECORD": keyRecord, "MARK": record.ListedKeyMark}
	if err := onEveryNode(ctx, r.Reader, revokeScript, vars); err != nil {
		return fmt.Errorf("the old key is not yet revoked everywhere; run this command again:\n%w", err)
	}
	if err := updateCloudInit(ctx, r.Stack, public); err != nil {
		return fmt.Errorf("the old key is revoked, but Proxmox could give it back to a node through cloud-init; run this command again:\n%w", err)
	}
	r.sayf("The stack's earlier keys are revoked, but for any that ssh.authorizedKeys lists.\nRefresh the kit: coldstart kit write --stack %s", r.CLI.Stack)
	return nil
}

// requireKeyPushed refuses to depend on a key that `git restore`, or the loss of this machine, would take away.
func (r Rotation) requireKeyPushed(ctx context.Context) error {
	branch, err := r.Branch(ctx)
	if err != nil {
		return fmt.Errorf("cannot read %s, to see that it has the new key: %w", r.Settings.Git.Branch, err)
	}
	if file := settings.FileName(r.CLI.Stack); !branch.HasStackFile(os.ReadFile(filepath.Join(r.CLI.Dir, file))) {
		return fmt.Errorf("%s here is not the one on %s, so the new key may be on this machine alone; commit and push first", file, r.Settings.Git.Branch)
	}
	return nil
}

func onEveryNode(ctx context.Context, stack observe.Reader, script string, vars map[string]string) (failures error) {
	for _, n := range stack.Settings.Nodes() {
		_, err := stack.Run(ctx, n, script, vars)
		failures = errors.Join(failures, err)
	}
	return failures
}

// updateCloudInit puts the new key in place of the stack's earlier ones in each
// VM's cloud-init settings. Cloud-init authorises the keys there again whenever
// it takes a boot for the first, as after any change to those settings.
func updateCloudInit(ctx context.Context, stack *observe.Stack, newKey string) (failures error) {
	vms, api := stack.Settings.VMs(), stack.Proxmox()
	if len(vms) == 0 {
		return nil
	}
	guests, err := api.Guests(ctx)
	if err != nil {
		return err
	}
	for _, n := range vms {
		if err := updateVM(ctx, stack, guests, n, newKey); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", n.Name, err))
		}
	}
	return failures
}

func updateVM(ctx context.Context, stack *observe.Stack, guests []pve.Guest, n settings.Node, newKey string) error {
	i := slices.IndexFunc(guests, func(g pve.Guest) bool { return g.ID == n.VMID && g.Name == n.Name })
	if i < 0 {
		return fmt.Errorf("there is no VM %d of that name in Proxmox", n.VMID)
	}
	record, err := stack.Run(ctx, n, `[[ ! -f $RECORD ]] || cat "$RECORD"`, map[string]string{"RECORD": keyRecord})
	if err != nil {
		return err
	}
	config, err := stack.Proxmox().Config(ctx, guests[i])
	if err != nil {
		return err
	}
	keys := slices.DeleteFunc(config.SSHKeys(), func(key string) bool {
		for used := range strings.Lines(string(record)) {
			if used = strings.TrimSpace(used); used != "" && strings.Contains(key, used) {
				return true
			}
		}
		return strings.Contains(key, newKey)
	})
	return stack.Proxmox().Configure(ctx, guests[i], pve.Config{"sshkeys": pve.EncodeSSHKeys(append(keys, newKey))})
}
