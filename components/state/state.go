// Package state lets a program read what its own stack's state held before
// this update, and keep typed records there. A program cannot otherwise see
// that a node was dropped from a list, or that a version went down.
package state

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// ReadFunction is the engine's own function that returns a stack's resources.
const ReadFunction = "pulumi:pulumi:readStackResourceOutputs"

// RecordType is the type of the resources that hold records. It needs no plugin.
const RecordType = "pulumi:index:Stash"

// format is the version of the records' JSON. A field may be added without raising it.
const format = 1

// Resource is the part of a resource's outputs that the program looks back at.
type Resource struct {
	Type string `json:"-"`
	// Input is a record's content.
	Input string `json:"input"`
	// Stdout and Triggers are a step's.
	Stdout   string   `json:"stdout"`
	Triggers []string `json:"triggers"`
	// Protection is a VM's.
	Protection bool `json:"protection"`
}

// When returns the value that a step last ran with.
func (r Resource) When(name string) string {
	for _, trigger := range r.Triggers {
		if value, ok := strings.CutPrefix(trigger, name+"="); ok {
			return value
		}
	}
	return ""
}

// Snapshot is the resources of a stack, components aside, by name. The zero value is an empty stack.
type Snapshot map[string]Resource

// Read returns the resources whose names start with prefix, as the last update left them.
func Read(ctx *pulumi.Context, prefix string) (Snapshot, error) {
	var result struct {
		Outputs map[string]any `pulumi:"outputs"`
	}
	stack := fmt.Sprintf("%s/%s/%s", ctx.Organization(), ctx.Project(), ctx.Stack())
	if _, err := ctx.InvokePackageRaw(ReadFunction, map[string]any{"stackName": stack}, &result, ""); err != nil {
		return nil, fmt.Errorf("reading the stack's state, without which no edit can be judged safe: %w", err)
	}
	snapshot := Snapshot{}
	for key, value := range result.Outputs {
		urn := resource.URN(key)
		if !urn.IsValid() || !strings.HasPrefix(urn.Name(), prefix) || strings.HasPrefix(string(urn.Type()), "coldstart:") {
			continue
		}
		var entry struct{ Outputs Resource }
		if data, err := json.Marshal(value); err != nil || json.Unmarshal(data, &entry) != nil {
			return nil, fmt.Errorf("the state of %s is not in a form that this release knows", urn.Name())
		}
		entry.Outputs.Type = string(urn.Type())
		snapshot[urn.Name()] = entry.Outputs
	}
	return snapshot, nil
}

// Has reports whether the stack held the resource.
func (s Snapshot) Has(name string) bool {
	_, ok := s[name]
	return ok
}

// Between returns, sorted, the X of every resource named prefix + X + suffix.
func (s Snapshot) Between(prefix, suffix string) []string {
	var found []string
	for name := range s {
		rest, hasPrefix := strings.CutPrefix(name, prefix)
		if middle, hasSuffix := strings.CutSuffix(rest, suffix); hasPrefix && hasSuffix && !strings.Contains(middle, "/") {
			found = append(found, middle)
		}
	}
	slices.Sort(found)
	return found
}

type envelope[T any] struct {
	Format int `json:"format"`
	Record T   `json:"record"`
}

// stash is pulumi.Stash for text. The SDK's own type has untyped outputs, which
// add seconds to the compile of every package that mentions it.
type stash struct {
	pulumi.CustomResourceState

	// Output is the first input that it ever had.
	Output pulumi.StringOutput `pulumi:"output"`
}

func newStash(ctx *pulumi.Context, name string, input pulumi.StringInput, opts []pulumi.ResourceOption) (*stash, error) {
	s := &stash{}
	return s, ctx.RegisterResource(RecordType, name, pulumi.Map{"input": input}, s, opts...)
}

// Remember keeps value in state, as plain JSON, for later updates to Recall.
func Remember(ctx *pulumi.Context, name string, value any, opts ...pulumi.ResourceOption) (pulumi.Resource, error) {
	data, err := json.Marshal(envelope[any]{format, value})
	if err != nil {
		return nil, err
	}
	return newStash(ctx, name, pulumi.String(data), opts)
}

// Recall returns what Remember kept, or nil.
func Recall[T any](s Snapshot, name string) (*T, error) {
	r, ok := s[name]
	if !ok {
		return nil, nil
	}
	var e envelope[T]
	if err := json.Unmarshal([]byte(r.Input), &e); err != nil || e.Format != format {
		return nil, fmt.Errorf("the record %s in state was not written by this release or an earlier one; update the project", name)
	}
	return &e.Record, nil
}

// Once keeps the first value that it is ever given, and returns that one from then on.
func Once(ctx *pulumi.Context, name string, value pulumi.StringInput, opts ...pulumi.ResourceOption) (pulumi.StringOutput, pulumi.Resource, error) {
	kept, err := newStash(ctx, name, value, append(slices.Clone(opts), pulumi.IgnoreChanges([]string{"input"})))
	return kept.Output, kept, err
}
