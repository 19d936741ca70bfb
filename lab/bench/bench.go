//go:build linux

// Package bench measures the project against its speed targets. Whatever runs
// Pulumi does so in the lab's sandbox.
package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"coldstart/lab/harness"
	"coldstart/lab/internal/progress"
	"coldstart/lab/rehearsal"
)

// Role is the name under which the lab's binary measures previews, in the sandbox.
const Role = "lab-bench"

// Stack is the stack that is measured, unless another is named.
const Stack = "prod"

// Parts are what can be measured, in the order they run.
var Parts = []string{"compile", "preview", "scale", "rehearse"}

const resultsFile = "bench.json"

// Results is bench.json. A part that is not run keeps its earlier figures.
type Results struct {
	Compile   *Pair             `json:"compile,omitempty"`
	Preview   *Previews         `json:"preview,omitempty"`
	Scale     []Size            `json:"scale,omitempty"`
	Rehearsal *rehearsal.Report `json:"rehearsal,omitempty"`
	Startups  []Startup         `json:"startups,omitempty"`
}

// Select returns the named parts, or all for no names.
func Select(names []string) ([]string, error) {
	for _, name := range names {
		if !slices.Contains(Parts, name) {
			return nil, fmt.Errorf("no part is called %q; choose from %s", name, strings.Join(Parts, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(Parts), func(part string) bool { return len(names) > 0 && !slices.Contains(names, part) }), nil
}

// Run measures the parts, one at a time, and prints every figure that o.Out holds.
func Run(ctx context.Context, host *harness.Host, o harness.Options, parts []string) error {
	out := progress.New(os.Stdout)
	for _, part := range parts {
		err := out.Step("measure "+part, func() error {
			switch part {
			case "compile":
				return compileBoth(ctx, o, out)
			case "rehearse":
				return rehearse(ctx, host, o)
			case "preview":
				if err := writeReference(ctx, o.Project, o.Out); err != nil {
					return err
				}
			}
			return host.Launch(ctx, o, Role, part)
		})
		if err != nil {
			return err
		}
	}
	return record(o.Out, func(r *Results) { r.print(os.Stdout) })
}

// Measure is the process behind Role.
func Measure(args []string) error {
	o, rest, err := harness.ParseOptions(args)
	if err != nil {
		return err
	}
	if slices.Contains(rest, "scale") {
		return measureScale(context.Background(), o)
	}
	return measurePreviews(context.Background(), o)
}

// record changes the results on disk.
func record(dir string, change func(*Results)) error {
	var r Results
	path := filepath.Join(dir, resultsFile)
	if err := readJSON(path, &r); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	change(&r)
	return harness.WriteJSON(path, r)
}

func readJSON(path string, into any) error {
	text, err := os.ReadFile(path)
	if err = cmp.Or(err, json.Unmarshal(text, into)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func compileBoth(ctx context.Context, o harness.Options, out *progress.Printer) (err error) {
	var pair Pair
	cache := filepath.Join(o.Out, programCache)
	if pair.Program, err = compile(ctx, o.Project, cache); err != nil {
		return err
	}
	out.Notef("the program: %s; the reference takes several times as long", pair.Program)
	if err := cmp.Or(os.RemoveAll(cache), writeReference(ctx, o.Project, o.Out)); err != nil {
		return err
	}
	if pair.Reference, err = compile(ctx, filepath.Join(o.Out, referenceDir), filepath.Join(o.Out, referenceCache)); err != nil {
		return err
	}
	return record(o.Out, func(r *Results) { r.Compile = &pair })
}

func rehearse(ctx context.Context, host *harness.Host, o harness.Options) error {
	dir := o.Out
	// The rehearsal searches its whole folder for secrets, and this one holds a build cache.
	o.Out = filepath.Join(dir, "rehearsal")
	var report rehearsal.Report
	if err := cmp.Or(host.Launch(ctx, o, rehearsal.Role), readJSON(filepath.Join(o.Out, "report.json"), &report)); err != nil {
		return err
	}
	return record(dir, func(r *Results) { r.Rehearsal, r.Startups = &report, readStartups(filepath.Join(o.Out, "logs")) })
}
