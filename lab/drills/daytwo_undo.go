//go:build linux

package drills

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"coldstart/lab/harness"
)

func init() {
	register(Drill{Name: "undo-removal", Setup: dayTwo, Run: intact(undoRemoval),
		Claim: "a removal of two servers fails halfway and is undone: the one that left is refused by name, and the other goes back to work"})
	register(Drill{Name: "regrow-and-back-out", Setup: dayTwo, Run: intact(regrowAndBackOut),
		Claim: "servers go from 3 to 1, fail halfway back to 3, and are removed again; the one that had joined leaves etcd before its VM goes"})
}

func undoRemoval(ctx context.Context, l *harness.Lab) error {
	three := slices.Clone(l.Settings.Servers)
	// Nodes leave in the order of their names.
	slices.SortFunc(three[1:], byName)
	left, stuck := three[1], three[2]
	storage := []string{"nodes.longhorn.io/" + stuck.Name, "-n", "longhorn-system"}
	return steps(
		kubectlStep(ctx, l, "run", "stubborn", "-n", "default", "--image=stubborn:1", "--overrides", fmt.Sprintf(stubborn, stuck.Name)),
		func() error { return l.EditStack(listing("servers", three[0]), removing(left, stuck)) },
		func() error {
			// With this flag Pulumi goes on to its deletions, and still must not take the member's VM.
			return harness.Refused(l.Up(ctx, "--continue-on-error"))(stuck.Name+" did not drain", "default/stubborn", "no VM was deleted")
		},
		func() error {
			_, err := l.Node(stuck.Name)
			return err
		},
		kubectlStep(ctx, l, "delete", "pod", "stubborn", "-n", "default"),

		// The failed step has tidied up after itself. This is what one that was cut off leaves behind.
		kubectlStep(ctx, l, "patch", "node", stuck.Name, "--type=merge", "-p",
			`{"metadata": {"annotations": {"coldstart.dev/cordoned": "true"}}, "spec": {"unschedulable": true}}`),
		kubectlStep(ctx, l, append([]string{"patch", "--type=merge", "-p",
			`{"metadata": {"annotations": {"coldstart.dev/allowed-scheduling": "true"}}, "spec": {"evictionRequested": true, "allowScheduling": false}}`,
		}, storage...)...),

		func() error { return l.EditStack(listing("servers", three...), "remove=") },
		func() error {
			return harness.Refused(l.Up(ctx))(left.Name, "has already been taken out of the cluster")
		},
		func() error { return apply(ctx, l, fmt.Sprint("servers[1].generation=", left.Generation+1)) },
		func() error {
			state, err := l.Kubectl(ctx, append([]string{"get", "-o", "jsonpath={.spec.evictionRequested} {.spec.allowScheduling}"}, storage...)...)
			if err == nil && strings.TrimSpace(state) != "false true" {
				err = fmt.Errorf("on %s, Longhorn's evictionRequested and allowScheduling are %s", stuck.Name, state)
			}
			return errors.Join(err, volumesHaveReplicas(ctx, l))
		},
	)
}

func regrowAndBackOut(ctx context.Context, l *harness.Lab) error {
	three, version := slices.Clone(l.Settings.Servers), l.Settings.Versions.K3s
	// Servers join in the order of their names.
	slices.SortFunc(three[1:], byName)
	joins, fails := three[1].Name, three[2].Name
	shrink := reaches(ctx, l, listing("servers", three[0]), removing(three[1:]...), "timeouts.join=")
	failToGrow := func(patience string) func() error {
		return func() error {
			l.ServeK3s(version, brokenOn(fails, version))
			defer l.ServeK3s(version, nil)
			if err := l.EditStack(listing("servers", three...), "remove=", "timeouts.join="+patience); err != nil {
				return err
			}
			return harness.Refused(l.Up(ctx))("is not serving on " + fails)
		}
	}
	return steps(
		shrink,
		failToGrow("60s"),
		kubectlStep(ctx, l, "get", "node", joins),
		failToGrow("10s"), // A retry gets as far, and is not refused for the earlier removal.
		shrink,
		reaches(ctx, l, listing("servers", three...), "remove="),
	)
}
