// Command bench times `coldstart check` against one `flux build` for each tier,
// on growing repositories, and on growing numbers of apps. Run it from the project's root:
//
//	go run ./internal/check/bench [ROOT ENTRY_DIR]
//
// The arguments name a real repository without errors, which is compared with flux as well.
// It takes flux from $FLUX or the PATH, and exits with 1 when a target is missed.
package main

import (
	"cmp"
	"encoding/json"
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

	"coldstart/internal/check"
	"coldstart/internal/check/fixture"
)

const (
	baseTiers = 80
	// maxShare is the part of the flux loop's time that the check may take.
	maxShare = 0.1
	// maxGrowth is how much more a tier may cost in the largest repository than in the smallest.
	maxGrowth = 1.25
	// maxAppGrowth is how much more 400 apps may cost than 100.
	maxAppGrowth = 5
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

// median returns the median of three runs.
func median(dir, program string, args ...string) (cost, error) {
	runs := make([]cost, 3)
	for i := range runs {
		if err := runs[i].run(dir, program, args...); err != nil {
			return cost{}, err
		}
	}
	slices.SortFunc(runs, func(a, b cost) int { return cmp.Compare(a.wall, b.wall) })
	return runs[1], nil
}

// timeFlux runs flux once for each tier that the checker builds.
func timeFlux(flux, repo, entry, scratch string) (total cost, tiers int, err error) {
	t, err := check.FluxTree(repo, entry)
	if err != nil {
		return total, 0, err
	}
	for _, tier := range t.Tiers {
		if tier.Implied || tier.Unread != "" {
			continue
		}
		manifest, _ := json.Marshal(tier.Object.Body) // It came from JSON.
		file := filepath.Join(scratch, "kustomization.json")
		if err := os.WriteFile(file, manifest, 0o600); err != nil {
			return total, 0, err
		}
		if err := total.run(repo, flux, "build", "kustomization", tier.Object.Name, "--namespace", tier.Object.Namespace,
			"--dry-run", "--path", tier.Spec.Path, "--kustomization-file", file); err != nil {
			return total, 0, err
		}
		tiers++
	}
	return total, tiers, nil
}

func bench(dir string, repository []string) error {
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
	againstFlux := func(repo, entry string, ours cost) error {
		loop, tiers, err := timeFlux(flux, repo, entry, dir)
		if err != nil {
			return err
		}
		fmt.Printf("flux build loop, %3d tiers  %s\n", tiers, loop)
		ratio("share of the loop's time", ours.wall.Seconds()/loop.wall.Seconds(), maxShare)
		ratio("share of the loop's CPU time", ours.cpu.Seconds()/loop.cpu.Seconds(), maxShare)
		return nil
	}
	if len(repository) == 2 {
		ours, err := median(repository[0], coldstart, "check", "--flux", repository[1])
		if err != nil {
			return err
		}
		fmt.Printf("coldstart check, %s  %s\n", repository[1], ours)
		if err := againstFlux(repository[0], repository[1], ours); err != nil {
			return err
		}
	}
	var base, last cost
	sizes := []int{baseTiers, 200, 400, 800}
	for _, tiers := range sizes {
		repo := filepath.Join(dir, fmt.Sprint(tiers))
		if err := generate(repo, tiers); err != nil {
			return err
		}
		if last, err = median(repo, coldstart, "check", "--flux", fixture.Entry); err != nil {
			return err
		}
		fmt.Printf("coldstart check, %3d tiers  %s\n", tiers, last)
		if tiers != baseTiers {
			continue
		}
		base = last
		if err := againstFlux(repo, fixture.Entry, base); err != nil {
			return err
		}
	}
	scale := float64(slices.Max(sizes)) / baseTiers
	ratio("CPU time for each tier, largest to smallest", last.cpu.Seconds()/base.cpu.Seconds()/scale, maxGrowth)
	ratio("memory for each tier, largest to smallest", last.peakMiB/base.peakMiB/scale, maxGrowth)
	var renders, checks [2]cost
	for i, apps := range []int{100, 400} {
		if renders[i], checks[i], err = timeApps(coldstart, filepath.Join(dir, fmt.Sprint("apps-", apps)), apps); err != nil {
			return err
		}
		fmt.Printf("coldstart apps,  %d apps   %s\ncoldstart check, %[1]d apps   %[3]s\n", apps, renders[i], checks[i])
	}
	ratio("CPU time of apps, 400 to 100", renders[1].cpu.Seconds()/renders[0].cpu.Seconds(), maxAppGrowth)
	ratio("CPU time of check, 400 to 100", checks[1].cpu.Seconds()/checks[0].cpu.Seconds(), maxAppGrowth)
	return errors.Join(missed...)
}

func main() {
	log.SetFlags(0)
	dir, err := os.MkdirTemp("", "coldstart-bench-")
	if err == nil {
		err = errors.Join(bench(dir, os.Args[1:]), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}
