// Package probe gathers the facts that the doctor judges. It only reads, every
// request has a deadline, and a request that fails is itself a fact.
package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"coldstart/components/fluxspec"
	"coldstart/components/record"
	"coldstart/internal/kit"
	"coldstart/internal/live"
	"coldstart/internal/livecheck"
	preflight "coldstart/internal/plan"
	"coldstart/internal/render"
	"coldstart/internal/run"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

// DefaultTimeout is the deadline of one request or login.
const DefaultTimeout = 10 * time.Second

// Facts are what was found out about a stack.
type Facts struct {
	Settings *settings.Settings
	Memory   preflight.Memory
	// Started is true once an update has got past its refusals, even if it has founded no cluster.
	Started bool
	// Pending names the resources that a running or killed update was working on.
	Pending   []string
	LastUp    run.Update
	LastUpErr error
	// BackupFolder is this cluster's own folder under the stack's backups, once it has one.
	BackupFolder string
	Now          time.Time

	// Proxmox is nil when the stack has no VM, or no endpoint or token of its own yet.
	Proxmox *Proxmox
	// Answering are the addresses that the next update would claim, and that are taken.
	Answering    []preflight.Claim
	AnsweringErr error
	Places       []Place
	// Inspections are of the existing machines that the next update would add. They are nil if those were not asked.
	Inspections map[string]preflight.Inspection

	// Nodes holds, by name, those that have booted once.
	Nodes map[string]Node
	// Kubeconfig is nil until an update has exported one.
	Kubeconfig *Kubeconfig
	// Cluster is nil until a cluster has been founded.
	Cluster *Cluster

	// Overrides are the patches that gitops/site/values asks for, by tier, unless OverridesErr says why they cannot be read.
	Overrides    map[string][]fluxspec.Patch
	OverridesErr error

	// Kit says why the recovery kit needs writing and, after a semicolon, how. It is nil for a fresh one.
	Kit error
}

// Founded reports whether state remembers a cluster.
func (f *Facts) Founded() bool { return f.Memory.Cluster.Founding != nil }

// prober reads from one stack's Proxmox, nodes and cluster.
type prober struct {
	stack   *live.Stack
	timeout time.Duration
}

// Gather reads everything that the stack's state says should be there.
// timeout bounds each request and each login.
func Gather(ctx context.Context, stack *live.Stack, timeout time.Duration) *Facts {
	p, s := prober{stack, timeout}, stack.Settings
	f := &Facts{Settings: s, Memory: stack.Memory, Pending: stack.Pending, Now: time.Now()}
	f.Started = f.Founded() || stack.Snapshot.Has(record.Cluster+"/preflight")
	// A record that cannot be read shows up as a difference in cluster-vars.
	if folder, _ := record.Get[string](stack.Snapshot, record.Cluster+tiers.BackupRecord); folder != nil {
		f.BackupFolder = *folder
	}
	// The addresses of a stack file that nobody has filled in may be other people's machines.
	hasVMs := len(s.VMs()) > 0
	if !f.Founded() && (hasVMs && (isPlaceholder(s, "proxmox.endpoint") || !s.ProxmoxToken.IsSet()) || !hasVMs && !s.SSHPrivateKey.IsSet()) {
		return f
	}
	plan := preflight.Plan{Nodes: preflight.Nodes(s)}
	var wg sync.WaitGroup
	wg.Go(func() {
		if f.Places = p.places(ctx); hasVMs {
			f.Proxmox = p.proxmox(ctx, plan.NewIDs(stack.Memory), slices.ContainsFunc(f.Places, Place.private))
		}
	})
	wg.Go(func() { f.Inspections = livecheck.Inspect(ctx, s, plan.Arrivals(stack.Memory)) })
	wg.Go(func() {
		ctx, cancel := p.within(ctx, 3)
		defer cancel()
		f.Answering, f.AnsweringErr = livecheck.Answering(ctx, s, plan.Claims(s, stack.Memory))
	})
	if f.Founded() {
		f.Kit = kit.Check(stack.CLI.Dir, stack)
		overrides, err := render.ReadOverrides(stack.CLI.Dir, s)
		f.Overrides, f.OverridesErr = overrides.Patches, err
	}
	if f.Started {
		wg.Go(func() { f.LastUp, f.LastUpErr = stack.CLI.LastUp(ctx) })
		wg.Go(func() {
			if f.Nodes = p.nodes(ctx); f.Founded() {
				f.Kubeconfig, f.Cluster = p.cluster(ctx, f.Nodes)
			}
		})
	}
	wg.Wait()
	return f
}

func isPlaceholder(s *settings.Settings, key string) bool {
	return slices.ContainsFunc(s.Placeholders(), func(p settings.Problem) bool { return p.Key == key })
}

// within gives a probe that takes several steps the time for all of them.
func (p prober) within(ctx context.Context, steps int) (context.Context, context.CancelFunc) {
	limit := time.Duration(steps) * p.timeout
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %s", limit))
}

// explain prefers a missed deadline's cause to whatever it broke.
func explain(ctx context.Context, err error) error {
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return context.Cause(ctx)
	}
	return err
}

// each returns read(item) for every item, in order, reading several at once.
// It stays under the ten logins in progress that a bastion's sshd allows by default.
func each[In, Out any](items []In, read func(In) Out) []Out {
	results := make([]Out, len(items))
	slots := make(chan struct{}, 8)
	var wg sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			results[i] = read(item)
		})
	}
	wg.Wait()
	return results
}
