//go:build linux

package bench

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/sandbox"
)

// Cost is what a command took, with the processes that it started.
type Cost struct {
	Seconds    float64 `json:"seconds"`
	CPUSeconds float64 `json:"cpuSeconds"`
	// PeakMiB is the resident memory of the largest of those processes.
	PeakMiB float64 `json:"peakMiB"`
}

func (c Cost) String() string {
	return fmt.Sprintf("%.1f s, %.1f CPU-s, %.0f MiB", c.Seconds, c.CPUSeconds, c.PeakMiB)
}

// measure also returns what the command printed.
func measure(cmd *exec.Cmd) (Cost, string, error) {
	start, orphans := time.Now(), orphanSeconds()
	printed, err := proc.Output(cmd)
	if err != nil {
		return Cost{}, "", fmt.Errorf("%w\n%s", err, proc.Tail(printed, 30))
	}
	took, state := time.Since(start), cmd.ProcessState
	time.Sleep(200 * time.Millisecond) // for the last plugin to be reaped
	return Cost{
		Seconds:    took.Seconds(),
		CPUSeconds: (state.UserTime() + state.SystemTime()).Seconds() + orphanSeconds() - orphans,
		PeakMiB:    float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024,
	}, printed, nil
}

// orphanSeconds is the CPU time of the processes that the sandbox has reaped.
// Pulumi does not wait for every plugin, whose time would otherwise be lost.
func orphanSeconds() (seconds float64) {
	const ticksPerSecond = 100
	stat, err := os.ReadFile("/proc/1/stat")
	if err != nil || sandbox.Inside() != nil {
		return 0
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	for _, field := range fields[13:15] { // cutime and cstime
		ticks, _ := strconv.ParseFloat(field, 64)
		seconds += ticks / ticksPerSecond
	}
	return seconds
}

// median takes each figure's median by itself.
func median(costs []Cost) Cost {
	of := func(figure func(Cost) float64) float64 {
		sorted := slices.SortedFunc(slices.Values(costs), func(a, b Cost) int { return cmp.Compare(figure(a), figure(b)) })
		return figure(sorted[len(sorted)/2])
	}
	return Cost{
		Seconds:    of(func(c Cost) float64 { return c.Seconds }),
		CPUSeconds: of(func(c Cost) float64 { return c.CPUSeconds }),
		PeakMiB:    of(func(c Cost) float64 { return c.PeakMiB }),
	}
}

// Pair is the program's cost beside the reference program's.
type Pair struct {
	Program   Cost `json:"program"`
	Reference Cost `json:"reference"`
}
