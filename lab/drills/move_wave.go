//go:build linux

package drills

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"coldstart/lab/harness"
)

func init() {
	register(Drill{
		Name:  "move-wave",
		Claim: "a stateful app keeps its claim when it moves to a later wave, moves back, or is removed",
		Setup: catalogLab,
		Run:   moveWave,
	})
}

func moveWave(ctx context.Context, l *harness.Lab) error {
	const (
		anchor = "image: docker.io/traefik/whoami:v1.11.0\n"
		ledger = anchor + "storage: [{path: /data, size: 1Gi}]\nsecrets: {KEY: generate}\n"
	)
	var uid types.UID
	for _, step := range []struct {
		what string
		edit definitions
		// tier is where ledger should then run, if anywhere.
		tier string
	}{
		{"added", definitions{"anchor": anchor, "ledger": ledger}, "apps-wave-0"},
		// The old wave prunes before the new one applies.
		{"moved to a later wave", definitions{"ledger": ledger + "dependsOn: [anchor]\n"}, "apps-wave-1"},
		// The new wave applies before the old one prunes, which must then leave the app alone.
		{"moved back", definitions{"ledger": ledger}, "apps-wave-0"},
		{"removed", definitions{"anchor": "", "ledger": ""}, ""},
	} {
		if err := step.edit.deploy(ctx, l); err != nil {
			return fmt.Errorf("%s: %w", step.what, err)
		}
		claim, err := appClaim(ctx, l, "ledger")
		if uid == "" {
			uid = claim.Metadata.UID
		}
		switch {
		case err != nil:
		case claim.Metadata.UID != uid:
			err = fmt.Errorf("the claim was %s and is now %s", uid, claim.Metadata.UID)
		case step.tier != "":
			err = appRunsFrom(ctx, l, "ledger", "ledger", step.tier)
		default:
			err = ledgerStopped(ctx, l)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", step.what, err)
		}
		l.Progress.Notef("%s: claim %s, of %s", step.what, claim.Metadata.UID, claim.tier())
	}
	return nil
}

func ledgerStopped(ctx context.Context, l *harness.Lab) error {
	left, err := l.Kubectl(ctx, "get", "-n", "ledger", "deployments", "-o", "name")
	if err == nil && left != "" {
		err = errors.New("its Deployment is still there")
	}
	return err
}
