package drills

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/progress"
)

// Role is the name under which the lab's binary runs drills, in the sandbox.
const Role = "lab-drills"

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
		// After a failure, the rest get a new lab.
		for len(pending) > 0 {
			results, err := launch(ctx, host, o, pending)
			pending = pending[len(results):]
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
	var alone [][]Drill
	labs.SetLimit(jobs)
	for _, group := range plan(chosen) {
		// Cilium's agents and k3s's controllers give up when they are short of processor time.
		if o.RealK3s || o.RealCilium || setups[group[0].Lab].RealCilium {
			alone = append(alone, group)
		} else {
			labs.Go(func() error { return work(group) })
		}
	}
	outcome := labs.Wait()
	for i := 0; i < len(alone) && outcome == nil; i++ {
		outcome = work(alone[i])
	}

	fmt.Println()
	for _, result := range all.Drills {
		fmt.Printf("%s %-32s %6.1f s\n", progress.Mark(result.Passed), result.Name, result.Seconds)
		if !result.Passed {
			outcome = cmp.Or(outcome, fmt.Errorf("a drill failed; the logs are in %s", filepath.Join(o.Out, "drills")))
		}
	}
	return outcome
}

// launch returns the results of the drills that ran, which are at least the first.
func launch(ctx context.Context, host *harness.Host, o harness.Options, group []Drill) ([]progress.Step, error) {
	setup := setups[group[0].Lab]
	o.Stack, o.Set, o.Out = setup.Stack, slices.Concat(setup.Set, o.Set), filepath.Join(o.Out, "drills", group[0].Name)
	o.RealCilium, o.RealK3s, o.Inputs = o.RealCilium || setup.RealCilium, o.RealK3s || setup.RealK3s, map[string]string{}
	if !setup.AllSchemas {
		o.Schemaless = []string{"kyverno", "prometheus-operator", "cert-manager", "gateway-api"}
	}
	var names []string
	for _, d := range group {
		names, o.Tools, o.Inputs[d.Name] = append(names, cmp.Or(d.file, d.Name)), append(o.Tools, d.Tools...), d.file
		o.FromEarlierK3s = o.FromEarlierK3s || bytes.Contains(d.text, []byte("$NEXT_K3S"))
	}
	err := o.CheckRoot()
	if setup.S3 && err == nil {
		err = o.WithS3()
	}
	if setup.Prepare != nil && err == nil {
		host, err = setup.Prepare(ctx, host, &o)
	}
	if err != nil {
		// The other drills can still run.
		fmt.Fprintf(os.Stderr, "error: %s cannot run: %v\n", group[0].Name, err)
		return []progress.Step{{Name: group[0].Name}}, ctx.Err()
	}
	var status proc.ExitError
	if err := host.Launch(ctx, o, Role, names...); err != nil && !errors.As(err, &status) {
		return nil, err
	}
	var ran report
	text, _ := os.ReadFile(filepath.Join(o.Out, "report.json"))
	if _ = json.Unmarshal(text, &ran); status != 0 && len(ran.Drills) < len(group) {
		// The sandbox crashed, in the drill after the last one that it reported.
		ran.Drills = append(ran.Drills, progress.Step{Name: group[len(ran.Drills)].Name})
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
	group = plan(group)[0]
	ctx, out := context.Background(), progress.New(os.Stdout)
	var l *harness.Lab
	err = out.Step("set up a lab for "+group[0].Name, func() (err error) {
		if l, err = harness.Start(ctx, o, out); err != nil || group[0].First {
			return err
		}
		return l.Converge(ctx)
	})
	var ran report
	noLab := err != nil
	for _, d := range group {
		if noLab {
			// With no lab to run in, the whole group fails, and is not set up again.
			ran.Drills = append(ran.Drills, progress.Step{Name: d.Name})
		} else if err == nil {
			err = out.Step(d.Name, func() error {
				failure := d.run(ctx, l)
				// Failures are when secrets get printed.
				_, leaks := l.FindLeaks()
				return errors.Join(failure, leaks)
			})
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
