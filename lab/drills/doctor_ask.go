//go:build linux

package drills

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

// diagnosis is the doctor's JSON, read as a user's script would.
type diagnosis struct {
	Findings []struct{ Rule, Severity, Object, Message, Next string }
	Observed struct {
		EtcdMembers       []struct{ Voter, Healthy bool }
		VIPHolders        []string
		CiliumHosts       map[string]string
		Certificates      []struct{ Expires time.Time }
		Tiers, TiersReady int
	}
}

// doctorCall is one way of running the command.
type doctorCall struct {
	env []string
	// ignore are the rules that may or may not fire.
	ignore []string
}

// run returns what the command printed and its exit code. It logs them, where secrets are looked for.
func (c doctorCall) run(ctx context.Context, l *harness.Lab, args ...string) (printed []byte, code int, err error) {
	cmd := exec.CommandContext(ctx, "coldstart", append([]string{"--dir", l.Dir, "doctor", "--stack", l.Stack}, args...)...)
	cmd.Env = append(os.Environ(), c.env...)
	start := time.Now()
	printed, err = cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		return nil, 0, err
	}
	log, err := os.OpenFile(filepath.Join(l.Logs(), "doctor.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return nil, 0, err
	}
	code = cmd.ProcessState.ExitCode()
	_, err = fmt.Fprintf(log, "$ coldstart doctor %s  # exit %d, %.1f s\n%s", strings.Join(args, " "), code, time.Since(start).Seconds(), printed)
	return printed, code, errors.Join(err, log.Close())
}

// finds requires exactly the findings of want, which maps "rule object" to a phrase of the message or the next step.
func (c doctorCall) finds(ctx context.Context, l *harness.Lab, want map[string]string) (d diagnosis, err error) {
	printed, code, err := c.run(ctx, l, "--json")
	if err != nil || json.Unmarshal(printed, &d) != nil {
		return d, errors.Join(err, fmt.Errorf("the doctor printed no report: %s", printed))
	}
	wantCode, found := 0, map[string]bool{}
	for _, f := range d.Findings {
		if f.Severity == "error" {
			wantCode = 1
		}
		key := f.Rule + " " + f.Object
		phrase, wanted := want[key]
		if found[key] = true; !slices.Contains(c.ignore, f.Rule) && (!wanted || f.Next == "" || !strings.Contains(f.Message+" "+f.Next, phrase)) {
			err = errors.Join(err, fmt.Errorf("the doctor should not say %+v", f))
		}
	}
	for key := range want {
		if !found[key] {
			err = errors.Join(err, fmt.Errorf("the doctor misses %s", key))
		}
	}
	if code != wantCode {
		err = errors.Join(err, fmt.Errorf("the doctor exits with %d, not %d", code, wantCode))
	}
	return d, err
}

// comesToFind allows the cluster time to notice a fault, or a repair.
func (c doctorCall) comesToFind(ctx context.Context, l *harness.Lab, want map[string]string) error {
	return proc.Wait(ctx, "the doctor's findings", tierPatience, func() error {
		_, err := c.finds(ctx, l, want)
		if err != nil {
			proc.Sleep(ctx, 2*time.Second)
		}
		return err
	})
}

func doctorIsSilent(ctx context.Context, l *harness.Lab) error {
	printed, code, err := doctorCall{}.run(ctx, l)
	if err == nil && (code != 0 || len(printed) > 0) {
		err = fmt.Errorf("the doctor should be silent, but exits with %d and says: %s", code, bytes.TrimSpace(printed))
	}
	return err
}
