package toolbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing/fstest"

	"coldstart/lab/internal/proc"
)

// buildFlags halve the build: only the packages where these programs spend
// their time are optimised.
var buildFlags = []string{
	"-buildvcs=false", "-gcflags=all=-N -l -dwarf=false", "-gcflags=std=", "-gcflags=go.yaml.in/...=", "-gcflags=gopkg.in/...=",
	"-gcflags=sigs.k8s.io/kustomize/...=", "-gcflags=k8s.io/apimachinery/...=", "-gcflags=google.golang.org/protobuf/...=", "-gcflags=golang.org/x/...=",
}

func (b *Box) built(t Tool) string { return filepath.Join(b.Cache, "bin", t.Name) }

// stamp changes with a tool's flags, and with every file of its module: the pins and the local source.
func (b *Box) stamp(t Tool) string {
	sum, module := sha256.New(), os.DirFS(filepath.Join(b.Sources, t.Module))
	fmt.Fprintln(sum, t.Package, t.LinkFlags, t.Tags, buildFlags)
	// A file that cannot be read fails the build, which says why.
	_ = fs.WalkDir(module, ".", func(name string, _ fs.DirEntry, _ error) error {
		text, _ := fs.ReadFile(module, name)
		fmt.Fprintf(sum, "%s %d %s", name, len(text), text)
		return nil
	})
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// estimate says how long it takes to build tools on so many cores.
func estimate(tools []Tool, cores int) string {
	total := 0
	for _, t := range tools {
		total += t.CPUSeconds
	}
	// A build has too few packages ready at once to use more cores than this.
	const usableCores = 8
	minutes := total/min(cores, usableCores)/60 + 1
	return fmt.Sprintf("about %d min on this machine's %d-core processor", minutes, cores)
}

// fromSource builds each tool in turn.
func (b *Box) fromSource(ctx context.Context, tools []Tool) error {
	for i, t := range tools {
		if i == 0 {
			b.Progress.Notef("Building the missing tools from source takes %s, once.", estimate(tools, runtime.GOMAXPROCS(0)))
		}
		if err := b.Progress.Step(fmt.Sprintf("build %s from source (%d of %d)", t.Name, i+1, len(tools)), func() error { return b.build(ctx, t) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *Box) build(ctx context.Context, t Tool) error {
	draft := b.built(t) + ".part"
	args := slices.Concat([]string{"build"}, buildFlags, []string{"-tags", t.Tags, "-ldflags", "-s -w " + t.LinkFlags, "-o", draft, t.Package})
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = filepath.Join(b.Sources, t.Module), append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOGC=400")
	if t.Embeds != "" {
		cmd.Dir = b.built(t) + ".source"
		defer os.RemoveAll(cmd.Dir)
		if err := b.copyWithPage(ctx, t, cmd.Dir); err != nil {
			return err
		}
	}
	if err := b.run(cmd); err != nil {
		return err
	}
	return errors.Join(os.Rename(draft, b.built(t)), os.WriteFile(b.built(t)+".stamp", []byte(b.stamp(t)), 0o644))
}

// copyWithPage copies a tool's own module, since Go lets nothing be added to one in its cache.
func (b *Box) copyWithPage(ctx context.Context, t Tool, dir string) error {
	module, _, _ := strings.Cut(t.Package, "/cmd/")
	source, err := b.Source(ctx, t.Module, module)
	if err != nil {
		return err
	}
	return cmp.Or(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(source)), os.CopyFS(filepath.Join(dir, t.Embeds), fstest.MapFS{"index.html": {}}))
}

// Source returns the folder of a module that a folder in tools/ pins.
func (b *Box) Source(ctx context.Context, folder, module string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", "mod", "download", "-json", module)
	cmd.Dir, cmd.Env = filepath.Join(b.Sources, folder), append(os.Environ(), "GOWORK=off")
	var download struct{ Dir string }
	text, err := proc.Output(cmd)
	err = cmp.Or(err, json.Unmarshal([]byte(text), &download))
	return download.Dir, err
}
