package cilium

import (
	"cmp"
	_ "embed"
	"errors"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/kubevip"
	"coldstart/components/node"
	"coldstart/components/step"
)

//go:embed verify.sh
var verifyScript string

// VerifyArgs say what must hold.
type VerifyArgs struct {
	Cilium   *Cilium
	Endpoint kubevip.Endpoint
	// Server runs kubectl.
	Server *node.Node
	// Nodes are the names of all nodes.
	Nodes []string
	// MayBeOff are those that the update leaves alone. They are skipped while their kubelet is silent.
	MayBeOff []string
	// Recheck repeats the verification when it changes.
	Recheck pulumi.StringInput
	// Timeout defaults to 10 minutes.
	Timeout time.Duration
}

// Verify is done when every node is Ready, with a Cilium agent that dials the VIP.
type Verify struct {
	pulumi.ResourceState
	component.Parts
}

// NewVerify reads the running pods, not the values that they were meant to get.
func NewVerify(ctx *pulumi.Context, name string, args VerifyArgs, opts ...pulumi.ResourceOption) (*Verify, error) {
	if args.Cilium == nil || args.Server == nil || args.Endpoint.Answers() == nil || len(args.Nodes) == 0 {
		return nil, errors.New(name + ": verification needs Cilium, an endpoint, a server and the nodes' names")
	}
	v := &Verify{}
	children, err := component.Register(ctx, "Verify", name, v, opts)
	if err != nil {
		return nil, err
	}
	nodes := slices.Sorted(slices.Values(args.Nodes))
	when := step.Values{"nodes": pulumi.String(component.Digest(nodes))}
	if args.Recheck != nil {
		when["rolled"] = args.Recheck
	}
	_, err = step.Run(ctx, name+"/verify", args.Server.SSH, step.Step{
		Script: verifyScript,
		Vars: step.Values{
			"NODES": step.Lines(nodes), "MAY_BE_OFF": step.Lines(args.MayBeOff), "VIP": pulumi.String(args.Endpoint.Host()), "URL": pulumi.String(args.Endpoint.URL()),
			"TIMEOUT": step.Seconds(cmp.Or(args.Timeout, 10*time.Minute)),
		},
		Triggers: when, Query: true, Past: args.Cilium.access.Past(),
	}, children.After(args.Cilium)...)
	if err != nil {
		return nil, err
	}
	return v, ctx.RegisterResourceOutputs(v, pulumi.Map{})
}
