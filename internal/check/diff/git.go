package diff

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"coldstart/internal/check/source"
	"coldstart/internal/run"
)

// ErrNoRevision means that the base names no commit.
var ErrNoRevision = errors.New("is not a commit in this repository; in a shallow clone, fetch it first")

func resolve(ctx context.Context, dir, ref string) (string, error) {
	if _, err := run.Git(ctx, dir, "rev-parse", "--git-dir"); err != nil {
		return "", err
	}
	commit, err := run.Git(ctx, dir, "rev-parse", "--verify", "--quiet", "--end-of-options", ref+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("%q %w", ref, ErrNoRevision)
	}
	return commit, nil
}

// requireMerged refuses a tree with conflicts, which is neither side of the merge nor its result.
func requireMerged(ctx context.Context, dir string) error {
	unmerged, err := run.Git(ctx, dir, "diff", "--name-only", "--relative", "--diff-filter=U")
	if err != nil || unmerged == "" {
		return err
	}
	return fmt.Errorf("a merge has left conflicts in %s; resolve them and `git add` each file, then run this again",
		strings.Join(slices.Compact(strings.Split(unmerged, "\n")), ", "))
}

// export writes the regular files that dir held at a commit. It reads the blobs
// themselves, as Flux does: an archive or a checkout would apply attributes and filters.
func export(ctx context.Context, dir, commit, into string) error {
	listing, err := run.Git(ctx, dir, "ls-tree", "-r", "-z", "--long", commit)
	if err != nil {
		return err
	}
	var names, blobs []string
	for entry := range strings.SplitSeq(listing, "\x00") {
		meta, name, _ := strings.Cut(entry, "\t")
		fields := strings.Fields(meta) // mode, type, hash, size
		if len(fields) != 4 || !strings.HasPrefix(fields[0], "100") || !filepath.IsLocal(name) {
			continue
		}
		// A tier that needs a larger file does not build, with or without it.
		if size, err := strconv.Atoi(fields[3]); err == nil && size <= source.MaxFileSize {
			names, blobs = append(names, name), append(blobs, fields[2]+"\n")
		}
	}
	contents, err := run.Command{Program: "git", Dir: dir, Stdin: strings.Join(blobs, "")}.Output(ctx, "cat-file", "--batch=%(objectsize)")
	if err != nil {
		return err
	}
	r := bufio.NewReader(bytes.NewReader(contents))
	for _, name := range names {
		var size int
		if _, err := fmt.Fscanln(r, &size); err != nil {
			return fmt.Errorf("git has no contents for %s at %s: %w", name, commit, err)
		}
		data := make([]byte, size+1) // git ends each blob with a newline
		if _, err := io.ReadFull(r, data); err != nil {
			return err
		}
		file := filepath.Join(into, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, data[:size], 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// changedCode lists the files of the Pulumi program that differ from a commit's.
func changedCode(ctx context.Context, dir, commit string) ([]string, error) {
	program := []string{"--", "main.go", "go.mod", "stacks", "components", "internal/settings", "internal/tiers"}
	changed, err := run.Git(ctx, dir, append([]string{"diff", "--name-only", "--relative", "--no-renames", "-z", commit}, program...)...)
	if err != nil {
		return nil, err
	}
	untracked, err := run.Git(ctx, dir, append([]string{"ls-files", "--others", "--exclude-standard", "-z"}, program...)...)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(strings.Split(changed+untracked, "\x00"), func(file string) bool {
		return file == "" || strings.HasSuffix(file, "_test.go") || strings.Contains(file, "/testdata/")
	}), nil
}
