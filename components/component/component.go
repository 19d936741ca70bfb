// Package component holds what every component's constructor does the same way.
package component

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/state"
	"coldstart/components/step"
)

// Parts is embedded in every component, and lists its children.
//
// The SDK also expands a dependency on a component into its children, but learns
// of them in the background. A dependant registered right afterwards can miss
// some, and then starts before them.
type Parts struct{ children []pulumi.Resource }

func (p *Parts) parts() *Parts { return p } //nolint:unused // it is how other packages' types satisfy Component

// Component is a component resource that embeds Parts.
type Component interface {
	pulumi.ComponentResource
	parts() *Parts
}

// Children registers a component's children, and remembers the first error. Nothing is registered after that,
// so a constructor reads as its list of steps, and returns what Finish returns.
type Children struct {
	ctx   *pulumi.Context
	owner Component
	base  []pulumi.ResourceOption
	err   *error
}

// New registers c as coldstart:index:<kind>. The caller's DependsOn goes to
// its children, and nothing else does. On the component itself it would hold up
// the whole program, because registering outputs waits for the component.
func New(ctx *pulumi.Context, kind, name string, c Component, opts []pulumi.ResourceOption) Children {
	var own []pulumi.ResourceOption
	var after []pulumi.Resource
	for _, opt := range opts {
		given, err := pulumi.NewResourceOptions(opt)
		if err != nil {
			return Children{err: &err}
		}
		after = append(after, given.DependsOn...)
		if given.DependsOn = nil; !reflect.ValueOf(*given).IsZero() {
			own = append(own, opt)
		}
	}
	err := ctx.RegisterComponentResource("coldstart:index:"+kind, name, c, own...)
	// A transformation is the one hook that runs before a constructor returns.
	enlist := func(child *pulumi.ResourceTransformationArgs) *pulumi.ResourceTransformationResult {
		c.parts().children = append(c.parts().children, child.Resource)
		return nil
	}
	return Children{ctx: ctx, owner: c, err: &err, base: []pulumi.ResourceOption{
		pulumi.Parent(c), DependsOn(after...), pulumi.Transformations([]pulumi.ResourceTransformation{enlist}),
	}}
}

// Register is New for a constructor that also registers children by itself, and so needs the error at once.
func Register(ctx *pulumi.Context, kind, name string, c Component, opts []pulumi.ResourceOption) (Children, error) {
	children := New(ctx, kind, name, c, opts)
	return children, *children.err
}

// Check remembers err, if it is the first.
func (c Children) Check(err error) { *c.err = cmp.Or(*c.err, err) }

// Add registers a child with its usual constructor. After an error it returns the zero value.
func Add[A, R any](c Children, create func(*pulumi.Context, string, A, ...pulumi.ResourceOption) (R, error), name string, args A, opts ...pulumi.ResourceOption) (child R) {
	if *c.err == nil {
		child, *c.err = create(c.ctx, name, args, c.With(opts...)...)
	}
	return child
}

// Run is step.Run for a child that waits for others. After an error it returns a step that printed nothing.
func (c Children) Run(name string, host step.Host, s step.Step, after ...pulumi.Resource) (ran *remote.Command) {
	if *c.err == nil {
		ran, *c.err = step.Run(c.ctx, name, host, s, c.After(after...)...)
	}
	return cmp.Or(ran, &remote.Command{Stdout: pulumi.String("").ToStringOutput()})
}

// Remember is state.Remember for a child that waits for others.
func (c Children) Remember(name string, value any, after ...pulumi.Resource) pulumi.Resource {
	return Add(c, state.Remember, name, value, DependsOn(after...))
}

// Once is state.Once for a child. After an error its value is empty.
func (c Children) Once(name string, value pulumi.StringInput, opts ...pulumi.ResourceOption) (kept pulumi.StringOutput, stash pulumi.Resource) {
	if *c.err == nil {
		kept, stash, *c.err = state.Once(c.ctx, name, value, c.With(opts...)...)
	}
	return cmp.Or(kept, pulumi.String("").ToStringOutput()), stash
}

// Finish registers the component's outputs, or returns the first error.
func (c Children) Finish(outputs pulumi.Map) error {
	if *c.err != nil {
		return *c.err
	}
	return c.ctx.RegisterResourceOutputs(c.owner, outputs)
}

// With returns a child's options.
func (c Children) With(opts ...pulumi.ResourceOption) []pulumi.ResourceOption {
	return slices.Concat(c.base, opts)
}

// After returns the options of a child that waits for others.
func (c Children) After(others ...pulumi.Resource) []pulumi.ResourceOption {
	return c.With(DependsOn(others...))
}

// Following returns Children that all wait for others.
func (c Children) Following(others ...pulumi.Resource) Children {
	c.base = c.After(others...)
	return c
}

// DependsOn is pulumi.DependsOn, with each of our components standing for all its children. It skips nil.
func DependsOn(others ...pulumi.Resource) pulumi.ResourceOption {
	var all []pulumi.Resource
	for _, other := range others {
		if c, ours := other.(Component); ours {
			all = append(all, c.parts().children...)
		} else if other != nil {
			all = append(all, other)
		}
	}
	return pulumi.DependsOn(all)
}

// Digest is a short fingerprint of plain data.
func Digest(values ...any) string {
	h := sha256.New()
	if err := json.NewEncoder(h).Encode(values); err != nil {
		panic(err) // only a channel or a function fails to encode
	}
	return hex.EncodeToString(h.Sum(nil))[:12]
}

// Combine is a fingerprint of values, in any order.
func Combine(values pulumi.StringArray) pulumi.StringOutput {
	return values.ToStringArrayOutput().ApplyT(func(values []string) string {
		return Digest(slices.Sorted(slices.Values(values)))
	}).(pulumi.StringOutput)
}
