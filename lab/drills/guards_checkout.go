//go:build linux

package drills

import (
	"context"
	"os/exec"

	"coldstart/lab/harness"
	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{Name: "stale-checkout", Setup: guardLab, Run: guarded(staleCheckout), Last: true,
		Claim: "a stack file that is behind the branch is refused; an edit on top of the newest passes, and its plan names what it takes away or lets in"})
}

func staleCheckout(ctx context.Context, l *harness.Lab) error {
	_, key, err := machine.NewKey()
	if err != nil {
		return err
	}
	git := func(args ...string) func() error {
		return func() error {
			_, err := proc.Output(exec.CommandContext(ctx, "git", append([]string{"-C", l.Dir}, args...)...))
			return err
		}
	}
	push := func() error { return l.Push(ctx, "A colleague's commit") }
	up := upAfter(ctx, l)
	return steps(
		push,
		editing(l, "workers[0].protect=true"),
		push,
		func() error { return l.FurnishShell(ctx) },
		up,
		git("reset", "--hard", "HEAD~"),
		inVain(ctx, l, up, "nothing was changed", "Pulumi."+l.Stack+".yaml", "Pull first"),
		git("pull", "--ff-only"),
		push, // The checkout is behind again, by a commit that leaves the stack file alone.
		up,

		trying(l, inVain(ctx, l, up, "nothing was changed", "versions.longhorn"), "versions.longhorn=1.12.0"),
		editing(l, "platform.imageAutomation.enabled=false", "workers[0].protect=false", "ssh.authorizedKeys=["+key+"]"),
		saying(ctx, l.Up, "remove the tiers image-automation", "lift the protection of "+plainWorker, "authorise the SSH keys"),
	)
}
