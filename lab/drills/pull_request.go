//go:build linux

package drills

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{
		Name:  "pull-request",
		Claim: "the workflows' steps keep one comment, with losses on top, and apply only from the stack's branch",
		Setup: &Setup{Set: lean, Converged: true},
		Run:   pullRequest,
	})
}

// proposeChange replaces a server, and swaps a manifest for one whose text imitates the comment's markup.
func proposeChange(l *harness.Lab) error {
	const dropped = "gitops/platform-config/monitors/kyverno.yaml"
	return errors.Join(
		l.EditStack("servers[2].generation=2"),
		os.WriteFile(filepath.Join(l.Dir, dropped), []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: notes, namespace: kyverno}\ndata:\n  text: |\n    ```\n    </details> @everyone\n"), 0o644))
}

func pullRequest(ctx context.Context, l *harness.Lab) error {
	forge := &commentServer{}
	server := httptest.NewServer(forge)
	defer server.Close()
	ci := runner{l, map[string]string{
		"github.event.pull_request.base.sha": "HEAD", "github.event.pull_request.number": "1",
		"github.token": "token", "secrets.GITEA_TOKEN": "token",
		"vars.PULUMI_BACKEND_URL": os.Getenv("PULUMI_BACKEND_URL"), "secrets.PULUMI_CONFIG_PASSPHRASE": os.Getenv("PULUMI_CONFIG_PASSPHRASE"),
		"inputs.stack": l.Stack, "inputs.confirm": l.Stack, "github.event.inputs.stack": l.Stack, "github.event.inputs.confirm": l.Stack,
	}, []string{"GITHUB_API_URL=" + server.URL, "GITHUB_REPOSITORY=home/lab", "GITHUB_OUTPUT=/dev/null", "GITHUB_STEP_SUMMARY=" + filepath.Join(l.Logs(), "summary.md")}}

	if err := ci.job(ctx, ".github", "apply", "apply", "GITHUB_REF=refs/heads/unmerged"); err == nil || !strings.Contains(err.Error(), "start it from that branch") {
		return errors.Join(errors.New("applying from another branch was not refused"), err)
	}
	for _, folder := range []string{".github", ".gitea"} {
		if err := ci.job(ctx, folder, "apply", "apply", "GITHUB_REF=refs/heads/"+l.Settings.Git.Branch); err != nil {
			return err
		}
	}
	if err := cmp.Or(ci.shell(ctx, "git init -q && git add . && git -c user.name=lab -c user.email=lab@lab.test commit -qm base"), proposeChange(l)); err != nil {
		return err
	}
	for _, folder := range []string{".github", ".gitea"} {
		if err := cmp.Or(ci.job(ctx, folder, "pull-request", "check"), ci.job(ctx, folder, "pull-request", "comment")); err != nil {
			return err
		}
	}
	return forge.check(l)
}

// runner runs a job's own shell steps, as a forge's runner would. It leaves out
// the actions, which only fetch the code and tools, and the unit tests.
type runner struct {
	*harness.Lab
	expressions map[string]string
	env         []string
}

var expression = regexp.MustCompile(`\$\{\{ (.*?) \}\}`)

func (r runner) job(ctx context.Context, folder, file, name string, env ...string) error {
	var workflow struct {
		Env  map[string]string
		Jobs map[string]struct {
			Steps []struct {
				Name, Run string
				Env       map[string]string
			}
		}
	}
	text, err := os.ReadFile(filepath.Join(r.Dir, folder, "workflows", file+".yaml"))
	if err := cmp.Or(err, yaml.Unmarshal(text, &workflow)); err != nil {
		return err
	}
	for _, step := range workflow.Jobs[name].Steps {
		if step.Run == "" || step.Name == "Test" {
			continue
		}
		given := with(env)
		for _, vars := range []map[string]string{workflow.Env, step.Env} {
			for key, value := range vars {
				given = append(given, key+"="+expression.ReplaceAllStringFunc(value, func(e string) string { return r.expressions[strings.Trim(e, "${} ")] }))
			}
		}
		if err := r.shell(ctx, step.Run, given...); err != nil {
			return fmt.Errorf("%s, step %q: %w", folder, step.Name, err)
		}
		r.Progress.Notef("%s %s: %s", folder, name, step.Name)
	}
	return nil
}

// shell has the backend and its passphrase only if the step is given them.
func (r runner) shell(ctx context.Context, script string, env ...string) error {
	cmd := exec.CommandContext(ctx, "bash", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = r.Dir, with(with(os.Environ(), "PULUMI_BACKEND_URL=", "PULUMI_CONFIG_PASSPHRASE="), with(r.env, env...)...)
	printed, err := proc.Output(cmd)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, proc.Tail(printed, 30))
	}
	return nil
}

// commentServer stands in for a forge's comment API.
type commentServer struct {
	mu           sync.Mutex
	body         string
	posts, edits int
}

func (c *commentServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var sent struct{ Body string }
	_ = json.NewDecoder(r.Body).Decode(&sent) // a GET has none
	switch r.Method + " " + strings.TrimPrefix(r.URL.Path, "/repos/home/lab/issues/") {
	case "GET 1/comments":
		body, _ := json.Marshal(c.body)
		_, _ = io.WriteString(w, `[{"id": 7, "user": {"login": "github-actions[bot]"}, "body": `+string(body)+`}]`)
	case "POST 1/comments":
		c.body, c.posts = sent.Body, c.posts+1
	case "PATCH comments/7":
		c.body, c.edits = sent.Body, c.edits+1
	default:
		http.NotFound(w, r)
	}
}

func (c *commentServer) check(l *harness.Lab) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Among the logs, where it is searched for secrets.
	path := filepath.Join(l.Logs(), "comment.md")
	if err := os.WriteFile(path, []byte(c.body), 0o644); err != nil {
		return err
	}
	if c.posts != 1 || c.edits != 1 {
		return fmt.Errorf("two runs made %d comments and %d edits, and should make one of each", c.posts, c.edits)
	}
	top, _, _ := strings.Cut(c.body, "\n### ")
	for _, want := range []string{l.Stack + ": replace cluster/" + l.Settings.Servers[2].Name + "/vm", l.Stack + ": Flux deletes "} {
		if !strings.Contains(top, want) {
			return fmt.Errorf("the top of %s does not say %q", path, want)
		}
	}
	return nil
}
