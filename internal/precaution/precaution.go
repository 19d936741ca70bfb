// Package precaution does what a plan asks for before its update begins, once nothing is left to refuse. None of it can be a step.
package precaution

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"coldstart/components/record"
	"coldstart/components/shell"
	"coldstart/internal/observe"
	"coldstart/internal/plan"
	"coldstart/internal/pve"
	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

// Take copies the snapshots of the servers that leave, and lets Proxmox delete the VMs that never booted.
func Take(ctx context.Context, stack observe.Reader, p plan.Plan) (warnings []string, err error) {
	if warnings, err = keepSnapshots(ctx, stack, p.Snapshots); err != nil {
		return nil, fmt.Errorf("no node has left the cluster, because %w", err)
	}
	// The plugin cannot lift the protection itself, since each of its updates of such a VM tries the same start again.
	for _, vm := range p.Unprotect {
		if err := stack.Proxmox().Configure(ctx, vm, pve.Config{"protection": "0"}); err != nil {
			return nil, fmt.Errorf("cannot lift the protection of the blank VM %d, to make it again: %w", vm.ID, err)
		}
	}
	return warnings, nil
}

//go:embed snapshot_receive.sh
var receiveScript string

// keepSnapshots copies the snapshots that were taken on request, from each server that leaves to the first
// that stays and answers. They pass through this machine, because no server can log in to another.
func keepSnapshots(ctx context.Context, stack observe.Reader, move plan.SnapshotMove) (warnings []string, err error) {
	if len(move.From) == 0 || len(move.To) == 0 {
		return nil, nil
	}
	s := stack.Settings
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timeouts.Boot, errors.New("it took longer than timeouts.boot"))
	defer cancel()
	keeper, err := dialAny(ctx, stack, move.To)
	if err != nil {
		return nil, err
	}
	defer keeper.Close()
	for _, n := range move.From {
		leaver, err := stack.Dial(ctx, n)
		if err != nil { // the port forward of a removed VM has left the stack file with it
			leaver, err = keeper.DialPeer(ctx, s, n)
		}
		if err != nil {
			warnings = append(warnings, n.Name+" does not answer over SSH, so any etcd snapshot that only it has is lost with it")
			continue
		}
		err = copySnapshots(ctx, leaver, keeper)
		leaver.Close()
		if err != nil {
			return nil, fmt.Errorf("the etcd snapshots of %s could not be copied to a server that stays: %w\nMend that and run pulumi up again. "+
				"To give them up, delete them from %s on %s, or switch it off", n.Name, err, record.SnapshotFolder, n.Name)
		}
	}
	return warnings, nil
}

func dialAny(ctx context.Context, stack observe.Reader, servers []settings.Node) (*remote.Shell, error) {
	failures := errors.New("none of the servers that stay answers over SSH. Start them, then run pulumi up again")
	for _, n := range servers {
		login, err := stack.Dial(ctx, n)
		if err == nil {
			return login, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

// requestedSnapshots returns "SIZE NAME" for each whole snapshot on a server, except the scheduled ones.
func requestedSnapshots(ctx context.Context, server *remote.Shell) ([]string, error) {
	printed, err := server.Run(ctx, `[[ ! -d $FOLDER ]] || find "$FOLDER/" -maxdepth 1 -type f ! -name "$SCHEDULED*" ! -name '*.part' -printf '%s %f\n'`,
		map[string]string{"FOLDER": record.SnapshotFolder, "SCHEDULED": record.ScheduledSnapshot})
	return strings.FieldsFunc(string(printed), func(r rune) bool { return r == '\n' }), err
}

func copySnapshots(ctx context.Context, from, to *remote.Shell) error {
	wanted, errFrom := requestedSnapshots(ctx, from)
	kept, errTo := requestedSnapshots(ctx, to)
	if err := errors.Join(errFrom, errTo); err != nil {
		return err
	}
	for _, snapshot := range wanted {
		if slices.Contains(kept, snapshot) {
			continue
		}
		size, name, _ := strings.Cut(snapshot, " ")
		content, sink := io.Pipe()
		go func() {
			sink.CloseWithError(from.Exec(ctx, "sudo -n cat "+shell.Quote(path.Join(record.SnapshotFolder, name)), nil, sink))
		}()
		receive := fmt.Sprintf("sudo -n bash -c %s receive %s %s %s", shell.Quote(receiveScript), record.SnapshotFolder, shell.Quote(name), shell.Quote(size))
		err := to.Exec(ctx, receive, content, io.Discard)
		content.Close()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
