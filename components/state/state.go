// Package state lets a program read what its own stack's state held before
// this update, and keep typed records there. A program cannot otherwise see
// that a node was dropped from a list, or that a version went down.
package state

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/record"
)

// ReadFunction is the engine's own function that returns a stack's resources.
const ReadFunction = "pulumi:pulumi:readStackResourceOutputs"

// Read returns the resources whose names start with prefix, as the last update left them.
func Read(ctx *pulumi.Context, prefix string) (record.Snapshot, error) {
	var result struct {
		Outputs map[string]any `pulumi:"outputs"`
	}
	stack := fmt.Sprintf("%s/%s/%s", ctx.Organization(), ctx.Project(), ctx.Stack())
	if _, err := ctx.InvokePackageRaw(ReadFunction, map[string]any{"stackName": stack}, &result, ""); err != nil {
		return nil, fmt.Errorf("reading the stack's state, without which no edit can be judged safe: %w", err)
	}
	snapshot := record.Snapshot{}
	for key, value := range result.Outputs {
		if urn := resource.URN(key); !urn.IsValid() || !strings.HasPrefix(urn.Name(), prefix) {
			continue
		}
		entry, _ := value.(map[string]any)
		outputs, err := json.Marshal(entry["outputs"])
		if err = cmp.Or(err, snapshot.Add(record.URN(key), outputs)); err != nil {
			return nil, err
		}
	}
	return snapshot, nil
}

// Stash is pulumi.Stash for text. The SDK's own type has untyped outputs, which
// add seconds to the compile of every package that mentions it.
type Stash struct {
	pulumi.CustomResourceState

	// Input is its content, and Output the first content that it ever had.
	Input  pulumi.StringOutput `pulumi:"input"`
	Output pulumi.StringOutput `pulumi:"output"`
}

func newStash(ctx *pulumi.Context, name string, input pulumi.StringInput, opts []pulumi.ResourceOption) (*Stash, error) {
	s := &Stash{}
	return s, ctx.RegisterResource(record.StashType, name, pulumi.Map{"input": input}, s, opts...)
}

// Remember keeps value in state, as plain JSON, for later updates to read with record.Get.
func Remember(ctx *pulumi.Context, name string, value any, opts ...pulumi.ResourceOption) (pulumi.Resource, error) {
	data, err := record.Encode(value)
	if err != nil {
		return nil, err
	}
	return newStash(ctx, name, pulumi.String(data), opts)
}

// Once keeps the first value that it is ever given, and returns that one from then on.
func Once(ctx *pulumi.Context, name string, value pulumi.StringInput, opts ...pulumi.ResourceOption) (pulumi.StringOutput, pulumi.Resource, error) {
	kept, err := newStash(ctx, name, value, append(slices.Clone(opts), pulumi.IgnoreChanges([]string{"input"})))
	return kept.Output, kept, err
}
