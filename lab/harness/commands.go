package harness

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"coldstart/lab/internal/proc"
)

// initStack gives Pulumi a backend and a passphrase of the lab's own. They go in
// this process's environment, which every command and the shell inherit.
func (l *Lab) initStack(ctx context.Context) error {
	err := errors.Join(os.MkdirAll(stateDir, 0o700), os.MkdirAll(homeDir+"/.pulumi", 0o700))
	for name, value := range map[string]string{
		"PULUMI_BACKEND_URL": "file://" + stateDir, "PULUMI_CONFIG_PASSPHRASE": rand.Text(), "KUBECONFIG": kubeconfigFile,
		"PULUMI_HOME": homeDir + "/.pulumi", "PULUMI_SKIP_UPDATE_CHECK": "true", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
		// go run keeps the linked program in Go's cache, where go build links it for every command.
		"PULUMI_GO_USE_RUN": "true", "GOGC": "400",
	} {
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err == nil {
		_, err = l.Pulumi(ctx, "stack", "init", l.Stack)
	}
	return err
}

// Command is a program in the owner's checkout. Ending ctx kills it and all that it started, as a lost laptop would.
func (l *Lab) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	// The mark is inherited by Pulumi's plugins, which it puts in groups of their own.
	mark := "LAB_COMMAND=" + rand.Text()
	cmd.Dir, cmd.Env, cmd.WaitDelay = l.Dir, append(os.Environ(), "PWD="+l.Dir, mark), time.Second
	cmd.Cancel = func() error {
		defer killMarked(mark)
		return cmd.Process.Kill()
	}
	return cmd
}

// killMarked ends the processes that one command started. The sandbox has a PID
// namespace of its own, so no other program's can be among them.
func killMarked(mark string) {
	files, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, file := range files {
		var pid int
		if environment, _ := os.ReadFile(file); bytes.Contains(environment, []byte(mark)) {
			if _, err := fmt.Sscanf(file, "/proc/%d/", &pid); err == nil {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	}
}

// Pulumi runs the CLI. It answers every question with yes, and leaves out the preview before a change.
func (l *Lab) Pulumi(ctx context.Context, args ...string) (string, error) {
	return l.Watch(ctx, func(string) {}, args...)
}

// Watch is Pulumi, and calls onLine with each line as it is printed.
func (l *Lab) Watch(ctx context.Context, onLine func(string), args ...string) (string, error) {
	flags := []string{"--non-interactive", "--color=never"}
	if args[0] == "up" || args[0] == "refresh" || args[0] == "destroy" {
		flags = append(flags, "--yes", "--skip-preview")
	}
	return l.logged(l.Command(ctx, "pulumi", append(args, flags...)...), onLine)
}

// Coldstart runs the companion command.
func (l *Lab) Coldstart(ctx context.Context, args ...string) (string, error) {
	return l.logged(l.Command(ctx, "coldstart", args...), func(string) {})
}

var finishedPattern = regexp.MustCompile(`^\s*[-+~]+\s+(?:command:|proxmoxve:)\S+ (\S+) (created|updated)\b`)

// logged runs a command with a numbered log of its own, and returns its standard output. An error has the diagnostics of both streams.
func (l *Lab) logged(cmd *exec.Cmd, onLine func(string)) (string, error) {
	file, err := proc.OpenLog(filepath.Join(l.Logs(), fmt.Sprintf("%02d-%s-%s.log", l.runs.Add(1), cmd.Args[0], cmd.Args[1])))
	if err != nil {
		return "", err
	}
	defer file.Close()
	var stdout, all strings.Builder
	lines, sink := io.Pipe()
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&stdout, sink), sink
	start := time.Now()
	go func() { _ = sink.CloseWithError(cmd.Run()) }()
	scanner := bufio.NewScanner(io.TeeReader(lines, &all))
	for scanner.Buffer(nil, 1<<26); scanner.Scan(); {
		line, elapsed := scanner.Text(), time.Since(start).Seconds()
		_, _ = fmt.Fprintf(file, "%6.1f %s\n", elapsed, line)
		if match := finishedPattern.FindStringSubmatch(line); match != nil && l.ShowSteps {
			l.Progress.Notef("%5.1f s  %s", elapsed, match[1])
		}
		onLine(line)
	}
	if err := scanner.Err(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w; its log is %s\n%s", cmd.Args[0], err, file.Name(), diagnostics(all.String()))
	}
	return stdout.String(), nil
}

// diagnostics leaves out Pulumi's list of steps and of outputs, so that a refusal is not taken to say what only they do.
func diagnostics(output string) string {
	_, after, _ := strings.Cut(output, "\nDiagnostics:\n")
	output, _, _ = strings.Cut(cmp.Or(after, output), "\nOutputs:\n")
	return output
}

// Refused checks that a command failed, and said each of the phrases.
func Refused(err error, phrases ...string) error {
	if err == nil {
		return errors.New("it succeeded, and should have been refused")
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			return fmt.Errorf("the refusal does not say %q: %w", phrase, err)
		}
	}
	return nil
}
