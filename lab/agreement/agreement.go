// Package agreement runs the checker's fixtures under real Flux, and compares
// what Flux does with what the checker predicts.
package agreement

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"coldstart/internal/check/fixture"
	"coldstart/internal/render"
)

// Cluster runs Flux, and has none of CDI, KubeVirt, ExternalDNS and Alloy.
type Cluster struct {
	// Mirror stands for "https://" in the URLs of charts and manifests.
	Mirror string
	// WithoutPlatform leaves out the trees that say what precedes Flux, since they use the platform's CRDs.
	WithoutPlatform bool
	// Publish replaces what it published before, and returns the revision once Flux has fetched it.
	Publish func(context.Context, fixture.Files) (string, error)
	Kubectl func(ctx context.Context, args ...string) (string, error)
	Logf    func(format string, args ...any)
}

const (
	// hold is how long a tree must stay stuck, once all are, to count as deadlocked. It outlasts a health check and its retry.
	hold     = 45 * time.Second
	patience = 6 * time.Minute
	// ready is what a fixture says of a broken tree that Flux gets past.
	ready = "Ready"
)

// tree is one twin of one case.
type tree struct {
	name  string
	files fixture.Files
	// fluxSays is part of the message with which Flux should be stuck.
	fluxSays string
	// converges is the checker's verdict.
	converges bool
}

// Run gives Flux every broken tree at once, and then each one's repair as the next commit.
func Run(ctx context.Context, c Cluster) error {
	cases, err := fixture.All()
	if err != nil {
		return err
	}
	broken, repaired := map[string][]tree{}, map[string][]tree{}
	for _, fault := range cases {
		if c.WithoutPlatform && fault.Broken[render.KnowledgeFile] != "" {
			continue
		}
		if name, flag := path.Base(fault.Name), fault.FluxFlag; fault.FluxSays != "" {
			broken[flag] = append(broken[flag], tree{name: name, files: fault.Broken, fluxSays: fault.FluxSays})
			repaired[flag] = append(repaired[flag], tree{name: name, files: fault.Repaired, fluxSays: ready})
		}
	}
	// The trees that need no flag come first, since a flag stays on.
	for _, flag := range slices.Sorted(maps.Keys(broken)) {
		if flag != "" {
			if err := c.addFlag(ctx, flag); err != nil {
				return err
			}
		}
		if err := c.compare(ctx, "broken", broken[flag], hold); err != nil {
			return err
		}
		if err := c.compare(ctx, "repaired", repaired[flag], 0); err != nil {
			return err
		}
	}
	return nil
}

func (c Cluster) compare(ctx context.Context, twin string, trees []tree, hold time.Duration) error {
	for i := range trees {
		if err := trees[i].predict(); err != nil {
			return err
		}
	}
	revision, err := c.deploy(ctx, trees)
	if err != nil {
		return err
	}
	// Flux's messages come and go as it retries, so each counts once it has been seen.
	seen := map[string]bool{}
	var agreedSince time.Time
	for deadline := time.Now().Add(patience); ; {
		state, err := c.observe(ctx, revision)
		disagreements := []error{err}
		for _, t := range trees {
			converged, messages := state.of(rootName(t))
			seen[t.name] = seen[t.name] || strings.Contains(messages, t.fluxSays)
			switch {
			case err != nil:
			case converged && !t.converges:
				return fmt.Errorf("%s %s: the checker reports an error, but Flux converged", twin, t.name)
			case !converged && t.converges:
				disagreements = append(disagreements, fmt.Errorf("%s %s: the checker reports no error, but Flux says: %s", twin, t.name, messages))
			case !converged && !seen[t.name]:
				disagreements = append(disagreements, fmt.Errorf("%s %s: Flux should say %q, but says: %s", twin, t.name, t.fluxSays, messages))
			}
		}
		if err := errors.Join(disagreements...); err != nil {
			if agreedSince = (time.Time{}); time.Now().After(deadline) {
				return fmt.Errorf("after %s: %w", patience, err)
			}
		} else if agreedSince.IsZero() {
			agreedSince = time.Now()
		}
		if !agreedSince.IsZero() && time.Since(agreedSince) >= hold {
			break
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(2 * time.Second):
		}
	}
	stuck := len(slices.DeleteFunc(slices.Clone(trees), func(t tree) bool { return t.converges }))
	c.Logf("%d %s trees: %d stuck for the predicted reason and %d Ready, as the checker says", len(trees), twin, stuck, len(trees)-stuck)
	return nil
}
