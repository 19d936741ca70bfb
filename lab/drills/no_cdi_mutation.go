//go:build linux

package drills

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"coldstart/lab/cluster"
	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{
		Name:  "no-cdi-mutation",
		Claim: "without the policy that labels CDI's pods, up is refused; overridden, the rehearsal's check fails because the VM's disk is never imported",
		Setup: &Setup{Set: with(lean, "platform.vms.enabled=true")},
		Run:   noCDIMutation,
	})
}

func noCDIMutation(ctx context.Context, l *harness.Lab) error {
	file := filepath.Join(l.Dir, "gitops", "platform-config", "policies", "kustomization.yaml")
	whole, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	broken := regexp.MustCompile(`(?m)^ *- cdi-workers\.yaml.*\n`).ReplaceAll(whole, nil)
	if bytes.Equal(broken, whole) {
		return fmt.Errorf("%s does not list cdi-workers.yaml", file)
	}
	if err := cmp.Or(os.WriteFile(file, broken, 0o644), l.Push(ctx, "Drop the CDI mutation")); err != nil {
		return err
	}
	if err := harness.Refused(l.Up(ctx))("denied-importers", "no VM gets a disk"); err != nil {
		return err
	}
	// Every tier becomes Ready all the same, which is what makes this fault hard to see.
	if err := cmp.Or(l.EditStack("check.ignore=[{rule: denied-importers}]"), l.Converge(ctx)); err != nil {
		return err
	}
	config, err := l.Config()
	if err != nil {
		return err
	}
	var failure error
	err = proc.Wait(ctx, "Kyverno to deny the importer pod", time.Minute, func() error {
		brief, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		if _, failure = cluster.DisksImported.Run(brief, config); failure == nil {
			return errors.New("the disk was imported without the mutation")
		} else if text := failure.Error(); !strings.Contains(text, "never imported") || !strings.Contains(text, "denied the request") {
			return failure
		}
		return nil
	})
	if err != nil {
		return err
	}
	l.Progress.Notef("%v", failure)

	// Putting the policy back is the whole cure, so its absence was the whole cause.
	if err := cmp.Or(os.WriteFile(file, whole, 0o644), l.Push(ctx, "Restore the CDI mutation")); err != nil {
		return err
	}
	if err := l.Converge(ctx); err != nil {
		return err
	}
	_, err = cluster.DisksImported.Run(ctx, config)
	return err
}
