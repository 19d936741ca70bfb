//go:build linux

package drills

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"coldstart/lab/cluster"
	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{
		Name:  "broken-wave",
		Claim: "a crashing app holds back later waves, while earlier ones stay Ready and take new commits",
		Setup: catalogLab,
		Run:   brokenWave,
	})
}

func brokenWave(ctx context.Context, l *harness.Lab) error {
	const (
		crashing = "registry.example.com/crashes:1.0.0"
		working  = "image: docker.io/traefik/whoami:v1.11.0\n"
	)
	config, err := l.Config()
	if err == nil {
		err = cluster.CrashImage(ctx, config, crashing, true)
	}
	if err != nil {
		return err
	}
	apps := definitions{"early": working, "middle": "image: " + crashing + "\ndependsOn: [early]\n", "late": working + "dependsOn: [middle]\n"}
	if _, err := apps.commit(ctx, l); err != nil {
		return err
	}
	if err := proc.Wait(ctx, "the app in wave 1 to crash", tierPatience, func() error {
		pods, err := l.Kubectl(ctx, "get", "-n", "middle", "pods", "-o", "jsonpath={.items[*].status.containerStatuses[*].state.waiting.reason}")
		if err == nil && !strings.Contains(pods, "CrashLoopBackOff") {
			err = fmt.Errorf("its pods are in state %q", pods)
		}
		return err
	}); err != nil {
		return err
	}

	start := time.Now()
	revision, err := definitions{"newcomer": working}.commit(ctx, l)
	if err == nil {
		err = awaitTierAt(ctx, l, "apps-wave-0", revision)
	}
	if err != nil {
		return err
	}
	l.Progress.Notef("with wave 1 broken, wave 0 was Ready with a new app after %.0f s", time.Since(start).Seconds())
	if err := errors.Join(appRunsFrom(ctx, l, "early", "early", "apps-wave-0"), appRunsFrom(ctx, l, "newcomer", "newcomer", "apps-wave-0")); err != nil {
		return err
	}
	// Long enough for both later waves to have had their turn.
	for end := time.Now().Add(15 * time.Second); time.Now().Before(end) && proc.Sleep(ctx, time.Second); {
		if tierAt(ctx, l, "apps-wave-1", revision) == nil {
			return errors.New("wave 1 is Ready although its app crashes")
		}
		if _, err := appDeployment(ctx, l, "late", "late"); err == nil {
			return errors.New("wave 2 was applied although wave 1 is broken")
		}
	}
	if err := awaitTierAt(ctx, l, "apps-wave-0", revision); err != nil {
		return err
	}

	start = time.Now()
	if err := (definitions{"middle": working + "dependsOn: [early]\n"}).deploy(ctx, l); err != nil {
		return fmt.Errorf("after the repair: %w", err)
	}
	l.Progress.Notef("every wave was Ready %.0f s after the repair", time.Since(start).Seconds())
	if err := appRunsFrom(ctx, l, "late", "late", "apps-wave-2"); err != nil {
		return err
	}
	apps["newcomer"] = working
	return errors.Join(apps.removal().deploy(ctx, l), cluster.CrashImage(ctx, config, crashing, false))
}
