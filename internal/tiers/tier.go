// Package tiers declares what Flux reconciles and in which order, as a function
// of a stack's settings. It does not import Pulumi: the program registers these
// tiers, and the checker and the lab read the same ones.
package tiers

import (
	"slices"
	"strings"
	"time"

	"coldstart/components/fluxspec"
	"coldstart/internal/settings"
)

// Tier is one Flux Kustomization.
type Tier struct {
	Name string
	// Path is the tier's folder, from the project's root.
	Path string
	// Components are the optional kustomize components that are switched on, relative to Path.
	Components []string
	// Patches are applied after the components.
	Patches []fluxspec.Patch
	// DependsOn holds the tiers themselves, so an edge to one that does not exist does not compile.
	DependsOn []*Tier
	// Wait makes the tier Ready only when what it applied is healthy, and makes up wait for it.
	Wait bool
	// Keep turns pruning off, and leaves the tier's objects behind if the tier itself is removed.
	Keep         bool
	HealthChecks []fluxspec.HealthCheck

	Interval, Retry, Timeout time.Duration

	// Own marks a tier that the owner has declared in the stack file. Its objects outlive it,
	// since nothing tells which kinds of an operator that we do not know hold data.
	Own bool
	// off marks one of the platform's whose option is switched off.
	off bool
}

// Spec is the tier's Kustomization. directory is where the project sits in the repository.
func (t *Tier) Spec(directory string) fluxspec.Kustomization {
	after := make([]string, len(t.DependsOn))
	for i, d := range t.DependsOn {
		after[i] = d.Name
	}
	return fluxspec.NewKustomization(fluxspec.Options{
		Directory: directory, Path: t.Path, Components: t.Components, Patches: t.Patches, DependsOn: after,
		Wait: t.Wait, Keep: t.Keep, Orphan: t.Own, HealthChecks: t.HealthChecks,
		Interval: t.Interval, Retry: t.Retry, Timeout: t.Timeout,
	})
}

// LimitedLabel marks the objects of an app that runs only in some stacks. They have a StackLabel for each.
const LimitedLabel = "coldstart/stacks"

// StackLabel marks the objects of such an app that a stack applies.
func StackLabel(stack string) string { return "coldstart/stack-" + stack }

// otherStacks leaves out the apps that are meant for other stacks.
func otherStacks(stack string) []fluxspec.Patch {
	return []fluxspec.Patch{{
		// Kustomize insists on a kind and a name, and ignores them beside a target.
		Patch:  "{apiVersion: v1, kind: Any, metadata: {name: any}, $patch: delete}",
		Target: fluxspec.Selector{LabelSelector: LimitedLabel + ",!" + StackLabel(stack)},
	}}
}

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
