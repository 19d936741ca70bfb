//go:build linux

package bench

import (
	"fmt"
	"io"
	"text/tabwriter"

	"coldstart/lab/cluster"
	"coldstart/lab/internal/progress"
)

// The targets.
const (
	maxShare            = 0.5
	maxIdleSeconds      = 5
	maxRehearsalSeconds = 120
)

// print marks each target. A miss is no error, since a busy machine causes some.
func (r *Results) print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(holds bool, what, format string, args ...any) {
		_, _ = fmt.Fprintf(table, "%s %s\t%s\n", progress.Mark(holds), what, fmt.Sprintf(format, args...))
	}
	note := func(format string, args ...any) { _, _ = fmt.Fprintf(table, "\t"+format+"\n", args...) }
	pair := func(what string, p Pair) {
		wall, cpu := p.Program.Seconds/p.Reference.Seconds, p.Program.CPUSeconds/p.Reference.CPUSeconds
		row(max(wall, cpu) <= maxShare, what, "%.2f of the reference's time, %.2f of its CPU (target %.1f)", wall, cpu, maxShare)
		note("program: %s", p.Program)
		note("reference: %s", p.Reference)
	}
	_, _ = fmt.Fprintln(table)
	if r.Compile != nil {
		pair("cold compile", *r.Compile)
	}
	if r.Preview != nil {
		pair("warm preview, linking", r.Preview.Linking)
		pair("warm preview, already linked", r.Preview.Linked)
	}
	if len(r.Scale) == len(workerCounts) {
		few, some, many := r.Scale[0], r.Scale[1], r.Scale[2]
		row(few.Chain == many.Chain, "longest chain", "%d resources with %d workers, %d with %d", few.Chain, few.Workers, many.Chain, many.Workers)
		linear := float64(many.Workers) / float64(some.Workers)
		wall, cpu, memory := many.Seconds/some.Seconds, many.CPUSeconds/some.CPUSeconds, many.PeakMiB/some.PeakMiB
		row(max(wall, cpu, memory) <= linear, "preview's growth", "%.0f times the workers take %.1f times the time, %.1f the CPU, %.1f the memory", linear, wall, cpu, memory)
		for _, size := range r.Scale {
			note("%d workers, %d resources: %s", size.Workers, size.Resources, size.Cost)
		}
	}
	if report := r.Rehearsal; report != nil {
		var idlest cluster.TierTime
		for _, tier := range report.Timeline.Tiers {
			if tier.IdleSeconds >= idlest.IdleSeconds {
				idlest = tier
			}
		}
		row(idlest.Name != "" && idlest.IdleSeconds <= maxIdleSeconds, "idle between tiers", "%.1f s at most, before %s (target %d s)", idlest.IdleSeconds, idlest.Name, maxIdleSeconds)
		row(report.Seconds <= maxRehearsalSeconds, "rehearsal", "%.0f s (target %d s)", report.Seconds, maxRehearsalSeconds)
		var sum float64
		for _, startup := range r.Startups {
			sum += startup.Seconds
		}
		note("the start-up times of %d real processes add up to %.0f s", len(r.Startups), sum)
	}
	_ = table.Flush()
}
