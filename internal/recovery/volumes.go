package recovery

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"coldstart/components/shell"
	"coldstart/internal/plan"
)

var (
	//go:embed volumes_find.sh
	findScript string
	//go:embed volumes_vacate.sh
	vacateScript string
	//go:embed volumes_restore.sh
	restoreScript string
	//go:embed volumes_resume.sh
	resumeScript string
)

// RestoreVolumes brings back the volumes of the namespaces, or all for none, from
// a backup, or the newest for "". It builds the cluster first if there is none.
// The app tiers are held from before they are first applied until the data is there.
func (s *Session) RestoreVolumes(ctx context.Context, name string, namespaces []string) error {
	backups, err := s.Backups(ctx)
	if err != nil {
		return plan.Refused(err)
	}
	backup, err := backups.choose(name)
	if err != nil {
		return plan.Refused(err)
	}
	claims, err := backups.claims(ctx, backup, namespaces)
	if err != nil {
		return plan.Refused(err)
	}
	if err := s.RequireUpdatable(ctx); err != nil {
		return err
	}
	if err := s.Confirm(s.describeVolumes(backup, claims)); err != nil {
		return err
	}

	if err := s.CLI.Set(ctx, "recovery.holdApps", "true"); err != nil {
		return err
	}
	if err := s.restoreHeld(ctx, backup, claims); err != nil {
		return fmt.Errorf("%w\nThe app tiers stay held. Put the cause right, or choose another --backup, and run this command again. "+
			"To start the apps without their data, remove recovery.holdApps from the stack and run `pulumi up`", err)
	}
	s.sayf("The data is back. Releasing the app tiers.")
	if _, err := s.CLI.Run(ctx, "", "config", "rm", "recovery"); err != nil {
		return err
	}
	if err := s.CLI.Up(ctx, s.Out); err != nil {
		return fmt.Errorf("%w\nThe volumes are restored; run `pulumi up` to finish", err)
	}
	s.sayf("Restored %d volumes from %s.", len(claims), backup.Name)
	return nil
}

func (s *Session) describeVolumes(backup Backup, claims []string) string {
	by, first := "an earlier cluster", "holds every app tier, stops what uses these claims, and deletes them. Their present volumes are kept, as Released"
	if backup.Own {
		by = "this cluster"
	}
	if s.State.Cluster.Founding == nil {
		first = "builds the cluster, with every app tier held"
	}
	return fmt.Sprintf("This restores from %s (%s, taken %s by %s):\n  %s\nFirst it %s.",
		backup.Name, backup.Phase, backup.Taken.Format("2006-01-02 15:04 MST"), by, strings.Join(claims, "\n  "), first)
}

func (s *Session) restoreHeld(ctx context.Context, backup Backup, claims []string) error {
	if err := s.CLI.Up(ctx, s.Out); err != nil {
		return err
	}
	if err := s.ReadState(ctx); err != nil {
		return err
	}
	login, err := s.DialServer(ctx)
	if err != nil {
		return err
	}
	defer login.Close()
	restore := newRestore("coldstart-"+time.Now().UTC().Format("20060102-150405"), backup, namespacesOf(claims), s.Settings.Timeouts.Volumes)
	text, err := json.Marshal(restore)
	if err != nil {
		return err
	}
	t := s.Settings.Timeouts
	vars := map[string]string{
		"BACKUP": backup.Name, "FOLDER": backup.Folder, "LOCATION": "earlier-" + path.Base(backup.Folder),
		"CLAIMS": strings.Join(claims, "\n"), "RESTORE": string(text),
		"TIER_TIMEOUT": shell.Seconds(t.Tier), "DRAIN_TIMEOUT": shell.Seconds(t.Drain), "VOLUMES_TIMEOUT": shell.Seconds(t.Volumes),
	}
	for _, stage := range []struct{ doing, script string }{
		{"Waiting for Velero to see " + backup.Name, findScript},
		{"Making room for the claims", vacateScript},
		{"Waiting for Velero's restore " + restore.Metadata.Name, restoreScript},
		{"Starting what was stopped", resumeScript},
	} {
		s.sayf("%s.", stage.doing)
		if _, err := login.Run(ctx, stage.script, vars); err != nil {
			return err
		}
	}
	return nil
}

// veleroRestore is a velero.io/v1 Restore.
type veleroRestore struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"metadata"`
	Spec struct {
		BackupName string   `json:"backupName"`
		Namespaces []string `json:"includedNamespaces"`
		Resources  []string `json:"includedResources"`
		RestorePVs bool     `json:"restorePVs"`
		Timeout    string   `json:"itemOperationTimeout"`
	} `json:"spec"`
}

// newRestore asks for claims and their data alone. Everything else comes from git,
// and so has this cluster's addresses and not its predecessor's.
func newRestore(name string, backup Backup, namespaces []string, timeout time.Duration) veleroRestore {
	r := veleroRestore{APIVersion: "velero.io/v1", Kind: "Restore"}
	r.Metadata.Name, r.Metadata.Namespace = name, "velero"
	r.Spec.BackupName, r.Spec.Namespaces, r.Spec.RestorePVs, r.Spec.Timeout = backup.Name, namespaces, true, timeout.String()
	r.Spec.Resources = []string{"persistentvolumeclaims", "persistentvolumes", "datauploads.velero.io"}
	return r
}
