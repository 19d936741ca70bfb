//go:build linux

package drills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	for _, r := range releases {
		setup := func(edits ...string) *Setup {
			return &Setup{Stack: "prod", Prepare: r.prepare, Deadline: 40 * time.Minute, Set: with(lean, edits...)}
		}
		register(Drill{
			Name:  r.drill,
			Claim: fmt.Sprintf("today's code takes over a cluster of %.7s in the middle of a removal, and keeps every VM, claim and secret", r.commit),
			Setup: setup("nodeDefaults.protect=false", "workers=["+leftWorker+", "+stuckWorker+"]"), Run: r.takeOver(halfRemoveWorkers),
		})
		register(Drill{
			Name: r.drill + "-at-rest", Claim: "the same holds for a protected cluster with no work left over",
			Setup: setup("workers=[" + stuckWorker + "]"), Run: r.takeOver(func(context.Context, *harness.Lab) error { return nil }),
		})
	}
}

const (
	leftWorker  = "{name: worker-1, address: 192.168.2.13, vmId: 213, host: pve1, disks: []}"
	stuckWorker = "{name: worker-2, address: 192.168.2.14, vmId: 214, host: pve2}"
)

// takeOver builds a cluster with the release, lets leaveWork run with the release too, and upgrades.
func (r release) takeOver(leaveWork drillFunc) drillFunc {
	return func(ctx context.Context, l *harness.Lab) error {
		if r.outdated {
			l.Proxmox.Grant("Sys.Console") // for the host's physical CD drive
		}
		return steps(func() error { return l.Converge(ctx) }, func() error { return leaveWork(ctx, l) }, func() error { return intact(r.upgrade)(ctx, l) })
	}
}

// upgrade takes today's code, and compares the cluster before and after its update.
func (r release) upgrade(ctx context.Context, l *harness.Lab) error {
	before, err := takeInventory(ctx, l)
	if err != nil {
		return err
	}
	if r.outdated && (before.physicalDrives == 0 || !before.releaseInState) {
		return errors.New("the release left no physical CD drive, or no Helm release in state, so the drill cannot show them go")
	}
	if err := takeTodaysCode(ctx, l); err != nil {
		return err
	}
	preview, err := l.Preview(ctx)
	plan := planLines(preview)
	if err != nil || len(plan) == 0 {
		return cmp.Or(err, errors.New("the preview does not open with a plan"))
	}
	l.Progress.Notef("plan: %s", strings.Join(plan, "; "))
	cordoned, err := watchCordons(ctx, l, func() error {
		if err := apply(ctx, l); err != nil || !strings.Contains(preview, "tiers to the next update") {
			return err
		}
		return apply(ctx, l)
	})
	if err != nil {
		return err
	}
	if err := tiersReady(ctx, l); err != nil {
		return err
	}
	after, err := takeInventory(ctx, l)
	if err != nil {
		return err
	}
	l.Progress.Notef("compared %d VMs, and %d claims, secrets and other objects", len(before.machines), len(before.objects))
	return errors.Join(after.keeps(before), r.allows(after.disturbed(before, cordoned), plan), after.isUpgraded(), volumesHaveReplicas(ctx, l))
}

// halfRemoveWorkers leaves two removals unfinished: worker-1 has left the cluster but
// still has its VM, and worker-2 is still a member.
func halfRemoveWorkers(ctx context.Context, l *harness.Lab) error {
	kubectl := func(args ...string) func() error {
		return func() error {
			_, err := l.Kubectl(ctx, args...)
			return err
		}
	}
	const unmanaged = `{"spec":{"nodeName":"worker-2","terminationGracePeriodSeconds":0}}`
	l.Proxmox.Revoke("VM.Allocate")
	return steps(
		func() error { return l.EditStack("workers=["+stuckWorker+"]", "remove=[worker-1]") },
		func() error { return harness.Refused(l.Up(ctx))("worker-1/vm", "VM.Allocate") },
		func() error {
			l.Proxmox.Grant("VM.Allocate")
			return l.EditStack("workers=[]", "remove=[worker-1, worker-2]", "timeouts.drain=30s")
		},
		kubectl("run", "unmanaged", "-n", "default", "--image=unmanaged:1", "--overrides", unmanaged),
		func() error { return harness.Refused(l.Up(ctx))("worker-2 did not drain") },
		kubectl("delete", "pod", "unmanaged", "-n", "default"),
		func() error { return l.EditStack("timeouts.drain=") },
		func() error {
			nodes, err := l.Kubectl(ctx, "get", "nodes", "-o", "name")
			if vms := len(l.Proxmox.Guests()); err == nil && (vms != 5 || strings.Contains(nodes, "worker-1") || !strings.Contains(nodes, "worker-2")) {
				err = fmt.Errorf("the removal is not half finished: there are %d VMs, and the Nodes %q", vms, strings.Fields(nodes))
			}
			return err
		},
	)
}

var planPattern = regexp.MustCompile(`Plan for stack \S+:((?:\n\s+- .*)+)`)

// planLines returns the items of the plan that a preview opens with.
func planLines(preview string) (lines []string) {
	if plan := planPattern.FindStringSubmatch(preview); plan != nil {
		for line := range strings.Lines(strings.TrimSpace(plan[1])) {
			lines = append(lines, strings.TrimPrefix(strings.TrimSpace(line), "- "))
		}
	}
	return lines
}

// watchCordons returns the nodes that were cordoned, as every drain begins, while operate ran.
func watchCordons(ctx context.Context, l *harness.Lab, operate func() error) ([]string, error) {
	polling, stop := context.WithCancel(ctx)
	cordoned := map[string]bool{}
	var wg sync.WaitGroup
	wg.Go(func() {
		for proc.Sleep(polling, 200*time.Millisecond) {
			var nodes corev1.NodeList
			_ = l.Get(polling, "/api/v1/nodes?fieldSelector=spec.unschedulable%3Dtrue", &nodes)
			for _, node := range nodes.Items {
				cordoned[node.Name] = true
			}
		}
	})
	err := operate()
	stop()
	wg.Wait()
	return slices.Collect(maps.Keys(cordoned)), err
}
