//go:build linux

package drills

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"coldstart/lab/harness"
)

func init() {
	register(Drill{
		Name:  "storage-profiles-deadlock",
		Claim: "StorageProfiles beside the CDI object are refused offline; overridden, real Flux deadlocks and up shows its message",
		Setup: &Setup{Set: with(lean, "platform.vms.enabled=true", "timeouts.tier=90s")},
		Run:   storageProfilesDeadlock,
	})
}

func storageProfilesDeadlock(ctx context.Context, l *harness.Lab) error {
	if err := cmp.Or(moveStorageProfiles(filepath.Join(l.Dir, "gitops")), l.Push(ctx, "Move the StorageProfiles up a tier")); err != nil {
		return err
	}
	if err := harness.Refused(l.Up(ctx))("crd-order", "StorageProfile"); err != nil {
		return err
	}
	if err := l.EditStack("check.ignore=[{rule: crd-order}]"); err != nil {
		return err
	}
	if err := harness.Refused(l.Up(ctx))("tier platform-config is not Ready", `no matches for kind "StorageProfile"`); err != nil {
		return err
	}
	// It is a deadlock because the object that would bring the CRD is held back too.
	found, err := l.Exec(l.Settings.Servers[0].Name, "k3s", "kubectl", "get", "cdis.cdi.kubevirt.io", "--output=name")
	if err == nil && strings.TrimSpace(found) != "" {
		return fmt.Errorf("%s was applied beside the StorageProfiles, so this is no deadlock", found)
	}
	return err
}

func moveStorageProfiles(gitops string) error {
	const file = "storage-profiles.yaml"
	from, to := filepath.Join(gitops, "platform-config-cdi"), filepath.Join(gitops, "platform-config")
	rewrite := func(dir, old, replacement string) error {
		path := filepath.Join(dir, "kustomization.yaml")
		text, err := os.ReadFile(path)
		if err != nil || !bytes.Contains(text, []byte(old)) {
			return cmp.Or(err, fmt.Errorf("%s no longer holds %q", path, old))
		}
		return os.WriteFile(path, bytes.Replace(text, []byte(old), []byte(replacement), 1), 0o644)
	}
	return cmp.Or(
		os.Rename(filepath.Join(from, file), filepath.Join(to, file)),
		rewrite(from, "resources:\n  - "+file, "resources: []"),
		rewrite(to, "resources:\n", "resources:\n  - "+file+"\n"))
}
