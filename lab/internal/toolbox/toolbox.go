//go:build linux

package toolbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/progress"
)

// Box is a cache of tools.
type Box struct {
	// Cache holds bin and conda. Sources is the folder of pinned modules.
	Cache, Sources string
	Progress       *progress.Printer
}

// Open returns the user's cache, which all checkouts share.
func Open(sources string, out *progress.Printer) (*Box, error) {
	cache, err := os.UserCacheDir()
	return &Box{Cache: filepath.Join(cache, "coldstart"), Sources: sources, Progress: out}, err
}

// Required names the tools that a rehearsal runs.
func Required() (names []string) {
	for _, tool := range Catalog {
		if !tool.Optional {
			names = append(names, tool.Name)
		}
	}
	return names
}

// Gather returns each named tool's path, after getting those that are missing.
func (b *Box) Gather(ctx context.Context, names ...string) (map[string]string, error) {
	paths := map[string]string{}
	for _, name := range names {
		i := slices.IndexFunc(Catalog, func(t Tool) bool { return t.Name == name })
		if i < 0 {
			var known []string
			for _, tool := range Catalog {
				known = append(known, tool.Name)
			}
			return nil, fmt.Errorf("no tool is called %q; choose from %s", name, strings.Join(known, ", "))
		}
		if paths[name] = b.find(Catalog[i]); paths[name] != "" {
			continue
		}
		if err := b.get(ctx, Catalog[i]); err != nil {
			return nil, err
		}
		if paths[name] = b.find(Catalog[i]); paths[name] == "" {
			return nil, fmt.Errorf("%s is still missing from %s", name, b.Cache)
		}
	}
	return paths, nil
}

func (b *Box) built(t Tool) string { return filepath.Join(b.Cache, "bin", t.Name) }

func (b *Box) find(t Tool) string {
	if path, err := exec.LookPath(t.Name); err == nil && !t.Private {
		return path
	}
	if path, err := exec.LookPath(filepath.Join(b.Cache, "conda", "bin", t.Name)); err == nil && t.Conda != "" {
		return path
	}
	// A binary with no stamp was put there by hand, and is taken on trust.
	stamp, unstamped := os.ReadFile(b.built(t) + ".stamp")
	if path, err := exec.LookPath(b.built(t)); err == nil && (unstamped != nil || string(stamp) == b.stamp(t)) {
		return path
	}
	return ""
}

// stamp changes when a tool's pinned source does.
func (b *Box) stamp(t Tool) string {
	pins, _ := os.ReadFile(filepath.Join(b.Sources, t.Module, "go.mod"))
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(pins, t.Package, t.LinkFlags)))
}

func (b *Box) get(ctx context.Context, t Tool) error {
	if err := os.MkdirAll(filepath.Join(b.Cache, "bin"), 0o755); err != nil {
		return err
	}
	// Labs that start together wait for one build.
	lock, err := os.Create(filepath.Join(b.Cache, "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil || b.find(t) != "" {
		return err
	}
	err = fmt.Errorf("%s is not installed; install it, or micromamba to fetch it", t.Name)
	if _, missing := exec.LookPath("micromamba"); missing == nil && t.Conda != "" {
		if err = b.Progress.Step("install "+t.Conda+" from conda-forge", func() error { return b.install(ctx, t) }); err == nil {
			return nil
		}
	}
	if t.Debian != nil {
		return b.Progress.Step("unpack "+t.Name+" from the system's packages", func() error { return b.unpack(ctx, t) })
	}
	if t.Module == "" {
		return err
	}
	return b.Progress.Step("build "+t.Name+" from source, once", func() error { return b.build(ctx, t) })
}

func (b *Box) install(ctx context.Context, t Tool) error {
	prefix, verb := filepath.Join(b.Cache, "conda"), "install"
	if _, err := os.Stat(filepath.Join(prefix, "conda-meta")); err != nil {
		verb = "create"
	}
	return b.run(exec.CommandContext(ctx, "micromamba", verb, "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", t.Conda))
}

// unpack takes one program out of a package. Installing the package would need root, and start its server.
func (b *Box) unpack(ctx context.Context, t Tool) error {
	const script = `name=$1 target=$2 work=$(mktemp -d) && shift 2 && trap 'rm -rf "$work"' EXIT && cd "$work" &&
for package; do apt-get download "$package" && dpkg-deb --extract "$package"_*.deb . && break; done &&
install "usr/bin/$name" "$target.part" && mv "$target.part" "$target"`
	if err := b.run(exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", script, "sh", t.Name, b.built(t)}, t.Debian...)...)); err != nil {
		return fmt.Errorf("%s is not installed, and apt cannot fetch it; put it on the PATH: %w", t.Name, err)
	}
	return nil
}

func (b *Box) build(ctx context.Context, t Tool) error {
	draft := b.built(t) + ".part"
	args := slices.Concat([]string{"build"}, buildFlags, []string{"-tags", t.Tags, "-ldflags", "-s -w " + t.LinkFlags, "-o", draft, t.Package})
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = filepath.Join(b.Sources, t.Module), append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOGC=400")
	if err := b.run(cmd); err != nil {
		return err
	}
	return errors.Join(os.Rename(draft, b.built(t)), os.WriteFile(b.built(t)+".stamp", []byte(b.stamp(t)), 0o644))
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

// run shows a sign of life each minute, since a first build takes several.
func (b *Box) run(cmd *exec.Cmd) error {
	ctx, done := context.WithCancel(context.Background())
	defer done()
	go func() {
		for minutes := 1; proc.Sleep(ctx, time.Minute); minutes++ {
			b.Progress.Notef("still working after %d min", minutes)
		}
	}()
	_, err := proc.Output(cmd)
	return err
}

// System makes sure of the system's own programs that every lab runs.
func (b *Box) System(ctx context.Context) error { return b.Require(ctx, systemPackages) }

// Require makes sure of system programs, which map to Debian's packages. Root
// gets them from apt, and anyone else is told what to install.
func (b *Box) Require(ctx context.Context, programs map[string]string) error {
	var packages []string
	for program, pkg := range programs {
		// Nodes see only the host's /usr, so a copy elsewhere on the PATH is no use.
		if !slices.ContainsFunc([]string{"/usr/bin", "/usr/sbin", "/bin", "/sbin"}, func(dir string) bool {
			_, err := os.Stat(filepath.Join(dir, program))
			return err == nil
		}) {
			packages = append(packages, pkg)
		}
	}
	if slices.Sort(packages); len(packages) == 0 {
		return nil
	}
	packages = slices.Compact(packages)
	if _, noApt := exec.LookPath("apt-get"); noApt != nil || os.Getuid() != 0 {
		return fmt.Errorf("the lab needs some system packages. On Debian or Ubuntu:\n  sudo apt-get install %s", strings.Join(packages, " "))
	}
	return b.Progress.Step("install "+strings.Join(packages, ", "), func() error {
		install := exec.CommandContext(ctx, "apt-get", append([]string{"-o", "DPkg::Lock::Timeout=300", "install", "--yes", "--no-install-recommends"}, packages...)...)
		install.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
		// One unreachable source fails the update, though the rest may serve.
		stale := b.run(exec.CommandContext(ctx, "apt-get", "update"))
		if err := b.run(install); err != nil {
			return errors.Join(stale, err)
		}
		return nil
	})
}
