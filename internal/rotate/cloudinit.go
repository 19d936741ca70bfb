package rotate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"coldstart/internal/observe"
	"coldstart/internal/pve"
	"coldstart/internal/settings"
)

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
