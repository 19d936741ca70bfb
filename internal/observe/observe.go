// Package observe is the one reader of a stack: its state, its nodes, Proxmox and the branch. It changes
// nothing, every request has a deadline, and a request that fails is itself a fact.
package observe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"coldstart/components/record"
	"coldstart/internal/plan"
	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

// DefaultTimeout is the deadline of one request or login.
const DefaultTimeout = 10 * time.Second

// Reader reaches what one stack's settings and state say should be there.
type Reader struct {
	Settings *settings.Settings
	State    plan.State
	// Network opens every connection.
	Network remote.Dialer
	// Timeout bounds each request and each login.
	Timeout time.Duration
}

// NewReader returns one that reaches the stack's real addresses, and has no state yet.
func NewReader(s *settings.Settings) Reader {
	return Reader{Settings: s, State: plan.State{Machines: map[string]record.Machine{}}, Network: &net.Dialer{}, Timeout: DefaultTimeout}
}

// Facts asks Proxmox, the machines and the new addresses at once.
func (r Reader) Facts(ctx context.Context) *plan.Facts {
	f := &plan.Facts{}
	var wg sync.WaitGroup
	if r.Settings.Proxmox.Endpoint != "" && (len(r.Settings.VMs()) > 0 || r.State.HasVMs()) {
		wg.Go(func() { f.Proxmox = r.proxmox(ctx) })
	}
	wg.Go(func() { f.Machines, f.Inspections = r.reports(ctx), r.inspections(ctx) })
	wg.Go(func() {
		ctx, cancel := r.Within(ctx, 3)
		defer cancel()
		f.Answering, f.AnsweringErr = r.answering(ctx, r.State.Claims(r.Settings))
	})
	wg.Wait()
	return f
}

// Within gives a probe that takes several steps the time for all of them.
func (r Reader) Within(ctx context.Context, steps int) (context.Context, context.CancelFunc) {
	limit := time.Duration(steps) * r.Timeout
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %s", limit))
}

// Explain prefers a missed deadline's cause to whatever it broke.
func Explain(ctx context.Context, err error) error {
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return context.Cause(ctx)
	}
	return err
}

// Each returns read(item) for every item, in order, reading several at once.
// It stays under the ten logins in progress that a bastion's sshd allows by default.
func Each[In, Out any](items []In, read func(In) Out) []Out { return each(8, items, read) }

func each[In, Out any](atOnce int, items []In, read func(In) Out) []Out {
	results := make([]Out, len(items))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, item := range items {
		group.Go(func() error {
			results[i] = read(item)
			return nil
		})
	}
	_ = group.Wait() // no read fails
	return results
}
