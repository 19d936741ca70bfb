//go:build linux

package drills

import (
	"context"
	"os"
	"path/filepath"

	"coldstart/internal/check/fixture"
	"coldstart/lab/agreement"
	"coldstart/lab/harness"
)

func init() {
	register(Drill{
		Name:  "checker-agrees",
		Claim: "real Flux is stuck on exactly those broken trees in which the checker finds an error, and converges on their repairs",
		// The trees need a cluster without KubeVirt, CDI, ExternalDNS and Alloy, and leave them installed.
		Setup: &Setup{Converged: true, Set: lean},
		Last:  true,
		Run:   checkerAgrees,
	})
	register(Drill{
		Name:  "checker-stops-preview",
		Claim: "pulumi preview refuses StorageProfiles in platform-config, and names the tier that they belong in",
		Setup: &Setup{},
		Run: func(ctx context.Context, l *harness.Lab) error {
			if err := moveStorageProfiles(filepath.Join(l.Dir, "gitops")); err != nil {
				return err
			}
			return harness.Refused(l.Preview(ctx))("crd-order", `move StorageProfile/longhorn to tier "platform-config-cdi"`)
		},
	})
}

func checkerAgrees(ctx context.Context, l *harness.Lab) error {
	var published fixture.Files
	return agreement.Run(ctx, agreement.Cluster{
		Mirror: l.Settings.Mirrors.Charts.Prefix(),
		Publish: func(ctx context.Context, files fixture.Files) (string, error) {
			for name := range published {
				if err := os.Remove(filepath.Join(l.Dir, name)); err != nil {
					return "", err
				}
			}
			published = files
			if err := files.Write(l.Dir); err != nil {
				return "", err
			}
			return definitions{}.commit(ctx, l)
		},
		Kubectl: l.Kubectl,
		Logf:    l.Progress.Notef,
	})
}
