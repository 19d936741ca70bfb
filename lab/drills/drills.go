//go:build linux

// Package drills breaks things in the lab and checks what the program does. A
// drill is one file that calls register.
package drills

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"coldstart/lab/harness"
)

// DefaultStack is the stack that a drill starts from, unless its Setup names another.
const DefaultStack = "dev"

// Setup is the lab that a drill starts in. Drills that name the same *Setup share
// one lab and run in the order of their names, so each must leave it as it found
// it. After a failure, the rest get a new lab.
type Setup struct {
	Stack string
	// Set are edits to the stack file, as for Lab.EditStack.
	Set []string
	// Converged starts the drill with the stack up and every tier Ready.
	Converged bool
	// RealCilium and RealK3s need root.
	RealCilium, RealK3s bool
	// Tools are optional programs that its drills run.
	Tools []string
	// Prepare gathers what else they need, before the lab is sealed. It may change
	// the options, and returns the host to launch the lab with.
	Prepare func(context.Context, *harness.Host, *harness.Options) (*harness.Host, error)
	// Deadline replaces the usual bound on each drill's time.
	Deadline time.Duration
}

// Drill is one exercise.
type Drill struct {
	Name string
	// Claim is what the drill shows when it passes.
	Claim string
	Setup *Setup
	// Last marks a drill that ruins a shared lab. It runs after the others, and
	// any further one gets a lab of its own.
	Last bool
	// Upgrades marks a drill that takes k3s to its next patch release.
	Upgrades bool
	Run      func(context.Context, *harness.Lab) error
}

// lean turns off the optional parts of the platform, which most drills do not need.
var lean = []string{
	"platform.vms.enabled=false", "platform.login.enabled=false", "platform.monitoring.enabled=false",
	"platform.imageAutomation.enabled=false", "platform.backups.enabled=false", "platform.publicDns.enabled=false",
	"platform.public.enabled=false", "platform.issuer=private",
}

// with returns base and more edits, without changing base.
func with(base []string, more ...string) []string { return slices.Concat(base, more) }

// OnRealK3s are the drills that run by default on real k3s. Many of the others rely on its stand-in.
var OnRealK3s = []string{
	"bad-k3s-option", "bad-kube-vip", "power-cut", "real-app", "replace-founder", "restore", "restore-after-key-rotation", "scale", "upgrade",
}

var registry []Drill

func register(d Drill) { registry = append(registry, d) }

// Select returns the named drills, or all for no names, in the order they run.
func Select(names []string) ([]Drill, error) {
	var chosen []Drill
	var known []string
	for _, d := range registry {
		if known = append(known, d.Name); len(names) == 0 || slices.Contains(names, d.Name) {
			chosen = append(chosen, d)
		}
	}
	slices.Sort(known)
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no drill is called %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	rank := map[bool]int{true: 1}
	slices.SortFunc(chosen, func(a, b Drill) int { return cmp.Or(rank[a.Last]-rank[b.Last], strings.Compare(a.Name, b.Name)) })
	return chosen, nil
}

// List describes drills.
func List(out io.Writer, drills []Drill) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, d := range drills {
		_, _ = fmt.Fprintf(table, "%s\t%s\n", d.Name, d.Claim)
	}
	return table.Flush()
}

// bySetup sorts drills into those that can share a lab. Those that take longest come first, so that
// they do not end long after the others, and those on real Cilium last.
func bySetup(drills []Drill) (queues [][]Drill) {
	for _, d := range drills {
		if i := slices.IndexFunc(queues, func(q []Drill) bool { return q[0].Setup == d.Setup }); i >= 0 {
			queues[i] = append(queues[i], d)
		} else {
			queues = append(queues, []Drill{d})
		}
	}
	rank := map[bool]int{true: 1}
	slices.SortStableFunc(queues, func(a, b []Drill) int {
		return cmp.Or(rank[a[0].Setup.RealCilium]-rank[b[0].Setup.RealCilium], cmp.Compare(b[0].Setup.Deadline, a[0].Setup.Deadline), len(b)-len(a))
	})
	return queues
}

// nextGroup returns the first drill of a queue, with those that can follow it in its lab.
func nextGroup(queue []Drill) []Drill {
	if last := slices.IndexFunc(queue, func(d Drill) bool { return d.Last }); last >= 0 {
		return queue[:last+1]
	}
	return queue
}
