package stacks

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/flux"
	"coldstart/components/record"
	"coldstart/components/state"
	"coldstart/components/tier"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

// newTiers gives each edge of the graph to both Flux and Pulumi.
func (u update) newTiers(ctx *pulumi.Context, gitops *flux.Flux) (all []*tier.Tier, err error) {
	declared := map[*tiers.Tier]*tier.Tier{}
	for _, t := range tiers.Graph(u.s) {
		args := tier.Args{
			Flux: gitops, Name: t.Name, Spec: t.Spec(u.s.Git.Directory),
			Await: t.Wait && u.s.Rollout.WaitForTiers, Timeout: u.s.Timeouts.Tier,
			// Pulumi deletes a removed VM only at the end of an update in which nothing failed.
			Postpone: len(u.plan.Removed) > 0,
		}
		args.Spec.Patches = slices.Concat(t.Patches, u.manifests.overrides.Patches[t.Name])
		if t.Own {
			args.Timeout = max(args.Timeout, t.Timeout)
		}
		if t.Held(u.s) {
			args.Spec.Suspend, args.Await = true, false
		}
		for _, dependency := range t.DependsOn {
			args.DependsOn = append(args.DependsOn, declared[dependency])
		}
		if declared[t], err = tier.NewTier(ctx, u.name+"/tiers/"+t.Name, args); err != nil {
			return nil, err
		}
		all = append(all, declared[t])
	}
	return all, nil
}

// orphanedTiers tells of the owner's tiers that this update removes.
func (u update) orphanedTiers() (warnings []string) {
	for _, resource := range slices.Sorted(maps.Keys(u.past)) {
		name, isTier := strings.CutPrefix(resource, u.name+"/tiers/")
		listed := slices.ContainsFunc(u.s.Tiers, func(t settings.Tier) bool { return t.Name == name })
		if isTier && !listed && !strings.Contains(name, "/") && !tiers.Reserved(u.s, name) {
			warnings = append(warnings, "tiers: "+name+" is removed. What it applied keeps running, with its data, until you delete it: see docs/site.md")
		}
	}
	return warnings
}

// clusterVars are the tiers' variables, with a backup folder that is this cluster's
// alone. Velero expires whatever it finds in its folder, and a rebuilt cluster must not find its predecessor's backups.
func (u update) clusterVars(ctx *pulumi.Context) (map[string]string, error) {
	name := u.name + tiers.BackupRecord
	folder, err := record.Get[string](u.past, name)
	vars := tiers.Vars(u.s)
	if err != nil || folder == nil && !u.s.Platform.Backups.Enabled {
		return vars, err
	}
	if folder == nil {
		folder = new(time.Now().UTC().Format("20060102-150405"))
	}
	vars[tiers.BackupPrefix] += "/" + *folder
	_, err = state.Remember(ctx, name, *folder)
	return vars, err
}
