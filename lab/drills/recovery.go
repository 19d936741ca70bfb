//go:build linux

package drills

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"coldstart/lab/harness"
	"coldstart/lab/internal/k3s"
	"coldstart/lab/internal/proc"
)

// recoveryLab is a protected stack with a worker, whose snapshots go to a real S3
// server. Its drills leave it whole, though keys, hosts and generations move on.
var recoveryLab = &Setup{Stack: "prod", Converged: true, Tools: []string{harness.S3Tool}, Set: with(lean,
	"workers=[{name: worker-1, address: 192.168.2.13, vmId: 213, host: pve1}]",
	fmt.Sprintf("etcd.s3={endpoint: %q, bucket: %s}", harness.S3Endpoint, harness.S3Bucket),
	"timeouts={join: 2m, network: 4m, tier: 4m}",
)}

// coldstart is a step that runs the companion command on the lab's stack.
func coldstart(ctx context.Context, l *harness.Lab, args ...string) func() error {
	return func() error {
		_, err := l.Coldstart(ctx, append(args, "--stack", l.Stack)...)
		return err
	}
}

// refusedWith is a step that requires another to fail, saying each phrase.
func refusedWith(step func() error, phrases ...string) func() error {
	return func() error {
		err := step()
		if err == nil {
			return fmt.Errorf("it succeeded, and should have said %q", phrases)
		}
		for _, phrase := range phrases {
			if !strings.Contains(err.Error(), phrase) {
				return fmt.Errorf("the refusal does not say %q: %w", phrase, err)
			}
		}
		return nil
	}
}

func kubectlStep(ctx context.Context, l *harness.Lab, args ...string) func() error {
	return func() error {
		_, err := l.Kubectl(ctx, args...)
		return err
	}
}

func pulumiStep(ctx context.Context, l *harness.Lab, args ...string) func() error {
	return func() error {
		_, err := l.Pulumi(ctx, args...)
		return err
	}
}

func previewIsEmpty(ctx context.Context, l *harness.Lab) func() error {
	return func() error {
		_, err := l.Preview(ctx, "--expect-no-changes")
		return err
	}
}

// saveSnapshot returns the new snapshot's name.
func saveSnapshot(ctx context.Context, l *harness.Lab) (string, error) {
	if _, err := l.S3(ctx); err != nil {
		return "", err
	}
	name, err := l.Coldstart(ctx, "snapshot", "save", "--stack", l.Stack)
	return strings.TrimSpace(name), err
}

// rewound wraps a recovery with what every restore must leave true: a Secret written
// before the snapshot is back and one written after it is not, the old kubeconfig
// works, no container has survived, the stack's servers are one etcd cluster, and nothing is left to do.
func rewound(recoverFrom func(ctx context.Context, l *harness.Lab, snapshot string) error) drillFunc {
	return func(ctx context.Context, l *harness.Lab) error {
		id := strings.ToLower(rand.Text()[:8])
		write := func(name string) error {
			return kubectlStep(ctx, l, "create", "secret", "generic", name, "-n", "default", "--from-literal=id="+id)()
		}
		var snapshot string
		var start time.Time
		var containers []string
		return steps(
			func() error { return write("before-" + id) },
			func() (err error) { snapshot, err = saveSnapshot(ctx, l); return err },
			func() error { return write("after-" + id) },
			func() (err error) { containers, err = containersOf(l); return err },
			func() error { start = time.Now(); return recoverFrom(ctx, l, snapshot) },
			func() error {
				now, err := containersOf(l)
				if survivors := slices.DeleteFunc(now, func(c string) bool { return !slices.Contains(containers, c) }); len(survivors) > 0 {
					return fmt.Errorf("these containers outlived the restore: %q", survivors)
				}
				l.Progress.Notef("none of %d container processes outlived the restore", len(containers))
				return err
			},
			func() error {
				l.Progress.Notef("recovered in %.0f s", time.Since(start).Seconds())
				var before struct{ Data struct{ ID []byte } }
				if err := l.Get(ctx, "/api/v1/namespaces/default/secrets/before-"+id, &before); err != nil || string(before.Data.ID) != id {
					return cmp.Or(err, errors.New("the Secret written before the snapshot has another value"))
				}
				return refusedWith(kubectlStep(ctx, l, "get", "secret", "after-"+id, "-n", "default"), "NotFound")()
			},
			func() error { _, err := l.CheckEtcd(); return err },
			func() error { return nodesAsListed(ctx, l) },
			func() error { return fluxRecovers(ctx, l) },
			previewIsEmpty(ctx, l),
		)
	}
}

// containersOf lists the container processes of all nodes, each of which must have some.
func containersOf(l *harness.Lab) (all []string, err error) {
	for _, name := range nodeNames(l) {
		text, err := l.Exec(name, k3s.ContainersCommand...)
		if err != nil || text == "" {
			return nil, cmp.Or(err, fmt.Errorf("%s runs no container", name))
		}
		for line := range strings.Lines(text) {
			all = append(all, name+": "+strings.TrimSpace(line))
		}
	}
	return all, nil
}

// fluxRecovers spares the wait for Flux's next attempt at each tier.
func fluxRecovers(ctx context.Context, l *harness.Lab) error {
	var asked time.Time
	return proc.Wait(ctx, "every tier", 4*time.Minute, func() error {
		_, err := l.CheckTiers(ctx)
		if err != nil && time.Since(asked) > 30*time.Second {
			asked = time.Now()
			err = errors.Join(err, kubectlStep(ctx, l, "annotate", "--overwrite", "-A", "gitrepositories,helmrepositories,kustomizations", "--all",
				"reconcile.fluxcd.io/requestedAt="+asked.Format(time.RFC3339Nano))())
		}
		return err
	})
}

// withoutGit runs a step while the git server is down.
func withoutGit(l *harness.Lab, step func() error) func() error {
	return func() error {
		l.Git.SetOffline(true)
		defer l.Git.SetOffline(false)
		return step()
	}
}

// bootsOf changes when any of the nodes is replaced or restarted, or its k3s is.
func bootsOf(l *harness.Lab) (string, error) {
	var all string
	for i, name := range nodeNames(l) {
		service := "k3s"
		if i >= len(l.Settings.Servers) {
			service = "k3s-agent"
		}
		text, err := l.Exec(name, "sh", "-c", "cat /etc/machine-id && systemctl show -p MainPID --value "+service)
		if err != nil {
			return "", err
		}
		all += name + " " + strings.Join(strings.Fields(text), " ") + "\n"
	}
	return all, nil
}

// undisturbed wraps a drill in which no node may be replaced, and no k3s stopped.
func undisturbed(run drillFunc) drillFunc {
	return func(ctx context.Context, l *harness.Lab) error {
		before, err := bootsOf(l)
		if err != nil {
			return err
		}
		if err := run(ctx, l); err != nil {
			return err
		}
		if after, err := bootsOf(l); err != nil || after != before {
			return cmp.Or(err, fmt.Errorf("the machines and their k3s processes were\n%sand are\n%s", before, after))
		}
		return nil
	}
}
