//go:build linux

package drills

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

// release is a commit whose clusters today's code must take over.
type release struct {
	drill, commit string
	// outdated marks one whose nodes must restart for today's fixes. It gave each VM
	// the host's physical CD drive, and kept Cilium's Helm release in state.
	outdated bool
}

var releases = []release{
	{drill: "from-first-release", commit: "8b01bb92a88520dfefa7c42fe4fefb5d08972602", outdated: true},
	{drill: "from-last-release", commit: "629b9d5a57d431553346ee30ea0ecc54e1f0616d"},
}

// The lab's project is the release, and these inputs are today's.
const (
	todaysProject = "project"
	todaysCLI     = "coldstart"
)

// prepare unpacks the release from the checkout's history, and readies the lab to run it.
func (r release) prepare(ctx context.Context, today *harness.Host, o *harness.Options) (*harness.Host, error) {
	if _, err := runScript(ctx, o.Project, `git cat-file -e "$1^{commit}"`, r.commit); err != nil {
		return nil, fmt.Errorf("the git history of %s lacks commit %s, a release. Use a full clone, or run git fetch --unshallow", o.Project, r.commit)
	}
	dir := filepath.Join(today.Box().Cache, "releases", r.commit)
	const unpack = `[[ -d $2 ]] || { mkdir -p "${2%/*}"; draft=$(mktemp -d "$2.XXXX"); git archive "$1" | tar -x -C "$draft"; mv -T "$draft" "$2"; }`
	if _, err := runScript(ctx, o.Project, unpack, r.commit, dir); err != nil {
		return nil, err
	}
	o.Inputs = map[string]string{todaysProject: o.Project, todaysCLI: today.CLI()}
	o.Project = dir
	return harness.Prepare(ctx, today.Box(), *o)
}

// runScript runs a script in dir, with a git that ignores the user's own configuration.
func runScript(ctx context.Context, dir, script string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "bash", append([]string{"-euo", "pipefail", "-s", "--"}, args...)...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader("{\n"+script+"\n} </dev/null")
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_EDITOR=true",
		"GIT_AUTHOR_NAME=lab", "GIT_AUTHOR_EMAIL=lab@lab.invalid", "GIT_COMMITTER_NAME=lab", "GIT_COMMITTER_EMAIL=lab@lab.invalid")
	return proc.Output(cmd)
}

// ownersClone makes the working folder a clone of the release $1 with the owner's
// work committed, whose upstream has gone on to $2. The lab copies neither lab/ nor file modes.
const ownersClone = `upstream=$(mktemp -d)
git init --quiet --bare --initial-branch=main "$upstream"
for release in "$1" "$2"; do
  git -C "$release" --git-dir="$upstream" --work-tree=. -c core.fileMode=false add --all -- . ':!lab'
  git -C "$release" --git-dir="$upstream" --work-tree=. commit --quiet --allow-empty --message Release
done
git -C "$upstream" tag v1.2.3
git init --quiet
git remote add upstream "$upstream"
git fetch --quiet --no-tags upstream main
git reset --quiet FETCH_HEAD~
git add --all
git commit --quiet --message 'Set up my cluster'`

// upgradeProject takes the release that ownersClone has tagged. The sealed lab cannot build it, so program stands for its command.
func upgradeProject(ctx context.Context, l *harness.Lab, program string) error {
	const log = "take-release.log"
	_, err := runScript(ctx, l.Dir, `"$1" upgrade --no-build >"$2"`, program, filepath.Join(l.Logs(), log))
	if err != nil {
		return fmt.Errorf("coldstart upgrade, whose output is in %s: %w", log, err)
	}
	return nil
}

// takeTodaysCode runs today's coldstart upgrade in the lab's copy of a release,
// gives the token the role of the new README, and pushes the result.
func takeTodaysCode(ctx context.Context, l *harness.Lab) error {
	if _, err := runScript(ctx, l.Dir, ownersClone, l.Project, l.Inputs[todaysProject]); err != nil {
		return err
	}
	if err := upgradeProject(ctx, l, l.Inputs[todaysCLI]); err != nil {
		return err
	}
	role, err := harness.Role(l.Dir)
	if err != nil {
		return err
	}
	l.Proxmox.Revoke(l.Proxmox.Privileges()...)
	l.Proxmox.Grant(role...)
	return l.Push(ctx, "Take the new release")
}
