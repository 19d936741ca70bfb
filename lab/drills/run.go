//go:build linux

package drills

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/progress"
)

// Role is the name under which the lab's binary runs drills, in the sandbox.
const Role = "lab-drills"

// deadline bounds one drill, or the setting up of its lab.
const deadline = 20 * time.Minute

// report is drills.json. A drill's time leaves out the setting up of its lab.
type report struct {
	Drills []progress.Step `json:"drills"`
}

// Run runs drills, each group in a sandbox and up to jobs of those at once, and writes drills.json in o.Out.
func Run(ctx context.Context, host *harness.Host, o harness.Options, chosen []Drill, jobs int) error {
	var all report
	var recording sync.Mutex
	work := func(pending []Drill) error {
		o := o
		if jobs > 1 {
			console := progress.Prefixed(os.Stdout, pending[0].Name+" | ")
			defer console.Close()
			o.Console = console
		}
		for len(pending) > 0 {
			results, err := launch(ctx, host, o, nextGroup(pending))
			pending = slices.DeleteFunc(pending, func(d Drill) bool {
				return slices.ContainsFunc(results, func(r progress.Step) bool { return r.Name == d.Name })
			})
			recording.Lock()
			all.Drills = append(all.Drills, results...)
			err = cmp.Or(err, harness.WriteJSON(filepath.Join(o.Out, "drills.json"), all))
			recording.Unlock()
			if err != nil {
				return err
			}
		}
		return nil
	}
	var labs errgroup.Group
	labs.SetLimit(jobs)
	for _, queue := range bySetup(chosen) {
		if o.RealK3s || o.RealCilium || queue[0].Setup.RealCilium {
			// Cilium's agents and k3s's controllers give up when they are short of processor time.
			if err := cmp.Or(labs.Wait(), work(queue)); err != nil {
				return err
			}
			continue
		}
		labs.Go(func() error { return work(queue) })
	}
	if err := labs.Wait(); err != nil {
		return err
	}
	fmt.Println()
	var outcome error
	for _, result := range all.Drills {
		fmt.Printf("%s %-32s %6.1f s\n", progress.Mark(result.Passed), result.Name, result.Seconds)
		if !result.Passed {
			outcome = fmt.Errorf("a drill failed; the logs are in %s", filepath.Join(o.Out, "drills"))
		}
	}
	return outcome
}

// launch returns the results of the drills that ran, which are at least the first.
func launch(ctx context.Context, host *harness.Host, o harness.Options, group []Drill) ([]progress.Step, error) {
	setup := group[0].Setup
	o.Stack, o.Set, o.Out = cmp.Or(setup.Stack, DefaultStack), with(setup.Set, o.Set...), filepath.Join(o.Out, "drills", group[0].Name)
	o.Tools, o.RealCilium, o.RealK3s = setup.Tools, o.RealCilium || setup.RealCilium, o.RealK3s || setup.RealK3s
	var names []string
	for _, d := range group {
		names, o.FromEarlierK3s = append(names, d.Name), o.FromEarlierK3s || d.Upgrades
	}
	err := o.CheckRoot()
	if setup.Prepare != nil && err == nil {
		host, err = setup.Prepare(ctx, host, &o)
	}
	if err != nil {
		// The other drills can still run.
		fmt.Fprintf(os.Stderr, "error: %s cannot run: %v\n", names[0], err)
		return []progress.Step{{Name: names[0]}}, ctx.Err()
	}
	var status proc.ExitError
	if err := host.Launch(ctx, o, Role, names...); err != nil && !errors.As(err, &status) {
		return nil, err
	}
	var ran report
	text, _ := os.ReadFile(filepath.Join(o.Out, "report.json"))
	if _ = json.Unmarshal(text, &ran); status != 0 {
		// The sandbox crashed, in the drill after the last one that it reported.
		ran.Drills = append(ran.Drills, progress.Step{Name: names[min(len(ran.Drills), len(names)-1)]})
	}
	return ran.Drills, nil
}

// RunGroup is the process behind Role. It stops at the first drill that fails.
func RunGroup(args []string) error {
	o, names, err := harness.ParseOptions(args)
	if err != nil {
		return err
	}
	group, err := Select(names)
	if err != nil {
		return err
	}
	out := progress.New(os.Stdout)
	var l *harness.Lab
	err = out.Step("set up a lab for "+group[0].Name, func() (err error) {
		if l, err = harness.Start(context.Background(), o, out); err != nil || !group[0].Setup.Converged {
			return err
		}
		return bounded(l, deadline, func(ctx context.Context, l *harness.Lab) error { return l.Converge(ctx) })
	})
	var ran report
	noLab := err != nil
	for _, d := range group {
		if noLab {
			// With no lab to run in, the whole group fails, and is not set up again.
			ran.Drills = append(ran.Drills, progress.Step{Name: d.Name})
		} else if err == nil {
			err = out.Step(d.Name, func() error { return cmp.Or(bounded(l, cmp.Or(d.Setup.Deadline, deadline), d.Run), leaks(l)) })
			steps := out.Steps()
			ran.Drills = append(ran.Drills, steps[len(steps)-1])
		}
		if err := harness.WriteJSON(filepath.Join(o.Out, "report.json"), ran); err != nil {
			return err
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
	}
	return nil
}

func bounded(l *harness.Lab, limit time.Duration, run func(context.Context, *harness.Lab) error) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), limit, fmt.Errorf("the drill took over %s", limit))
	defer cancel()
	return run(ctx, l)
}

// leaks runs after every drill, since failures are when secrets get printed.
func leaks(l *harness.Lab) error {
	_, err := l.FindLeaks()
	return err
}
