// Package tier registers one ordered layer of what Flux reconciles.
package tier

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/flux"
	"coldstart/components/fluxspec"
	"coldstart/components/internal/kube"
	"coldstart/components/step"
)

//go:embed wait.sh
var waitScript string

// Args describe a tier.
type Args struct {
	Flux *flux.Flux
	// Name is the Kustomization's.
	Name string
	// Spec is the Kustomization's, but for its dependsOn, which comes from DependsOn.
	Spec fluxspec.Kustomization
	// DependsOn orders the tier both in Flux and in Pulumi.
	DependsOn []*Tier
	// Await holds the update until Flux reports the tier Ready.
	Await bool
	// Postpone leaves that wait to the next update.
	Postpone bool
	// Timeout bounds that wait. It defaults to 20 minutes.
	Timeout time.Duration
}

// Tier is a Flux Kustomization.
type Tier struct {
	pulumi.ResourceState
	component.Parts

	Name string
}

// NewTier creates the Kustomization once its dependencies are Ready, and waits for it in turn.
func NewTier(ctx *pulumi.Context, name string, args Args, opts ...pulumi.ResourceOption) (*Tier, error) {
	if args.Flux == nil || args.Name == "" || args.Spec.Path == "" || slices.Contains(args.DependsOn, nil) {
		return nil, errors.New(name + ": a tier needs Flux, a name, a path, and dependencies that exist")
	}
	after := []pulumi.Resource{args.Flux}
	args.Spec.DependsOn = nil
	for _, d := range args.DependsOn {
		after = append(after, d)
		args.Spec.DependsOn = append(args.Spec.DependsOn, fluxspec.Ref{Name: d.Name})
	}
	// Pulumi can marshal the maps and slices of the spec's JSON form.
	var spec map[string]any
	text, err := json.Marshal(args.Spec)
	if err = cmp.Or(err, json.Unmarshal(text, &spec)); err != nil {
		return nil, err
	}
	t := &Tier{Name: args.Name}
	children := component.New(ctx, "Tier", name, t, append(slices.Clone(opts), pulumi.DependsOn(after)))
	object := component.Add(children, kube.NewObject, name, kube.Object{
		APIVersion: "kustomize.toolkit.fluxcd.io/v1", Kind: "Kustomization", Namespace: fluxspec.Namespace, Name: args.Name,
		Fields: pulumi.Map{"spec": pulumi.ToMap(spec)},
	}, args.Flux.Access.InCluster())
	if args.Await && (!args.Postpone || args.Flux.Access.Past().HasStep(name+"/wait")) {
		// The provider's own wait would not know the branch's revision, nor repeat Flux's message.
		children.Run(name+"/wait", args.Flux.Access.Server.SSH, step.Step{
			Script: waitScript,
			Vars: step.Values{
				"NAMESPACE": pulumi.String(fluxspec.Namespace), "SOURCE": pulumi.String(args.Spec.SourceRef.Name),
				"TIER": pulumi.String(args.Name), "TIMEOUT": step.Seconds(cmp.Or(args.Timeout, 20*time.Minute)),
			},
			Triggers: step.Values{"spec": pulumi.String(component.Digest(spec)), "inputs": pulumi.String(args.Flux.Inputs)},
			Query:    true, Past: args.Flux.Access.Past(), Postponed: args.Postpone,
		}, object)
	}
	return t, children.Finish(pulumi.Map{"name": pulumi.String(t.Name)})
}
