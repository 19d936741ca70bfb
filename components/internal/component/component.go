// Package component holds what every component's constructor does the same way.
package component

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Children gives a component's children their options.
type Children struct{ base []pulumi.ResourceOption }

// Register registers c as coldstart:index:<kind>. Its children inherit the
// caller's DependsOn and nothing else, so that state records the order between
// real resources and not only between their parents.
func Register(ctx *pulumi.Context, kind, name string, c pulumi.ComponentResource, opts []pulumi.ResourceOption) (Children, error) {
	given, err := pulumi.NewResourceOptions(opts...)
	if err != nil {
		return Children{}, err
	}
	if err := ctx.RegisterComponentResource("coldstart:index:"+kind, name, c, opts...); err != nil {
		return Children{}, err
	}
	return Children{base: []pulumi.ResourceOption{pulumi.Parent(c), pulumi.DependsOn(given.DependsOn)}}, nil
}

// With returns a child's options.
func (c Children) With(opts ...pulumi.ResourceOption) []pulumi.ResourceOption {
	return slices.Concat(c.base, opts)
}

// After returns the options of a child that waits for others.
func (c Children) After(others ...pulumi.Resource) []pulumi.ResourceOption {
	return c.With(DependsOn(others...))
}

// DependsOn is pulumi.DependsOn, skipping nil.
func DependsOn(others ...pulumi.Resource) pulumi.ResourceOption {
	return pulumi.DependsOn(slices.DeleteFunc(slices.Clone(others), func(r pulumi.Resource) bool { return r == nil }))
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
