//go:build linux

package drills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proxmox"
)

// guardLab is like proxmoxLab, for drills that replace its worker. It has one optional tier.
var guardLab = &Setup{Stack: proxmoxLab.Stack, Set: with(proxmoxLab.Set, "platform.imageAutomation.enabled=true")}

// guarded wraps a drill in guardLab that must leave the server's VM alone, and nothing to do.
func guarded(run drillFunc) drillFunc {
	return func(ctx context.Context, l *harness.Lab) error {
		var server proxmox.VM
		return steps(
			func() error { return buildOnce(ctx, l) },
			func() (err error) { server, err = l.VM(protectedServer); return err },
			func() error { return run(ctx, l) },
			vmIs(l, protectedServer, "the same VM", func(vm proxmox.VM) bool { return vm.Incarnation == server.Incarnation }),
			func() error { return nodesAsListed(ctx, l) },
			previewIsEmpty(ctx, l),
		)
	}
}

// withoutWorker are the edits that remove guardLab's worker.
var withoutWorker = []string{"workers=", "remove=[" + plainWorker + "]"}

func raiseWorker(l *harness.Lab) string {
	return fmt.Sprint("workers[0].generation=", l.Settings.Workers[0].Generation+1)
}

// keeping is a step that requires that look finds the same after another step as before it, even if that one fails.
func keeping(look func() ([]string, error), step func() error) func() error {
	return func() error {
		before, err := look()
		if err != nil {
			return err
		}
		outcome := step()
		after, err := look()
		if err == nil && !slices.Equal(before, after) {
			both := func(item string) bool { return slices.Contains(before, item) && slices.Contains(after, item) }
			err = fmt.Errorf("%q became %q, and should not have changed", slices.DeleteFunc(slices.Clone(before), both), slices.DeleteFunc(slices.Clone(after), both))
		}
		return errors.Join(err, outcome)
	}
}

// sparing is a step that requires that another makes, deletes and restarts no VM, stops no k3s, and takes no Node out.
func sparing(ctx context.Context, l *harness.Lab, step func() error) func() error {
	return keeping(func() (all []string, err error) {
		for _, guest := range l.Proxmox.Guests() {
			vm, _ := l.Proxmox.VM(guest.ID())
			process, _ := l.Exec(vm.Name, "systemctl", "show", "--property", "InvocationID", "k3s", "k3s-agent") // nothing, while it is off
			all = append(all, fmt.Sprintf("VM %s: incarnation %d, boot %d, %s", vm.Name, vm.Incarnation, vm.Boots, strings.Fields(process)))
		}
		if all == nil {
			return nil, nil
		}
		nodes, err := l.Kubectl(ctx, "get", "nodes", "-o", "jsonpath={range .items[*]}node/{.metadata.name}/{.metadata.uid} {end}")
		return append(all, strings.Fields(nodes)...), err
	}, step)
}

// inVain is a step that requires another to be refused with each phrase, and to change no machine and nothing in state.
func inVain(ctx context.Context, l *harness.Lab, step func() error, phrases ...string) func() error {
	return sparing(ctx, l, keeping(func() ([]string, error) { return stateOf(ctx, l) }, refusedWith(step, phrases...)))
}

// trying is a step that edits the stack file for the time of another.
func trying(l *harness.Lab, step func() error, edits ...string) func() error {
	return func() error {
		original, err := l.ReadStack()
		if err != nil {
			return err
		}
		return cmp.Or(steps(editing(l, edits...), step), l.WriteStack(original))
	}
}

func editing(l *harness.Lab, edits ...string) func() error {
	return func() error { return l.EditStack(edits...) }
}

// during is a step that runs others while Proxmox serves no call.
func during(l *harness.Lab, outage proxmox.Outage, all ...func() error) func() error {
	return func() error {
		l.Proxmox.SetOutage(outage)
		defer l.Proxmox.SetOutage(proxmox.NoOutage)
		return steps(all...)
	}
}

// rebuilding is a step that requires that another gives a node a new VM.
func rebuilding(l *harness.Lab, node string, step func() error) func() error {
	return func() error {
		old, _ := l.VM(node) // it may have none
		return steps(step, vmIs(l, node, "a new VM that runs", func(vm proxmox.VM) bool { return vm.Incarnation > old.Incarnation && vm.Running }))
	}
}
