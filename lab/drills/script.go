package drills

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"coldstart/internal/check/fixture"
	"coldstart/lab/cluster"
	"coldstart/lab/harness"
	"coldstart/lab/internal/debian"
	"coldstart/lab/internal/k3s"
	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/network"
	"coldstart/lab/internal/proc"
)

// script is a drill while it runs.
type script struct {
	*harness.Lab
	ctx context.Context
	ts  *testscript.TestScript
	// said is all that the last command printed.
	said string
	// What one command leaves for a later one.
	earlier   [][]byte
	noted     map[string]note
	findings  map[string]string
	hook      []string
	witness   witness
	rewind    rewind
	places    map[string]*network.Namespace
	outside   outside
	debian    *debian.Machine
	forge     *commentServer
	published fixture.Files
	stranger  *machine.Machine
}

// A command takes the words after its name, and returns what it prints.
type command func(s *script, args []string) (string, error)

// A wrapper takes a whole line, with the line's own ! and expectations, and requires something more of it.
type wrapper func(s *script, line []string) error

//go:embed commands.sh
var library string

// inShell are the functions of commands.sh, and the programs that a script can call by name.
var inShell = append(regexp.MustCompile(`(?m)^[a-z0-9-]+\(`).FindAllString(library, -1), "git(", "helm(", "kubectl(", "qm(", "velero(")

func (d Drill) run(ctx context.Context, l *harness.Lab) error {
	limit := cmp.Or(setups[d.Lab].Deadline, 20*time.Minute)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the drill took over %s", limit))
	defer cancel()
	s := &script{Lab: l, ctx: ctx, noted: map[string]note{}, findings: map[string]string{}, places: map[string]*network.Namespace{}}
	file := filepath.Join(os.TempDir(), d.Name+extension)
	if err := cmp.Or(os.WriteFile(file, d.text, 0o644), s.follow(os.Setenv)); err != nil {
		return err
	}
	if !d.First {
		if err := s.leaveWitness(); err != nil {
			return err
		}
	}
	var result outcome
	testscript.RunT(&result, testscript.Params{Files: []string{file}, Cmds: s.commands(), Setup: func(env *testscript.Env) error {
		err := os.Setenv("WORK", env.WorkDir)
		env.Cd, env.Vars = l.Dir, append(env.Vars, os.Environ()...)
		return err
	}})
	return result.err
}

// follow keeps the lab, and the variables that describe it, in step with the stack file.
func (s *script) follow(set func(name, value string) error) error {
	err := s.Follow()
	var nodes []string
	generation := 0
	for _, n := range s.Settings.Nodes() {
		nodes, generation = append(nodes, n.Name), max(generation, n.Generation)
	}
	next, _ := k3s.Patch(s.Settings.Versions.K3s, 1) // Every release has one.
	for name, value := range map[string]string{
		"NODES": strings.Join(nodes, ","), "SERVERS": strings.Join(nodes[:len(s.Settings.Servers)], ","),
		"NEXT_GENERATION": strconv.Itoa(generation + 1), "K3S": s.Settings.Versions.K3s, "NEXT_K3S": next,
		"STACK": s.Stack, "APPS": s.Dir + "/gitops/apps/services", "LOGS": s.Logs(), "SHARE": s.Share(), "VOLUMES": cluster.VolumeFolder(""),
		"ROUTER": network.Services.String(), "PROJECT": s.Project, "TODAY": s.Inputs[todaysProject], "TODAYS_COLDSTART": s.Inputs[todaysCLI],
	} {
		err = cmp.Or(err, set(name, value))
	}
	return err
}

// export sets a variable for the script, for the commands that it runs, and for the drills after it.
func (s *script) export(name, value string) error {
	s.ts.Setenv(name, value)
	return os.Setenv(name, value)
}

// commands gives testscript every command and wrapper.
func (s *script) commands() map[string]func(*testscript.TestScript, bool, []string) {
	all := map[string]func(*testscript.TestScript, bool, []string){"lab": func(*testscript.TestScript, bool, []string) {}}
	names := slices.Concat(inShell, slices.Collect(maps.Keys(commands)), slices.Collect(maps.Keys(wrappers)), []string{"?"})
	for _, name := range names {
		name = strings.TrimSuffix(name, "(")
		all[name] = func(ts *testscript.TestScript, fails bool, args []string) {
			s.ts, args = ts, append([]string{name}, args...)
			if fails {
				args = append([]string{"!"}, args...)
			}
			start := time.Now()
			ts.Check(cmp.Or(s.follow(s.export), s.do(args...), s.follow(s.export)))
			if took := time.Since(start); took > time.Second {
				s.Progress.Notef("%5.1f s  %.110s", took.Seconds(), strings.Join(args, " "))
			}
		}
	}
	return all
}

// do runs a line. After a leading ! the command must fail, and after a ? it may. The words after => must each be
// in what it prints, or must not if they start with !. The word after == must be all that it prints.
func (s *script) do(line ...string) error {
	if wrap := wrappers[line[0]]; wrap != nil {
		return wrap(s, line[1:])
	}
	mode, expected := "", []string{"=>"}
	if line[0] == "!" || line[0] == "?" {
		mode, line = line[0], line[1:]
	}
	if i := slices.IndexFunc(line, func(word string) bool { return word == "=>" || word == "==" }); i >= 0 {
		line, expected = line[:i:i], line[i:]
	}
	run, args := commands[line[0]], line[1:]
	if slices.Contains(inShell, line[0]+"(") {
		run, args = shell, line
	} else if run == nil {
		return fmt.Errorf("%q is no command; a wrapper takes its ! after its name", line[0])
	}
	said, err := run(s, args)
	if err != nil {
		said = err.Error()
	}
	s.said = strings.TrimSpace(said)
	switch {
	case err != nil && (mode == "" || s.ctx.Err() != nil):
		return cmp.Or(context.Cause(s.ctx), errors.New(proc.Tail(s.said, 40)))
	case err == nil && mode == "!":
		return fmt.Errorf("%s succeeded, and should have failed:\n%s", line[0], proc.Tail(s.said, 20))
	case expected[0] == "==" && s.said != strings.Join(expected[1:], " "):
		return fmt.Errorf("%s prints %q, and should print %q", line[0], s.said, strings.Join(expected[1:], " "))
	case expected[0] == "==":
		return nil
	}
	return s.says(expected[1:])
}

func (s *script) says(phrases []string) error {
	for _, phrase := range phrases {
		if text, absent := strings.CutPrefix(phrase, "!"); strings.Contains(s.said, text) == absent {
			return fmt.Errorf("%q does not hold of what was printed:\n%s", phrase, proc.Tail(s.said, 40))
		}
	}
	return nil
}

// lines runs several lines whose words have no spaces, up to the first that fails.
func (s *script) lines(all ...string) (string, error) {
	for _, line := range all {
		if err := s.do(strings.Fields(line)...); err != nil {
			return "", err
		}
	}
	return s.said, nil
}

// shell runs a function of commands.sh, or a program. Its error does not repeat the arguments, which expectations would match.
func shell(s *script, args []string) (string, error) {
	cmd := s.Command(s.ctx, "bash", append([]string{"-c", library + "\n\"$@\"", "drill"}, args...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s%s%w", stdout, &stderr, err)
	}
	return string(stdout), err
}

// outcome is the test that testscript takes itself to be running.
type outcome struct {
	log string
	err error
}

func (o *outcome) Run(_ string, run func(testscript.T)) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		run(o)
	}()
	if <-done; o.err != nil {
		o.err = errors.New(proc.Tail(o.log, 70))
	}
}

func (o *outcome) FailNow() {
	o.err = errors.New("failed")
	runtime.Goexit()
}

func (o *outcome) Fatal(args ...any) { o.Log(args...); o.FailNow() }
func (o *outcome) Skip(args ...any)  { o.Fatal(args...) } // A drill passes or fails.
func (o *outcome) Log(args ...any)   { o.log += fmt.Sprint(args...) }
func (o *outcome) Parallel()         {}
func (o *outcome) Verbose() bool     { return false }
