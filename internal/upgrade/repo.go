package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/run"
)

// repo is a git checkout. prefix leads from its root to the project, and is empty or ends in a slash.
type repo struct{ root, prefix string }

func openRepo(ctx context.Context, dir string) (r repo, head string, err error) {
	place, err := run.Git(ctx, dir, "rev-parse", "--show-toplevel", "--show-prefix")
	if err != nil {
		return r, "", fmt.Errorf("a release is merged with git, so run this in the project's checkout: %w", err)
	}
	r.root, r.prefix, _ = strings.Cut(place, "\n")
	if head, err = r.git(ctx, "rev-parse", "--verify", "HEAD"); err != nil || !r.holdsProject(ctx, head, r.prefix) {
		return r, "", errors.New("the last commit has no Pulumi.yaml and gitops/ here; commit the project, and run this in its folder")
	}
	if _, err := r.git(ctx, "var", "GIT_COMMITTER_IDENT"); err != nil {
		return r, "", errors.New("git does not know who commits; set user.name and user.email with `git config`")
	}
	return r, head, nil
}

func (r repo) holdsProject(ctx context.Context, commit, prefix string) bool {
	found, err := r.paths(ctx, "ls-tree", "--name-only", "-z", commit, "--", prefix+"Pulumi.yaml", prefix+"gitops")
	return err == nil && len(found) == 2
}

// command runs none of the owner's hooks, which were not written for a scratch checkout.
func (r repo) command(env ...string) run.Command {
	return run.Command{Program: "git", Dir: r.root, Env: append(env,
		"GIT_LITERAL_PATHSPECS=1", "GIT_CONFIG_PARAMETERS="+strings.TrimSpace(os.Getenv("GIT_CONFIG_PARAMETERS")+" 'core.hooksPath="+os.DevNull+"'"))}
}

func (r repo) git(ctx context.Context, args ...string) (string, error) {
	out, err := r.command().Output(ctx, args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

// paths runs a command that has -z among its arguments.
func (r repo) paths(ctx context.Context, args ...string) ([]string, error) {
	out, err := r.git(ctx, args...)
	return slices.Compact(strings.FieldsFunc(out, func(c rune) bool { return c == 0 })), err
}

// requireCommitted overlooks untracked files that no stack reads, such as the release's archive.
func (r repo) requireCommitted(ctx context.Context) error {
	entries, err := r.paths(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
	var files []string
	for _, entry := range entries {
		file := entry[len("XY "):]
		if name, inside := strings.CutPrefix(file, r.prefix); !strings.HasPrefix(entry, "??") || inside && (isOwners(name) || strings.HasPrefix(name, "gitops/")) {
			files = append(files, file)
		}
	}
	if len(files) > 0 {
		return fmt.Errorf("these files are not committed; commit or stash them, and run this again:%s", indented(files))
	}
	return err
}

var versionTag = regexp.MustCompile(`(?m)refs/tags/(v\d+(\.\d+)*)$`)

// fetch finds the release.
func (j *job) fetch(ctx context.Context) (err error) {
	const remedy = "name the release's repository or coldstart.bundle with --from, or run the coldstart command from its archive"
	if j.Bundle != nil {
		j.From = filepath.Join(j.scratch, "coldstart.bundle")
		if err := os.WriteFile(j.From, j.Bundle, 0o600); err != nil {
			return err
		}
	}
	ref := j.Ref
	if ref == "" {
		listing, err := j.git(ctx, "ls-remote", "--sort=-version:refname", "--", j.From)
		if err != nil {
			return fmt.Errorf("cannot list the releases; %s: %w", remedy, err)
		}
		ref = "HEAD"
		// A bundle is one release, whatever older tags it carries.
		if tag := versionTag.FindStringSubmatch(listing); tag != nil && !isFile(j.From) {
			ref = tag[1]
		}
	}
	if j.release, err = j.fetchCommit(ctx, ref); err != nil {
		return fmt.Errorf("cannot fetch %s; check the version, and %s: %w", ref, remedy, err)
	}
	if j.name = ref; ref == "HEAD" {
		j.name = cmp.Or(j.Name, j.release[:7])
	}
	if !j.holdsProject(ctx, j.release, "") {
		return fmt.Errorf("%s is not the coldstart project, which has a Pulumi.yaml and a gitops folder at its root; %s", j.name, remedy)
	}
	return nil
}

func (j *job) fetchCommit(ctx context.Context, ref string) (string, error) {
	if _, err := j.git(ctx, "fetch", "--quiet", "--no-tags", "--", j.From, ref); err != nil {
		return "", err
	}
	return j.git(ctx, "rev-parse", "--verify", "FETCH_HEAD^{commit}")
}

func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && !info.IsDir()
}

// indented lists files, one a line.
func indented(files []string) string {
	const most = 20
	text := "\n  " + strings.Join(files[:min(len(files), most)], "\n  ")
	if len(files) > most {
		text += fmt.Sprintf("\n  and %d more", len(files)-most)
	}
	return text
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}
