package drills

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

var expression = regexp.MustCompile(`\$\{\{ (.*?) \}\}`)

// workflow runs a job's own shell steps for the last commit. It leaves out the actions, which only fetch the code and tools,
// and the unit tests. A step has the backend and its passphrase only if it is given them. It prints the calls that changed a comment.
func workflow(s *script, args []string) (string, error) {
	folder, file, job, stack := args[0], args[1], args[2], strings.Join(args[3:], "")
	if s.forge == nil {
		s.forge = &commentServer{file: filepath.Join(s.Logs(), "comment.md")}
		s.forge.Server = httptest.NewServer(s.forge)
		context.AfterFunc(s.ctx, s.forge.Close)
	}
	commit, err := s.lines("git rev-parse HEAD")
	values := map[string]string{
		"pull_request.base.sha": "HEAD~", "pull_request.number": "1", "github.token": "token", "secrets.GITEA_TOKEN": "token",
		"vars.PULUMI_BACKEND_URL": os.Getenv("PULUMI_BACKEND_URL"), "secrets.PULUMI_CONFIG_PASSPHRASE": os.Getenv("PULUMI_CONFIG_PASSPHRASE"),
		"vars.COLDSTART_REPOSITORY": "home/lab", "vars.COLDSTART_BRANCH || 'main'": s.Settings.Git.Branch,
		"inputs.commit": commit, "inputs.stack": stack, "inputs.confirm": stack,
	}
	type step struct {
		Name, Run string
		Env       map[string]string
	}
	var flow struct {
		Env  map[string]string
		Jobs map[string]struct{ Steps []step }
	}
	if err := cmp.Or(err, yaml.Unmarshal([]byte(s.ts.ReadFile(folder+"/workflows/"+file+".yaml")), &flow)); err != nil {
		return "", err
	}
	// The workflow that has the keys runs from a repository of its own.
	repository := map[string]string{"apply": "home/keys", "pull-request": "home/lab"}[file]
	for _, step := range flow.Jobs[job].Steps {
		if step.Run == "" || step.Name == "Test" {
			continue
		}
		line := []string{"env", "PULUMI_BACKEND_URL=", "PULUMI_CONFIG_PASSPHRASE=", "GITHUB_API_URL=" + s.forge.URL, "GITHUB_REPOSITORY=" + repository,
			"GITHUB_OUTPUT=/dev/null", "GITHUB_STEP_SUMMARY=" + filepath.Join(s.Logs(), "summary.md")}
		for _, variables := range []map[string]string{flow.Env, step.Env} {
			for name, value := range variables {
				line = append(line, name+"="+expression.ReplaceAllStringFunc(value, func(e string) string {
					return values[strings.TrimPrefix(strings.Trim(e, "${} "), "github.event.")]
				}))
			}
		}
		if _, err := shell(s, append(line, "bash", "-eo", "pipefail", "-c", step.Run)); err != nil {
			return "", fmt.Errorf("step %q: %w", step.Name, err)
		}
	}
	s.forge.mu.Lock()
	defer s.forge.mu.Unlock()
	return strings.Join(s.forge.writes, " "), nil
}

// commentServer stands in for a forge's comment API. Its one comment is a file among the logs, where it is searched for secrets.
type commentServer struct {
	*httptest.Server
	file   string
	mu     sync.Mutex
	writes []string
}

func (c *commentServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch r.Method + " " + strings.TrimPrefix(r.URL.Path, "/repos/home/lab/issues/") {
	case "GET 1/comments":
		text, _ := os.ReadFile(c.file) // There is none at first.
		body, _ := json.Marshal(string(text))
		_, _ = io.WriteString(w, `[{"id": 7, "user": {"login": "github-actions[bot]"}, "body": `+string(body)+`}]`)
	case "POST 1/comments", "PATCH comments/7":
		var sent struct{ Body string }
		if err := cmp.Or(json.NewDecoder(r.Body).Decode(&sent), os.WriteFile(c.file, []byte(sent.Body), 0o644)); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
		c.writes = append(c.writes, r.Method)
	default:
		http.NotFound(w, r)
	}
}
