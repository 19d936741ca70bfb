//go:build linux

package drills

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"coldstart/lab/cluster"
	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{Name: "first-server-off", Setup: dayTwo, Run: intact(firstServerOff),
		Claim: "with the first server off, a change to gitops/, a variable and a new worker all go through"})
	register(Drill{Name: "broken-app-node-work", Setup: dayTwo, Run: intact(brokenAppNodeWork),
		Claim: "with a crashing app published, a worker's removal finishes and its VM is gone"})
}

// prints returns nil when kubectl's output has the text.
func prints(ctx context.Context, l *harness.Lab, text string, args ...string) error {
	output, err := l.Kubectl(ctx, args...)
	if err == nil && !strings.Contains(output, text) {
		err = fmt.Errorf("kubectl %s gives %q, without %q", strings.Join(args, " "), output, text)
	}
	return err
}

func firstServerOff(ctx context.Context, l *harness.Lab) error {
	first, workers, worker := serversByName(l)[0].Name, slices.Clone(l.Settings.Workers), freshNode("worker", 8)
	app := definitions{"meanwhile": "image: docker.io/traefik/whoami:v1.11.0\n"}
	readiness := func(node, status string) error {
		return proc.Wait(ctx, "the Ready condition of "+node, 3*time.Minute, func() error {
			return prints(ctx, l, status, "get", "node", node, "--request-timeout=5s", "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
		})
	}
	publish := func(apps definitions) func() error {
		return func() error {
			_, err := apps.commit(ctx, l)
			return err
		}
	}
	return steps(
		func() error { return l.Kill(first) },
		func() error { return readiness(first, "Unknown") },
		publish(app),
		func() error {
			return apply(ctx, l, "platform.backups.hour=17", listing("workers", append(slices.Clone(workers), worker)...))
		},
		func() error {
			return errors.Join(
				appRunsFrom(ctx, l, "meanwhile", "meanwhile", "apps-wave-0"), readiness(worker.Name, "True"),
				prints(ctx, l, "0 17 * * *", "get", "configmap", "cluster-vars", "-n", "flux-system", "-o", "jsonpath={.data.BACKUP_SCHEDULE}"),
			)
		},

		func() error { return l.PowerOn(first) },
		func() error { return readiness(first, "True") },
		publish(app.removal()),
		reaches(ctx, l, "platform.backups.hour=", listing("workers", workers...), removing(worker)),
		func() error { return apply(ctx, l, "remove=") },
	)
}

func brokenAppNodeWork(ctx context.Context, l *harness.Lab) error {
	const image = "registry.example.com/broken:1.0.0"
	workers, app := slices.Clone(l.Settings.Workers), definitions{"broken": "image: " + image + "\n"}
	config, err := l.Config()
	if err != nil {
		return err
	}
	crashes := func() error {
		return proc.Wait(ctx, "the app to crash", tierPatience, func() error {
			return prints(ctx, l, "CrashLoopBackOff", "get", "pods", "-n", "broken", "-o", "jsonpath={.items[*].status.containerStatuses[*].state.waiting.reason}")
		})
	}
	return steps(
		func() error { return cluster.CrashImage(ctx, config, image, true) },
		func() error {
			_, err := app.commit(ctx, l)
			return err
		},
		crashes,
		reaches(ctx, l, listing("workers"), removing(workers...), "timeouts.tier=1m"),
		crashes,

		func() error { return cluster.CrashImage(ctx, config, image, false) },
		func() error { return app.removal().deploy(ctx, l) },
		reaches(ctx, l, listing("workers", workers...), "remove=", "timeouts.tier="),
	)
}
