// Package command stands in for Pulumi's command plugin: remote and local
// Command, with that plugin's rules for diffs, updates and failures.
package command

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/diag"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"coldstart/lab/internal/provider"
)

// Serve runs the plugin.
func Serve([]string) error {
	return provider.Serve(provider.Plugin{Name: "command", Version: "1.2.1", Resources: map[string]provider.Resource{
		"command:remote:Command":      kind{runRemote},
		"command:local:Command":       kind{runLocal},
		"command:remote:CopyToRemote": copyKind{},
	}})
}

type inputs struct {
	Create, Update, Delete *string
	Stdin, Logging, Dir    string
	Interpreter            []string
	Environment            map[string]string
	AddPreviousOutputInEnv *bool
	Connection             connection
	Stdout, Stderr         string
}

// job is one run of a script.
type job struct {
	inputs
	script string
	// dialTimeout ends the attempts to connect. As with the real plugin, it does not end a script that runs.
	dialTimeout time.Duration
	// previous is the last run's output, as variables.
	previous       map[string]string
	stdout, stderr io.Writer
	warn           func(string)
}

type kind struct {
	run func(context.Context, job) error
}

// Replaces is true only when triggers as a whole comes or goes. A changed
// element replaces through the SDK's replaceOnChanges, as with the real plugin.
func (kind) Replaces(path string, _ provider.Properties) bool { return path == "triggers" }

func (kind) Computed() []string { return []string{"stdout", "stderr"} }

func (k kind) Create(ctx context.Context, c provider.Call) (string, provider.Properties, error) {
	outputs, err := k.execute(ctx, c, c.News, func(in inputs) *string { return in.Create })
	return c.URN.Name() + strings.ToLower(rand.Text()[:8]), outputs, err
}

func (k kind) Update(ctx context.Context, c provider.Call) (provider.Properties, error) {
	return k.execute(ctx, c, c.News, func(in inputs) *string { return cmp.Or(in.Update, in.Create) })
}

// Read never contacts the host.
func (kind) Read(_ context.Context, c provider.Call) (provider.Properties, error) { return c.Olds, nil }

func (k kind) Delete(ctx context.Context, c provider.Call) error {
	_, err := k.execute(ctx, c, c.Olds, func(in inputs) *string { return in.Delete })
	return err
}

func (k kind) execute(ctx context.Context, c provider.Call, props provider.Properties, pick func(inputs) *string) (provider.Properties, error) {
	j := job{dialTimeout: c.Timeout}
	var old inputs
	if err := cmp.Or(provider.Decode(props, &j.inputs), provider.Decode(c.Olds, &old)); err != nil {
		return nil, err
	}
	log := func(severity diag.Severity, line string) {
		if c.Host != nil {
			_ = c.Host.LogStatus(ctx, severity, c.URN, line)
		}
	}
	both := &transcript{}
	logs := func(stream string) func(string) {
		if j.Logging != "" && j.Logging != "stdoutAndStderr" && j.Logging != stream {
			return func(string) {}
		}
		return func(line string) { log(diag.Info, line) }
	}
	stdout, stderr := &stream{both: both, log: logs("stdout")}, &stream{both: both, log: logs("stderr")}
	if script := pick(j.inputs); script != nil {
		j.script, j.stdout, j.stderr = *script, stdout, stderr
		j.warn = func(line string) { log(diag.Warning, line) }
		if j.AddPreviousOutputInEnv == nil || *j.AddPreviousOutputInEnv {
			j.previous = map[string]string{"PULUMI_COMMAND_STDOUT": old.Stdout, "PULUMI_COMMAND_STDERR": old.Stderr}
		}
		if err := k.run(ctx, j); err != nil {
			if _, dialing := err.(dialError); dialing { //nolint:errorlint // never wrapped
				return nil, err
			}
			// Whatever logging says, as with the real plugin.
			return nil, fmt.Errorf("%w: running %q:\n%s", err, j.script, both.text.String())
		}
	}
	return provider.Properties{"stdout": stdout.value(), "stderr": stderr.value()}, nil
}

// transcript is both streams, in the order they came.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

// stream keeps one stream's output, and logs each finished line.
type stream struct {
	both   *transcript
	log    func(string)
	text   bytes.Buffer
	logged int
}

func (s *stream) Write(p []byte) (int, error) {
	s.both.mu.Lock()
	s.both.text.Write(p)
	s.both.mu.Unlock()
	s.text.Write(p)
	for {
		line, _, finished := bytes.Cut(s.text.Bytes()[s.logged:], []byte("\n"))
		if !finished {
			return len(p), nil
		}
		s.log(string(line))
		s.logged += len(line) + 1
	}
}

func (s *stream) value() resource.PropertyValue {
	return resource.NewProperty(strings.TrimSuffix(s.text.String(), "\n"))
}

func runLocal(ctx context.Context, j job) error {
	if len(j.Interpreter) == 0 {
		j.Interpreter = []string{"/bin/sh", "-c"}
	}
	cmd := exec.CommandContext(ctx, j.Interpreter[0], append(j.Interpreter[1:], j.script)...)
	cmd.Dir, cmd.Env = j.Dir, os.Environ()
	for _, variables := range []map[string]string{j.Environment, j.previous} {
		for name, value := range variables {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(j.Stdin), j.stdout, j.stderr
	return cmd.Run()
}
