//go:build linux

package bench

import (
	"cmp"
	"context"
	"embed"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"coldstart/lab/internal/proc"
)

//go:embed testdata/reference
var referenceFiles embed.FS

// Folders in the output folder. The reference's build cache outlives its cold
// compile, so that its warm preview need not compile it again.
const (
	referenceDir   = "reference"
	referenceCache = "reference-cache"
	programCache   = "program-cache"
)

func goCommand(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return cmd
}

// writeReference lays the reference program down, with the project's own versions of the SDKs.
func writeReference(ctx context.Context, project, out string) error {
	dir := filepath.Join(out, referenceDir)
	files, err := fs.Sub(referenceFiles, "testdata/reference")
	if err := cmp.Or(err, os.RemoveAll(dir), os.CopyFS(dir, files)); err != nil {
		return err
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		pins, err := os.ReadFile(filepath.Join(project, name))
		if err := cmp.Or(err, os.WriteFile(filepath.Join(dir, name), pins, 0o644)); err != nil {
			return err
		}
	}
	// The language host lists every module, which it cannot download in the sandbox.
	for _, args := range [][]string{{"mod", "tidy"}, {"list", "-m", "-json", "all"}} {
		if _, err := proc.Output(goCommand(ctx, dir, args...)); err != nil {
			return err
		}
	}
	return nil
}

// compile builds and links the program in dir with an empty build cache. Downloads are not timed.
func compile(ctx context.Context, dir, cache string) (Cost, error) {
	_, err := proc.Output(goCommand(ctx, dir, "list", "-deps", "."))
	if err := cmp.Or(err, os.RemoveAll(cache), os.MkdirAll(cache, 0o755)); err != nil {
		return Cost{}, err
	}
	cmd := goCommand(ctx, dir, "build", "-buildvcs=false", "-o", filepath.Join(cache, "program"), ".")
	cmd.Env = append(cmd.Env, "GOCACHE="+cache)
	cost, _, err := measure(cmd)
	return cost, err
}
