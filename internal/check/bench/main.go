// Command bench times `coldstart check` against one `flux build` for each tier,
// and on growing repositories. Run it from the project's root:
//
//	go run ./internal/check/bench
//
// It takes flux from $FLUX or the PATH, and exits with 1 when a target is missed.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"coldstart/internal/check/fixture"
)

const (
	baseTiers = 80
	// maxShare is the part of the flux loop's time that the check may take.
	maxShare = 0.2
	// maxGrowth is how much more a tier may cost in the largest repository than in the smallest.
	maxGrowth = 1.25
)

// cost is what some processes took. On a busy machine CPU time is the steadier figure.
type cost struct {
	wall, cpu time.Duration
	peakMiB   float64
}

func (c cost) String() string {
	return fmt.Sprintf("%6.2f s  %6.2f s CPU  %4.0f MiB", c.wall.Seconds(), c.cpu.Seconds(), c.peakMiB)
}

func (c *cost) run(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "KUBECONFIG="+os.DevNull)
	start := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	c.wall += time.Since(start)
	c.cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	peak := float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" {
		peak /= 1024 // bytes there, KiB elsewhere
	}
	c.peakMiB = max(c.peakMiB, peak)
	return nil
}

// timeCheck returns the median of three runs.
func timeCheck(coldstart, repo string) (cost, error) {
	runs := make([]cost, 3)
	for i := range runs {
		if err := runs[i].run(repo, coldstart, "check", "--flux", fixture.Entry); err != nil {
			return cost{}, err
		}
	}
	slices.SortFunc(runs, func(a, b cost) int { return cmp.Compare(a.wall, b.wall) })
	return runs[1], nil
}

func timeFlux(flux, repo string, tiers int) (total cost, err error) {
	for n := 0; n < tiers && err == nil; n++ {
		name := fmt.Sprintf("tier-%d", n)
		err = total.run(repo, flux, "build", "kustomization", name, "--dry-run",
			"--path", fmt.Sprintf("tiers/%d", n), "--kustomization-file", filepath.Join(fixture.Entry, name+".yaml"))
	}
	return total, err
}

func bench(dir string) error {
	flux, err := exec.LookPath(cmp.Or(os.Getenv("FLUX"), "flux"))
	if err != nil {
		return fmt.Errorf("%w; put flux on the PATH or name it in FLUX", err)
	}
	coldstart := filepath.Join(dir, "coldstart")
	if err := new(cost).run(".", "go", "build", "-o", coldstart, "./cmd/coldstart"); err != nil {
		return err
	}
	var missed []error
	ratio := func(what string, got, most float64) {
		fmt.Printf("  %-44s %.2f (at most %.2f)\n", what, got, most)
		if got > most {
			missed = append(missed, errors.New("missed: "+what))
		}
	}
	var base, last cost
	sizes := []int{baseTiers, 200, 400, 800}
	for _, tiers := range sizes {
		repo := filepath.Join(dir, fmt.Sprint(tiers))
		if err := generate(repo, tiers); err != nil {
			return err
		}
		if last, err = timeCheck(coldstart, repo); err != nil {
			return err
		}
		fmt.Printf("coldstart check, %3d tiers  %s\n", tiers, last)
		if tiers != baseTiers {
			continue
		}
		loop, err := timeFlux(flux, repo, tiers)
		if err != nil {
			return err
		}
		base = last
		fmt.Printf("flux build loop, %3d tiers  %s\n", tiers, loop)
		ratio("share of the loop's time", base.wall.Seconds()/loop.wall.Seconds(), maxShare)
		ratio("share of the loop's CPU time", base.cpu.Seconds()/loop.cpu.Seconds(), maxShare)
	}
	scale := float64(slices.Max(sizes)) / baseTiers
	ratio("CPU time for each tier, largest to smallest", last.cpu.Seconds()/base.cpu.Seconds()/scale, maxGrowth)
	ratio("memory for each tier, largest to smallest", last.peakMiB/base.peakMiB/scale, maxGrowth)
	return errors.Join(missed...)
}

func main() {
	log.SetFlags(0)
	dir, err := os.MkdirTemp("", "coldstart-bench-")
	if err == nil {
		err = errors.Join(bench(dir), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}
