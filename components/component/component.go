// Package component holds what every component's constructor does the same way.
package component

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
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

// Children gives a component's children their options.
type Children struct{ base []pulumi.ResourceOption }

// Register registers c as coldstart:index:<kind>. The caller's DependsOn goes to
// its children, and nothing else does. On the component itself it would hold up
// the whole program, because registering outputs waits for the component.
func Register(ctx *pulumi.Context, kind, name string, c Component, opts []pulumi.ResourceOption) (Children, error) {
	var own []pulumi.ResourceOption
	var after []pulumi.Resource
	for _, opt := range opts {
		given, err := pulumi.NewResourceOptions(opt)
		if err != nil {
			return Children{}, err
		}
		after = append(after, given.DependsOn...)
		if given.DependsOn = nil; !reflect.ValueOf(*given).IsZero() {
			own = append(own, opt)
		}
	}
	if err := ctx.RegisterComponentResource("coldstart:index:"+kind, name, c, own...); err != nil {
		return Children{}, err
	}
	// A transformation is the one hook that runs before a constructor returns.
	enlist := func(child *pulumi.ResourceTransformationArgs) *pulumi.ResourceTransformationResult {
		c.parts().children = append(c.parts().children, child.Resource)
		return nil
	}
	return Children{base: []pulumi.ResourceOption{
		pulumi.Parent(c), DependsOn(after...), pulumi.Transformations([]pulumi.ResourceTransformation{enlist}),
	}}, nil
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
func (c Children) Following(others ...pulumi.Resource) Children { return Children{c.After(others...)} }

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

// Plain turns a struct into the maps and slices of its JSON form, which Pulumi can marshal.
func Plain(value any) (map[string]any, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var plain map[string]any
	err = json.Unmarshal(data, &plain)
	return plain, err
}
