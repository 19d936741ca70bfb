package stacks

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/k3s"
	"coldstart/components/record"
	"coldstart/components/state"
	preflight "coldstart/internal/plan"
	"coldstart/internal/settings"
)

// update is everything that is known before the first resource is registered. Nothing changes it afterwards.
type update struct {
	name      string
	s         *settings.Settings
	manifests *manifests
	past      record.Snapshot
	memory    preflight.Memory
	plan      preflight.Plan
	restarts  []preflight.Restart
	// controlHost names a server that answered. It is empty if none did, or none was asked.
	controlHost string
	// down names the servers whose k3s is not serving, and outage says that no other is.
	down          []string
	outage        bool
	imageChecksum string
}

// oldestPulumi is the first that gives a replaced VM the current image.
const oldestPulumi = "3.249.0"

func refused(err error) error {
	return fmt.Errorf("refused, and nothing was changed:\n%w", err)
}

// prepare plans the update and says what it will do, or refuses it.
func (p Program) prepare(ctx *pulumi.Context) (u update, err error) {
	u = update{name: p.Name, s: p.Settings, manifests: p.manifests}
	// A CLI that is old enough also ignores requiredPulumiVersion in Pulumi.yaml.
	if err := ctx.RequirePulumiVersion(">=" + oldestPulumi); err != nil {
		return u, refused(fmt.Errorf("this program needs Pulumi %s or later; upgrade the CLI: %w", oldestPulumi, err))
	}
	if u.past, err = state.Read(ctx, p.Name+"/"); err != nil {
		return u, err
	}
	if u.memory, err = preflight.Recall(u.past, p.Name); err != nil {
		return u, err
	}
	request := os.Getenv(record.RestoreVariable)
	if u.memory.Cluster, err = admitRestore(u.memory.Cluster, request, u.s.Stack); err != nil {
		return u, refused(err)
	}
	if u.plan, err = preflight.Judge(u.s, u.memory); err != nil {
		return u, refused(err)
	}
	server, worker, err := u.k3sSettings().Fingerprints(k3s.Secrets{
		ServerToken: u.past[p.Name+"/server-token"].Output, AgentToken: u.past[p.Name+"/agent-token"].Output,
		S3AccessKey: u.s.EtcdS3AccessKey.Reveal(), S3SecretKey: u.s.EtcdS3SecretKey.Reveal(),
	}, u.s.Network.DNS)
	if err != nil {
		return u, err
	}
	u.restarts = u.plan.Restarts(u.s, u.memory, map[string]string{preflight.Server: server, preflight.Worker: worker})

	if u.manifests == nil {
		if u.manifests, err = readManifests(p.Dir, u.s); err != nil {
			return u, err
		}
	}
	live := p.Live != nil && !ctx.DryRun()
	warnings, err := u.manifests.verdict(live, u.memory.Cluster.Founding != nil || u.s.Recovery.HoldApps, request != "" || u.plan.WorksOnNodes(u.memory, u.restarts))
	if err != nil {
		return u, refused(err)
	}
	if live {
		found, err := u.askLive(ctx, p.Live, request != "")
		if err != nil {
			return u, refused(err)
		}
		lost, err := p.Live.KeepSnapshots(ctx.Context(), u.s, u.plan.Snapshots)
		if err != nil {
			return u, fmt.Errorf("no node has left the cluster, because %w", err)
		}
		warnings = slices.Concat(warnings, found, lost)
	}

	err = ctx.Log.Info("Plan for stack "+u.s.Stack+":\n  - "+strings.Join(u.plan.Summary(u.s, u.memory, u.restarts), "\n  - ")+
		"\nA step (command:remote:Command) that Pulumi lists as updated or replaced is a script that runs again.", nil)
	for _, warning := range append(warnings, u.orphanedTiers()...) {
		err = errors.Join(err, ctx.Log.Warn(warning, nil))
	}
	return u, err
}

// admitRestore returns the history to judge the edit by. The update that restores etcd
// forgets the nodes' history, which lifts the refusals about quorum and versions.
func admitRestore(history record.History, text, stack string) (record.History, error) {
	var request record.Restore
	switch {
	case text != "" && (json.Unmarshal([]byte(text), &request) != nil || request.ID == "" || history.Founding == nil):
		return history, settings.Problem{Key: record.RestoreVariable, Message: "is set by `coldstart restore etcd` alone, for a cluster that exists; unset it"}
	case text != "" && request.ID != history.Restores.Begun:
		return history.Restoring(request), nil
	case history.Restores.Unfinished():
		return history, fmt.Errorf("a restore of etcd was begun and has not finished, so servers may be stopped or blank. "+
			"Run `coldstart restore etcd SNAPSHOT --stack %s` again: see docs/recovery.md", stack)
	}
	return history, nil
}

// askLive completes the update with what only the network knows.
func (u *update) askLive(ctx *pulumi.Context, live LiveChecks, recovering bool) (warnings []string, err error) {
	if err := u.s.Placeholders().Err(); err != nil {
		return nil, err
	}
	facts, errFacts := live.Facts(ctx.Context(), u.s, u.memory, u.plan)
	u.controlHost = u.plan.ControlHost(u.memory, facts)
	u.plan, warnings, err = preflight.Confirm(u.s, u.memory, u.plan, u.restarts, facts)
	if u.down, u.outage = u.plan.Down(u.memory, facts); u.outage {
		warnings = append(warnings, "no server is serving, so a change to "+strings.Join(u.down, ", ")+" is made on all of them at once, with no snapshot first")
	}

	var errBranch, errImage error
	if !u.s.Git.AllowDrift && !recovering { // the git server may be part of the disaster
		errBranch = u.manifests.requirePushed(ctx.Context(), live, u.s)
	}
	if u.s.Image.Checksum == "" && slices.ContainsFunc(u.plan.Nodes, func(n preflight.Node) bool { return !n.Existing && !u.past.Has(u.imageName(n.Host)) }) {
		u.imageChecksum, errImage = live.ImageChecksum(ctx.Context(), u.s)
	}
	return warnings, errors.Join(err, errFacts, errBranch, errImage)
}
