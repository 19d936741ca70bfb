// Command dist builds the release archives from the last commit. Arguments after
// its flags go to go build.
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"coldstart/internal/run"
)

// bundlePath is where internal/scaffold embeds the project from.
const bundlePath = "internal/scaffold/release/coldstart.bundle"

var (
	allTargets     = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}
	versionPattern = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+_-]*$`)
)

type release struct {
	// checkout is the repository, and out receives the archives.
	checkout, out, version string
	targets, buildFlags    []string
}

func main() {
	r := release{checkout: "."}
	flag.StringVar(&r.out, "out", "dist", "where the archives go")
	flag.StringVar(&r.version, "version", "", "the release's version (default: git describe)")
	targets := flag.String("targets", "", "some of "+strings.Join(allTargets, " ")+" (default: all)")
	flag.Parse()
	r.targets, r.buildFlags = strings.Fields(*targets), flag.Args()
	if err := r.build(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func (r release) build(ctx context.Context) error {
	if err := r.fillDefaults(ctx); err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "coldstart-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	// From a clone, so that the command and the project it carries are the same commit.
	source := filepath.Join(work, "source")
	if _, err := run.Git(ctx, r.checkout, "clone", "--quiet", ".", source); err != nil {
		return err
	}
	_, bundleErr := run.Git(ctx, source, "bundle", "create", "--quiet", bundlePath, "HEAD", "--tags")
	stamp, stampErr := run.Git(ctx, source, "log", "-1", "--format=%ct")
	seconds, parseErr := strconv.ParseInt(stamp, 10, 64)
	if err := errors.Join(bundleErr, stampErr, parseErr, os.MkdirAll(r.out, 0o755)); err != nil {
		return err
	}

	var sums bytes.Buffer
	for _, target := range r.targets {
		system, processor, _ := strings.Cut(target, "/")
		binary := filepath.Join(work, "coldstart")
		compiler := run.Command{Program: "go", Dir: source, Env: []string{"CGO_ENABLED=0", "GOWORK=off", "GOOS=" + system, "GOARCH=" + processor}}
		args := slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-s -w -X main.version=" + r.version, "-o", binary}, r.buildFlags, []string{"./cmd/coldstart"})
		if _, err := compiler.Output(ctx, args...); err != nil {
			return fmt.Errorf("building for %s: %w", target, err)
		}
		archive, err := pack(time.Unix(seconds, 0), member{binary, 0o755}, member{filepath.Join(source, "LICENSE"), 0o644}, member{filepath.Join(source, bundlePath), 0o644})
		if err != nil {
			return err
		}
		name := fmt.Sprintf("coldstart-%s-%s-%s.tar.gz", r.version, system, processor)
		if err := os.WriteFile(filepath.Join(r.out, name), archive, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(r.out, name))
	}
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// fillDefaults also refuses what would fail only after minutes of compiling.
func (r *release) fillDefaults(ctx context.Context) (err error) {
	if len(r.targets) == 0 {
		r.targets = allTargets
	}
	for _, target := range r.targets {
		if !slices.Contains(allTargets, target) {
			return fmt.Errorf("%q is not a target; choose from %s", target, strings.Join(allTargets, " "))
		}
	}
	if shallow, err := run.Git(ctx, r.checkout, "rev-parse", "--is-shallow-repository"); err != nil || shallow != "false" {
		return errors.Join(errors.New("a release carries the project's history; build it in a full git clone, or run `git fetch --unshallow`"), err)
	}
	if r.version == "" {
		if r.version, err = run.Git(ctx, r.checkout, "describe", "--tags", "--match=v*", "--always"); err != nil {
			return err
		}
	}
	if !versionPattern.MatchString(r.version) {
		return fmt.Errorf("%q cannot be part of a file's name; use a version such as v1.2.3", r.version)
	}
	if changes, _ := run.Git(ctx, r.checkout, "status", "--porcelain"); changes != "" {
		fmt.Fprintln(os.Stderr, "dist: uncommitted changes are left out")
	}
	return nil
}
