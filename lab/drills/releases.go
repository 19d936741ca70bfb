package drills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

// In the lab of a release, the project is that release, and these inputs are today's.
const (
	todaysProject = "project"
	todaysCLI     = "coldstart"
)

// onHost runs a function of commands.sh before the lab is sealed, with a git that ignores the user's own configuration.
func onHost(ctx context.Context, dir string, args ...string) error {
	cmd := exec.CommandContext(ctx, "bash", append([]string{"-s", "--"}, args...)...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(library+"\n\"$@\" </dev/null")
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null",
		"GIT_AUTHOR_NAME=lab", "GIT_AUTHOR_EMAIL=lab@lab.invalid", "GIT_COMMITTER_NAME=lab", "GIT_COMMITTER_EMAIL=lab@lab.invalid")
	_, err := proc.Output(cmd)
	return err
}

// prepareRelease unpacks a release from the checkout's history, and readies the lab to run it.
func prepareRelease(commit string) func(context.Context, *harness.Host, *harness.Options) (*harness.Host, error) {
	return func(ctx context.Context, today *harness.Host, o *harness.Options) (*harness.Host, error) {
		if onHost(ctx, o.Project, "git", "cat-file", "-e", commit+"^{commit}") != nil {
			return nil, fmt.Errorf("the git history of %s lacks commit %s, a release. Use a full clone, or run git fetch --unshallow", o.Project, commit)
		}
		dir := filepath.Join(today.Box().Cache, "releases", commit)
		if err := onHost(ctx, o.Project, "unpack-release", commit, dir); err != nil {
			return nil, err
		}
		o.Project, o.Inputs[todaysProject], o.Inputs[todaysCLI] = dir, o.Project, today.CLI()
		return harness.Prepare(ctx, today.Box(), *o)
	}
}

// prepareFromInit makes the lab's project one that init has just laid down.
func prepareFromInit(ctx context.Context, host *harness.Host, o *harness.Options) (*harness.Host, error) {
	tools, err := host.Box().Gather(ctx, "pulumi")
	upstream, project := o.Project, filepath.Join(filepath.Dir(o.Out), "."+filepath.Base(o.Out)+"-project")
	if o.Project = project; err != nil {
		return nil, err
	}
	return host, cmp.Or(os.RemoveAll(project), onHost(ctx, upstream, "init-project", host.CLI(), project, o.Stack, filepath.Dir(tools["pulumi"])))
}

var planPattern = regexp.MustCompile(`Plan for stack \S+:((?:\n\s+- .*)+)`)

// takeOver updates twice if the plan leaves the tiers to the next update. A node counts as disturbed if it was cordoned, as every drain begins.
func takeOver(s *script, args []string) (string, error) {
	before, machinesErr := machines(s, nil)
	preview, err := s.Pulumi(s.ctx, "preview")
	plan := planPattern.FindString(preview)
	if err := cmp.Or(machinesErr, err); err != nil || plan == "" {
		return "", cmp.Or(err, errors.New("the preview does not open with a plan"))
	}
	var disturbed []string
	err = s.polling(func(ctx context.Context) {
		var nodes corev1.NodeList
		_ = s.Get(ctx, "/api/v1/nodes?fieldSelector=spec.unschedulable%3Dtrue", &nodes)
		for _, node := range nodes.Items {
			disturbed = append(disturbed, node.Name)
		}
	}, func() error {
		_, err := s.Pulumi(s.ctx, "up")
		if err == nil && strings.Contains(plan, "tiers to the next update") {
			_, err = s.Pulumi(s.ctx, "up")
		}
		return err
	})
	after, machinesErr := machines(s, nil)
	for line := range strings.Lines(after) {
		if name, _, _ := strings.Cut(line, ":"); !strings.Contains(before, line) {
			disturbed = append(disturbed, name)
		}
	}
	for _, n := range s.Settings.Nodes() {
		if slices.Contains(disturbed, n.Name) && (len(args) == 0 || !announces(plan, n.Name)) {
			err = errors.Join(err, fmt.Errorf("%s was drained or restarted, which needs an outdated release and a plan that says so and why", n.Name))
		}
	}
	return plan, cmp.Or(err, machinesErr)
}

// announces reports whether a plan restarts a node, and gives a reason.
func announces(plan, node string) bool {
	return regexp.MustCompile(`- restart .*[ (]` + regexp.QuoteMeta(node) + `([,)].*)?: \S`).MatchString(plan)
}
