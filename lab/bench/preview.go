//go:build linux

package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/progress"
)

// rounds are timed after one that warms the caches.
const rounds = 3

// linked makes the language host use go run, which keeps the linked program.
const linked = "PULUMI_GO_USE_RUN=true"

// noCheckpoints stops the engine from serialising the whole state after each step,
// which is quadratic, and which a preview throws away. It is not safe for an update.
const noCheckpoints = "PULUMI_SKIP_CHECKPOINTS=true"

// Previews are the medians of warm previews that find no change.
type Previews struct {
	// Linking links the program for each preview, as Pulumi does by default.
	Linking Pair `json:"linking"`
	// Linked finds it linked already, as Pulumi does with a buildTarget. The lab's
	// language host never receives that option, so go run's cache stands in for it.
	Linked Pair `json:"linked"`
}

// pulumi runs the CLI as a user's shell would, without the settings that make the lab faster.
func pulumi(ctx context.Context, dir string, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "pulumi", append(args, "--non-interactive")...)
	cmd.Dir, cmd.Env = dir, append(slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "PULUMI_GO_USE_RUN=") || strings.HasPrefix(v, "GOGC=")
	}), env...)
	return cmd
}

func measurePreviews(ctx context.Context, o harness.Options) error {
	out := progress.New(os.Stdout)
	l, err := harness.Start(ctx, o, out)
	if err != nil {
		return err
	}
	dir, env := filepath.Join(o.Out, referenceDir), []string{"GOCACHE=" + filepath.Join(o.Out, referenceCache)}
	for _, args := range [][]string{{"stack", "init", "reference"}, {"up", "--yes", "--skip-preview"}} {
		if _, err := proc.Output(pulumi(ctx, dir, env, args...)); err != nil {
			return err
		}
	}
	if err := l.Converge(ctx); err != nil {
		return err
	}

	subjects := []struct {
		name, dir, stack string
		env              []string
		costs            []Cost
	}{
		{name: "program, linking", dir: l.Dir, stack: l.Stack},
		{name: "reference, linking", dir: dir, stack: "reference", env: env},
		{name: "program, linked", dir: l.Dir, stack: l.Stack, env: []string{linked}},
		{name: "reference, linked", dir: dir, stack: "reference", env: append([]string{linked}, env...)},
	}
	// In turn, so that whatever else the machine does falls on all alike.
	for round := range 1 + rounds {
		for i := range subjects {
			s := &subjects[i]
			cost, _, err := measure(pulumi(ctx, s.dir, s.env, "preview", "--stack", s.stack, "--expect-no-changes"))
			if err != nil {
				return err
			}
			if round > 0 {
				out.Notef("%s: %s", s.name, cost)
				s.costs = append(s.costs, cost)
			}
		}
	}
	return record(o.Out, func(r *Results) {
		r.Preview = &Previews{Pair{median(subjects[0].costs), median(subjects[1].costs)}, Pair{median(subjects[2].costs), median(subjects[3].costs)}}
	})
}

// Size is a preview from empty state with so many workers.
type Size struct {
	Workers   int `json:"workers"`
	Resources int `json:"resources"`
	// Chain is the number of resources on the longest path of dependencies.
	Chain int `json:"chain"`
	Cost
}

var workerCounts = []int{3, 50, 500}

// roomy gives the stack a network that holds the most workers, and lifts the two limits that chain them.
var roomy = []string{
	"network={cidr: 10.80.0.0/22, gateway: 10.80.0.1, vip: 10.80.0.9, loadBalancerPool: 10.80.0.20-10.80.0.30, podCidr: 10.44.0.0/14}",
	"servers=[{name: s1, address: 10.80.0.10, vmId: 110, host: pve1}, {name: s2, address: 10.80.0.11, vmId: 111, host: pve2}, {name: s3, address: 10.80.0.12, vmId: 112, host: pve3}]",
	"rollout.parallelVms=1000", "rollout.workerBatch=1000", workers(0),
}

func workers(count int) string {
	var nodes []string
	for i := range count {
		nodes = append(nodes, fmt.Sprintf("{name: w%d, address: 10.80.%d.%d, vmId: %d, host: pve1}", i, 1+i/250, 1+i%250, 1000+i))
	}
	return "workers=[" + strings.Join(nodes, ", ") + "]"
}

func measureScale(ctx context.Context, o harness.Options) error {
	out := progress.New(os.Stdout)
	o.Set = slices.Concat(roomy, o.Set)
	l, err := harness.Start(ctx, o, out)
	if err != nil {
		return err
	}
	// The link, which is the same at any size, would flatter the growth.
	env := []string{linked, noCheckpoints}
	if _, err := proc.Output(pulumi(ctx, l.Dir, env, "preview")); err != nil {
		return err
	}
	var sizes []Size
	for _, count := range workerCounts {
		if err := l.EditStack(workers(count)); err != nil {
			return err
		}
		cost, printed, err := measure(pulumi(ctx, l.Dir, env, "preview", "--json"))
		var p plan
		if err := cmp.Or(err, json.Unmarshal([]byte(printed), &p)); err != nil {
			return err
		}
		size := Size{Workers: count, Resources: len(p.Steps), Chain: p.longestChain(), Cost: cost}
		out.Notef("%d workers, %d resources: %s", count, size.Resources, cost)
		sizes = append(sizes, size)
	}
	return record(o.Out, func(r *Results) { r.Scale = sizes })
}

// plan is the part of pulumi preview --json that holds the graph.
type plan struct{ Steps []planStep }

type planStep struct {
	URN      string
	NewState struct {
		Custom       bool
		Dependencies []string
		// Provider is its URN, then :: and its id.
		Provider string
	}
}

// longestChain relies on the engine listing each resource after those it depends on.
func (p plan) longestChain() (longest int) {
	lengths := map[string]int{}
	for _, step := range p.Steps {
		state := step.NewState
		length := lengths[state.Provider[:max(0, strings.LastIndex(state.Provider, "::"))]]
		for _, urn := range state.Dependencies {
			length = max(length, lengths[urn])
		}
		if state.Custom { // a component only groups others
			length++
		}
		lengths[step.URN], longest = length, max(longest, length)
	}
	return longest
}
