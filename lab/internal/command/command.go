// Package command stands in for Pulumi's command plugin, with that plugin's rules
// for diffs, updates and failures. It has the inputs that the program uses, and refuses the others.
package command

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/diag"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"coldstart/components/shell"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/provider"
)

// Serve runs the plugin.
func Serve([]string) error {
	return provider.Serve(provider.Plugin{Name: "command", Version: "1.2.1", Resources: map[string]provider.Resource{
		"command:remote:Command":      command(runRemote),
		"command:local:Command":       command(runLocal),
		"command:remote:CopyToRemote": kind(copyFile),
	}})
}

// job is a resource's inputs, and what one run of its script needs.
type job struct {
	Create, Update, Stdin, Logging, RemotePath string
	Connection                                 connection

	script string
	// dialTimeout ends the attempts to connect. As with the real plugin, it does not end a script that runs.
	dialTimeout    time.Duration
	stdin          io.Reader
	stdout, stderr io.Writer
}

// kind is a resource that does the same to be created and to be updated. A refresh and a deletion never contact the host.
func kind(do func(context.Context, provider.Call) (provider.Properties, error)) provider.Resource {
	return provider.Resource{
		// Only triggers as a whole replace here. A changed element replaces through the SDK's replaceOnChanges, as with the real plugin.
		Replaces: func(path string) bool { return path == "triggers" },
		Create: func(ctx context.Context, c provider.Call) (string, provider.Properties, error) {
			outputs, err := do(ctx, c)
			return c.URN.Name() + strings.ToLower(rand.Text()[:8]), outputs, err
		},
		Update: do,
		Read:   func(_ context.Context, state provider.Properties) (provider.Properties, error) { return state, nil },
		Delete: func(context.Context, provider.Properties) error { return nil },
	}
}

type runner func(context.Context, job) error

func command(run runner) provider.Resource {
	k := kind(run.execute)
	k.Computed, k.Check = []string{"stdout", "stderr"}, refuseOtherInputs
	return k
}

func refuseOtherInputs(news provider.Properties) (provider.Properties, error) {
	for key := range news {
		if !slices.Contains(strings.Fields("addPreviousOutputInEnv connection create logging stdin triggers update"), string(key)) {
			return nil, fmt.Errorf("the lab's command plugin has no input %s; use the real plugin", key)
		}
	}
	if !news["addPreviousOutputInEnv"].DeepEquals(resource.NewProperty(false)) {
		return nil, errors.New("the lab's command plugin needs addPreviousOutputInEnv to be false; use the real plugin")
	}
	return news, nil
}

func (run runner) execute(ctx context.Context, c provider.Call) (provider.Properties, error) {
	j := job{dialTimeout: c.Timeout}
	if err := provider.Decode(c.News, &j); err != nil {
		return nil, err
	}
	if j.script = j.Create; len(c.Olds) > 0 {
		j.script = cmp.Or(j.Update, j.Create)
	}
	both := &transcript{}
	newStream := func(name string) *stream {
		return &stream{both: both, log: func(line string) {
			if c.Host != nil && slices.Contains([]string{"", "stdoutAndStderr", name}, j.Logging) {
				_ = c.Host.LogStatus(ctx, diag.Info, c.URN, line)
			}
		}}
	}
	stdout, stderr := newStream("stdout"), newStream("stderr")
	j.stdin, j.stdout, j.stderr = strings.NewReader(j.Stdin), stdout, stderr
	err := run(ctx, j)
	if _, dialing := errors.AsType[dialError](err); dialing {
		return nil, err
	}
	if err != nil { // The output is there whatever logging says, as with the real plugin.
		return nil, fmt.Errorf("%w: running %q:\n%s", err, j.script, both.text.String())
	}
	return provider.Properties{"stdout": stdout.value(), "stderr": stderr.value()}, nil
}

// copyFile is CopyToRemote, for a single file. Like the real one it writes as the login user; it uses cat where that uses SFTP.
func copyFile(ctx context.Context, c provider.Call) (provider.Properties, error) {
	source := c.News["source"]
	if c.Olds["source"].DeepEquals(source) && c.Olds["remotePath"].DeepEquals(c.News["remotePath"]) {
		return nil, nil
	}
	if !source.IsAsset() || !source.AssetValue().IsPath() {
		return nil, errors.New("the lab's CopyToRemote copies only a file asset")
	}
	file, err := os.Open(source.AssetValue().Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var stderr bytes.Buffer
	j := job{stdin: file, stderr: &stderr}
	if err := provider.Decode(c.News, &j); err != nil {
		return nil, err
	}
	j.script = "mkdir -p " + shell.Quote(path.Dir(j.RemotePath)) + " && cat >" + shell.Quote(j.RemotePath)
	if err := runRemote(ctx, j); err != nil {
		return nil, fmt.Errorf("failed to copy to %s: %w: %s", j.RemotePath, err, &stderr)
	}
	return nil, nil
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
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", j.script)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = j.stdin, j.stdout, j.stderr
	return cmd.Run()
}

type connection struct {
	Host, User, HostKey, PrivateKey string
	Port, PerDialTimeout            int
	DialErrorLimit                  *int
	Proxy                           *connection
}

// dialError is a failure before any script ran.
type dialError struct{ error }

func runRemote(ctx context.Context, j job) error {
	dialing, stop := context.WithTimeout(ctx, cmp.Or(j.dialTimeout, math.MaxInt64))
	defer stop()
	client, hangUp, err := j.Connection.dial(dialing)
	if err != nil {
		return dialError{err}
	}
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	session, err := client.NewSession()
	if err != nil {
		return dialError{err}
	}
	session.Stdin, session.Stdout, session.Stderr = j.stdin, j.stdout, j.stderr
	return session.Run(j.script)
}

func (c *connection) config() (*ssh.ClientConfig, error) {
	config := &ssh.ClientConfig{
		User:            cmp.Or(c.User, "root"),
		Timeout:         time.Duration(cmp.Or(c.PerDialTimeout, 15)) * time.Second,
		HostKeyCallback: ssh.InsecureIgnoreHostKey(), //nolint:gosec // what the real plugin does without hostKey
	}
	if c.HostKey != "" {
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(c.HostKey))
		if err != nil {
			return nil, fmt.Errorf("failed to parse host key: %w", err)
		}
		config.HostKeyCallback, config.HostKeyAlgorithms = ssh.FixedHostKey(key), []string{key.Type()}
	}
	if c.PrivateKey != "" {
		signer, err := ssh.ParsePrivateKey([]byte(c.PrivateKey))
		if err != nil {
			return nil, err
		}
		config.Auth = append(config.Auth, ssh.PublicKeys(signer))
	}
	// The real plugin dials the agent for every connection, and fails if it cannot, whatever key it has.
	if socket := os.Getenv("SSH_AUTH_SOCK"); socket != "" {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			return nil, err
		}
		config.Auth = append(config.Auth, ssh.PublicKeysCallback(agent.NewClient(conn).Signers))
	}
	return config, nil
}

func (c *connection) dial(ctx context.Context) (client *ssh.Client, hangUp func(), err error) {
	config, err := c.config()
	if err != nil {
		return nil, nil, err
	}
	address := net.JoinHostPort(c.Host, strconv.Itoa(cmp.Or(c.Port, 22)))
	if c.Proxy == nil {
		client, err = retry(ctx, c, func() (*ssh.Client, error) { return ssh.Dial("tcp", address, config) })
		return client, func() { _ = client.Close() }, err
	}
	proxy, hangUp, err := c.Proxy.dial(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("proxy: %w", err)
	}
	tunnel, err := retry(ctx, c, func() (net.Conn, error) { return proxy.Dial("tcp", address) })
	if err == nil {
		// The real plugin repeats the handshake on the one tunnel, which cannot
		// succeed, so a single attempt has the same outcome.
		conn, channels, requests, failed := ssh.NewClientConn(tunnel, address, config)
		if err = failed; err == nil {
			return ssh.NewClient(conn, channels, requests), hangUp, nil
		}
	}
	hangUp()
	return nil, nil, err
}

// retry repeats any failure, a refused key included. A limit of -1 never ends.
func retry[T any](ctx context.Context, c *connection, try func() (T, error)) (T, error) {
	limit, pause := *cmp.Or(c.DialErrorLimit, new(10)), 100*time.Millisecond
	for attempt := 0; ; attempt++ { // the real plugin counts from 0
		result, err := try()
		switch {
		case err == nil:
			return result, nil
		case limit >= 0 && attempt >= limit:
			return result, fmt.Errorf("after %d failed attempts: %w", attempt, err)
		case !proc.Sleep(ctx, pause):
			return result, ctx.Err()
		}
		pause = min(pause*3/2, 5*time.Second)
	}
}
