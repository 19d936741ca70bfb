//go:build linux

package drills

import (
	"context"
	"strings"
	"time"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{
		Name:  "restore-after-key-rotation",
		Claim: "a snapshot from before a rotation of k3s's encryption key is restored, and every server reads its Secrets",
		Setup: &Setup{Set: with(lean, "timeouts.join=2m"), Converged: true},
		Run:   restoreAfterKeyRotation,
	})
}

func restoreAfterKeyRotation(ctx context.Context, l *harness.Lab) error {
	servers := serverNames(l)
	var snapshot string
	return steps(
		kubectlStep(ctx, l, "create", "secret", "generic", "before", "-n", "default", "--from-literal=kept=yes"),
		func() (err error) {
			snapshot, err = l.Coldstart(ctx, "snapshot", "save", "--stack", l.Stack)
			return err
		},
		// This is k3s's own procedure: one server rotates the key, and each takes it up when it restarts.
		onEach(l, servers[:1], "k3s secrets-encrypt rotate-keys"),
		onEach(l, servers, "timeout 180 systemctl restart k3s"),
		func() error { return coldstart(ctx, l, "restore", "etcd", strings.TrimSpace(snapshot), "--yes")() },
		func() error {
			return proc.Wait(ctx, "every server to read the Secret", time.Minute, onEach(l, servers, "k3s kubectl get secret before -n default"))
		},
		func() error { _, err := l.CheckEtcd(); return err },
	)
}
