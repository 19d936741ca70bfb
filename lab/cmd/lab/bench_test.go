package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

const (
	// linked makes the language host use go run, which keeps the linked program.
	linked = "PULUMI_GO_USE_RUN=true"
	// noCheckpoints stops the engine from serialising the whole state after each step, which a preview throws away.
	noCheckpoints = "PULUMI_SKIP_CHECKPOINTS=true"
)

// run runs a program as a user's shell would, without the settings that make the lab faster.
func run(b *testing.B, dir string, env []string, line ...string) (string, *os.ProcessState) {
	cmd := exec.CommandContext(b.Context(), line[0], line[1:]...)
	cmd.Dir, cmd.Env = dir, slices.Concat(os.Environ(), []string{"PULUMI_GO_USE_RUN=", "GOGC=", "CGO_ENABLED=0", "GOWORK=off"}, env)
	printed, err := proc.Output(cmd)
	require.NoError(b, err, proc.Tail(printed, 30))
	return printed, cmd.ProcessState
}

// measure reports a program's time, its CPU time with all that it starts, and the memory of the largest of those processes.
func measure(b *testing.B, dir string, env func() []string, line ...string) (printed string) {
	cpu, peak := -reaped(), int64(0)
	for b.Loop() {
		var state *os.ProcessState
		printed, state = run(b, dir, env(), line...)
		cpu, peak = cpu+state.UserTime()+state.SystemTime(), max(peak, state.SysUsage().(*syscall.Rusage).Maxrss)
	}
	b.ReportMetric((cpu+reaped()).Seconds()/float64(b.N), "cpu-s/op")
	b.ReportMetric(float64(peak)/1024, "peak-MiB")
	return printed
}

// reaped is the CPU time of the sandbox's orphans. Pulumi does not wait for every plugin.
func reaped() (total time.Duration) {
	if launched == nil {
		return 0
	}
	time.Sleep(200 * time.Millisecond) // for the last plugin to end
	stat, _ := os.ReadFile("/proc/1/stat")
	for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[13:15] { // cutime and cstime
		ticks, _ := strconv.Atoi(field)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	return total
}

// reference lays the reference program down, with the project's own versions of the SDKs.
func reference(b *testing.B) string {
	dir := b.TempDir()
	require.NoError(b, os.CopyFS(dir, os.DirFS("testdata/reference")))
	run(b, checkout(), nil, "cp", "go.mod", "go.sum", dir)
	run(b, dir, nil, "go", "mod", "tidy")
	// The language host lists every module, which it cannot download in the sandbox.
	run(b, dir, nil, "go", "list", "-m", "-json", "all")
	return dir
}

func BenchmarkColdCompile(b *testing.B) {
	for name, dir := range map[string]string{"program": checkout(), "reference": reference(b)} {
		run(b, dir, nil, "go", "list", "-deps", ".") // Downloads are not timed.
		b.Run(name, func(b *testing.B) {
			emptyCache := func() []string { return []string{"GOCACHE=" + b.TempDir()} }
			measure(b, dir, emptyCache, "go", "build", "-buildvcs=false", "-o", b.TempDir(), ".")
		})
	}
}

func BenchmarkWarmPreview(b *testing.B) {
	o := harness.Options{Stack: "prod"}
	if launched == nil {
		o.Inputs = map[string]string{"reference": reference(b)}
	}
	l := inLab(b, o)
	if l == nil {
		b.SkipNow()
	}
	other := filepath.Join(b.TempDir(), "reference")
	require.NoError(b, os.CopyFS(other, os.DirFS(l.Inputs["reference"])))
	run(b, other, nil, "pulumi", "stack", "init", l.Stack)
	run(b, other, nil, "pulumi", "up", "--yes", "--skip-preview")
	require.NoError(b, l.Converge(b.Context()))
	for mode, env := range map[string][]string{"linking": nil, "linked": {linked}} {
		for name, dir := range map[string]string{"program": l.Dir, "reference": other} {
			line := []string{"pulumi", "preview", "--stack", l.Stack, "--expect-no-changes"}
			run(b, dir, env, line...)
			b.Run(mode+"/"+name, func(b *testing.B) { measure(b, dir, func() []string { return env }, line...) })
		}
	}
}

func BenchmarkPreviewOfManyWorkers(b *testing.B) {
	// The network holds the most workers, and the two limits that chain them are lifted.
	l := inLab(b, harness.Options{Stack: "prod", Set: []string{
		"network={cidr: 10.80.0.0/22, gateway: 10.80.0.1, vip: 10.80.0.9, loadBalancerPool: 10.80.0.20-10.80.0.30, podCidr: 10.44.0.0/14}",
		"servers[0].address=10.80.0.10", "servers[1].address=10.80.0.11", "servers[2].address=10.80.0.12",
		"rollout.parallelVms=1000", "rollout.workerBatch=1000", "workers=[]",
	}})
	if l == nil {
		b.SkipNow()
	}
	// The link, which is the same at any size, would flatter the growth.
	env := func() []string { return []string{linked, noCheckpoints} }
	run(b, l.Dir, env(), "pulumi", "preview")
	for _, count := range []int{3, 50, 500} {
		var nodes []string
		for i := range count {
			nodes = append(nodes, fmt.Sprintf("{name: w%d, address: 10.80.%d.%d, vmId: %d, host: pve1}", i, 1+i/250, 1+i%250, 1000+i))
		}
		require.NoError(b, l.EditStack("workers=["+strings.Join(nodes, ", ")+"]"))
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			b.ReportMetric(float64(longestChain(b, measure(b, l.Dir, env, "pulumi", "preview", "--json"))), "chain")
		})
	}
}

// longestChain counts the resources on a preview's longest path. The engine lists each after those it depends on.
func longestChain(tb testing.TB, preview string) (longest int) {
	var plan struct {
		Steps []struct {
			URN      string
			NewState struct {
				Custom       bool
				Dependencies []string
				// Provider is its URN, then :: and its id.
				Provider string
			}
		}
	}
	require.NoError(tb, json.Unmarshal([]byte(preview), &plan))
	lengths := map[string]int{}
	for _, step := range plan.Steps {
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

func TestAChainRunsThroughProvidersAndCountsNoComponent(t *testing.T) {
	assert.Equal(t, 3, longestChain(t, `{"steps": [
		{"urn": "u::key", "newState": {"custom": true}},
		{"urn": "u::group", "newState": {"dependencies": ["u::key"]}},
		{"urn": "u::provider", "newState": {"custom": true, "dependencies": ["u::group"]}},
		{"urn": "u::object", "newState": {"custom": true, "provider": "u::provider::id"}},
		{"urn": "u::aside", "newState": {"custom": true, "dependencies": ["u::key"]}}]}`))
}
