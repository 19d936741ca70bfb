package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"coldstart/components/record"
	"coldstart/internal/run"
)

var errNoStack = errors.New("the backend has no such stack")

// plan is the part of pulumi preview --json that the comment shows. It holds no property's value.
type plan struct {
	Steps       []planStep
	Diagnostics []diagnostic
}

type diagnostic struct{ Message, Severity string }

type planStep struct {
	Op                          string
	URN                         record.URN
	DiffReasons, ReplaceReasons []string
	OldState                    struct{ URN record.URN }
}

func preview(ctx context.Context, stack string) (*plan, error) {
	var known []struct{ Name string }
	if err := (run.Pulumi{}).JSON(ctx, &known, "stack", "ls"); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(known, func(k struct{ Name string }) bool { return k.Name == stack || strings.HasSuffix(k.Name, "/"+stack) }) {
		return nil, errNoStack
	}
	var p plan
	out, err := run.Pulumi{Stack: stack}.Preview(ctx)
	if err := cmp.Or(err, json.Unmarshal(out, &p)); err != nil {
		return nil, fmt.Errorf("%s\n%w", strings.Join(p.messages("error"), "\n"), err)
	}
	return &p, nil
}

func (p *plan) messages(severity string) (messages []string) {
	for _, d := range p.Diagnostics {
		if d.Severity == severity {
			messages = append(messages, strings.TrimSpace(d.Message))
		}
	}
	return messages
}

// changes leaves out components, which only group the others, and the halves of a replacement.
func (p *plan) changes() []planStep {
	if p == nil {
		return nil
	}
	steps := slices.Clone(p.Steps)
	for i, s := range steps {
		// A VM is deleted by putting a component in its place.
		if s.Op == "replace" && s.URN.Type() == record.DeletionType {
			steps[i] = planStep{Op: "delete", URN: s.OldState.URN}
		}
	}
	steps = slices.DeleteFunc(steps, func(s planStep) bool {
		kind := s.URN.Type()
		return !slices.Contains([]string{"create", "update", "replace", "delete"}, s.Op) || strings.HasPrefix(kind, "coldstart:") || kind == "pulumi:pulumi:Stack"
	})
	slices.SortStableFunc(steps, func(a, b planStep) int {
		return cmp.Or(cmp.Compare(a.weight(), b.weight()), strings.Compare(a.URN.Name(), b.URN.Name()))
	})
	return steps
}

func (s planStep) destroys() bool { return s.Op == "replace" || s.Op == "delete" }

// weight orders resources by what is lost with them. Replacing a script only runs it again.
type weight int

const (
	machine weight = iota
	object
	script
)

func (s planStep) weight() weight {
	switch kind := s.URN.Type(); {
	case strings.HasPrefix(kind, "proxmoxve:"):
		return machine
	case strings.HasPrefix(kind, "command:"):
		return script
	}
	return object
}

func (s planStep) String() string {
	kind, name := s.URN.Type(), s.URN.Name()
	text := fmt.Sprintf("%s %s (%s)", s.Op, name, kind)
	reasons := slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.ReplaceReasons, s.DiffReasons))))
	switch {
	case s.Op == "replace" && s.weight() == script:
		return fmt.Sprintf("replace %s (a script that runs again)", name)
	case len(reasons) > 0:
		return text + ": " + strings.Join(reasons, ", ")
	}
	return text
}
