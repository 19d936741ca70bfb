package toolbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// fromPackages gets a tool from conda-forge or from Debian.
func (b *Box) fromPackages(ctx context.Context, t Tool) error {
	if _, missing := exec.LookPath("micromamba"); missing == nil && t.Conda != "" {
		prefix, verb := filepath.Join(b.Cache, "conda"), "install"
		if _, err := os.Stat(filepath.Join(prefix, "conda-meta")); err != nil {
			verb = "create"
		}
		cmd := exec.CommandContext(ctx, "micromamba", verb, "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", t.Conda)
		return b.Progress.Step("install "+t.Conda+" from conda-forge", func() error { return b.run(cmd) })
	}
	if t.Debian != nil {
		return b.Progress.Step("unpack "+t.Name+" from the system's packages", func() error { return b.unpack(ctx, t) })
	}
	return fmt.Errorf("%s is not installed; install it, or micromamba to fetch it", t.Name)
}

// unpack takes one program out of a package. Installing the package would need root, and start its server.
func (b *Box) unpack(ctx context.Context, t Tool) error {
	const script = `name=$1 target=$2 work=$(mktemp -d) && shift 2 && trap 'rm -rf "$work"' EXIT && cd "$work" &&
for package; do apt-get download "$package" && dpkg-deb --extract "$package"_*.deb . && break; done &&
{ [ -e "bin/$name" ] || cd usr; } && install "bin/$name" "$target.part" && mv "$target.part" "$target"`
	if err := b.run(exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", script, "sh", t.Name, b.built(t)}, t.Debian...)...)); err != nil {
		return fmt.Errorf("%s is not installed, and apt cannot fetch it; put it on the PATH: %w", t.Name, err)
	}
	return nil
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

// PluginPath is where Pulumi keeps a version of a resource plugin's program. It is empty while that is half installed.
func PluginPath(program, version string) string {
	home, _ := os.UserHomeDir()
	home = cmp.Or(os.Getenv("PULUMI_HOME"), filepath.Join(home, ".pulumi"))
	folder := filepath.Join(home, "plugins", strings.TrimPrefix(program, "pulumi-")+"-v"+version)
	if _, err := os.Stat(folder + ".partial"); err == nil {
		return ""
	}
	return filepath.Join(folder, program)
}
