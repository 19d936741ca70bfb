//go:build linux

package drills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{Name: "pulumi-flags", Setup: guardLab, Run: guarded(pulumiFlags),
		Claim: "--replace is refused; --target, --exclude and --continue-on-error delete no member's VM and restart no undrained node, and a plain up finishes the work"})
}

func pulumiFlags(ctx context.Context, l *harness.Lab) error {
	const (
		vm          = "**::cluster/" + plainWorker + "/vm"
		targetVM    = "--target " + vm
		skipRetire  = "--exclude **/retire-*-joins"
		skipDrain   = "--exclude **/drain"
		carryOn     = "--continue-on-error"
		onlyRestart = "--target **/restart"
	)
	// The refusal is Pulumi's or the program's, and names the resource either way.
	replace := func(urn string, flags ...string) func() error {
		_, name, _ := strings.Cut(urn, "::")
		return inVain(ctx, l, pulumiStep(ctx, l, with([]string{"up", "--yes", "--skip-preview", "--replace", urn}, flags...)...), name)
	}
	// A pod that no drain may delete is on the worker, so whatever stops the worker has skipped a step or ignored its failure.
	withstands := func(edits []string, flags ...string) error {
		pod := kubectlStep(ctx, l, "run", "stubborn", "-n", "default", "--image=stubborn:1", "--overrides", fmt.Sprintf(stubborn, plainWorker))
		all := []func() error{editing(l, with(edits, "timeouts.drain=10s")...), func() error { return proc.Wait(ctx, "the pod", time.Minute, pod) }}
		for _, flag := range flags {
			all = append(all, sparing(ctx, l, func() error {
				l.Progress.Notef("up %s, after %s", flag, edits)
				// It may fail or succeed, as long as the program runs on sound state.
				if output, err := l.Up(ctx, strings.Fields(flag)...); !strings.Contains(output, "Plan for stack") || strings.Contains(output, "snapshot integrity") {
					return cmp.Or(err, errors.New(output))
				}
				return nil
			}))
		}
		return steps(append(all, kubectlStep(ctx, l, "delete", "pod", "stubborn", "-n", "default"), upAfter(ctx, l, "timeouts.drain="),
			func() error { return nodesAsListed(ctx, l) }, previewIsEmpty(ctx, l))...)
	}
	memory := int(l.Settings.Workers[0].Memory) + 1024
	return steps(
		replace(vm),
		replace(vm, "--ignore-protect"),
		replace("**::cluster/server-token"),
		replace("**::cluster/"+plainWorker+"/k3s"),
		replace("**Kustomization::cluster/tiers/image-automation"),

		rebuilding(l, plainWorker, func() error { return withstands([]string{raiseWorker(l)}, targetVM, skipRetire, carryOn, targetVM) }),
		replace(vm),
		replace(vm, "--ignore-protect"),
		// State now holds the records of a finished retirement, which must not count for the next.
		rebuilding(l, plainWorker, func() error { return withstands([]string{raiseWorker(l)}, targetVM, skipRetire, skipDrain) }),

		func() error {
			return withstands([]string{fmt.Sprint("workers[0].memory=", memory)}, onlyRestart, skipDrain, onlyRestart)
		},
		vmHasMemory(l, plainWorker, memory),

		trying(l, func() error { return withstands(withoutWorker, targetVM, skipRetire, carryOn, targetVM) }),
		upAfter(ctx, l),
	)
}
