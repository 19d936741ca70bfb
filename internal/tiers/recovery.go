package tiers

import (
	"slices"
	"strings"

	"coldstart/internal/settings"
)

const (
	// BackupPrefix is the variable that names the stack's folder in the backup
	// bucket. The program appends a folder for the cluster.
	BackupPrefix = "BACKUP_PREFIX"
	// BackupRecord ends the name of the record in state that holds that folder.
	BackupRecord = "/backups"
)

// Held reports whether recovery.holdApps suspends the tier: the apps, the owner's tiers, Keycloak
// with its database, and whatever could not become Ready without them.
func (t *Tier) Held(s *settings.Settings) bool {
	return s.Recovery.HoldApps && (t.Own || t.Name == "keycloak" || strings.HasPrefix(t.Name, "apps-") ||
		slices.ContainsFunc(t.DependsOn, func(d *Tier) bool { return d.Held(s) }))
}
