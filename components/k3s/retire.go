package k3s

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/internal/component"
	"coldstart/components/node"
	"coldstart/components/step"
)

//go:embed retire.sh
var retireScript string

// Phase is when in an update nodes leave.
type Phase string

const (
	// BeforeJoins takes out nodes that are being replaced, and removed nodes
	// that are dead: etcd admits nobody while a member is down.
	BeforeJoins Phase = "retire-before-joins"
	// AfterJoins takes out the other removed nodes, once their data has somewhere to go.
	AfterJoins Phase = "retire-after-joins"
)

// RetirementArgs say who leaves.
type RetirementArgs struct {
	Phase Phase
	// Anchor is a server that stays.
	Anchor *node.Node
	// Replaced and Removed are those that leave in this update.
	Replaced, Removed []Departure
	// Requests are the standing settings that ask for departures. They, and not
	// the departures, decide when the step runs, so that the update after is empty.
	Requests  []string
	SkipDrain bool
	Timeouts  Timeouts
}

// Retirement takes nodes out of Longhorn, etcd and Kubernetes. It runs on a
// survivor, so it works on a dead node too. Their VMs may go once it is done.
type Retirement struct {
	pulumi.ResourceState
	component.Parts
}

// NewRetirement registers one phase for the cluster that is registered as name.
func NewRetirement(ctx *pulumi.Context, name string, args RetirementArgs, opts ...pulumi.ResourceOption) (*Retirement, error) {
	if args.Anchor == nil || args.Phase != BeforeJoins && args.Phase != AfterJoins {
		return nil, errors.New(name + ": a retirement needs a phase and a server that stays")
	}
	name += "/" + string(args.Phase)
	r := &Retirement{}
	children, err := component.Register(ctx, "Retirement", name, r, opts)
	if err != nil {
		return nil, err
	}
	lines := func(departures []Departure) pulumi.String {
		var all []string
		for _, d := range departures {
			all = append(all, fmt.Sprint(d.Name, " ", d.Generation))
		}
		return step.Lines(all)
	}
	_, err = step.Run(ctx, name, args.Anchor.SSH, step.Step{
		Script: clusterFunctions + retireScript,
		Vars: args.Timeouts.vars(step.Values{
			"REPLACED": lines(args.Replaced), "REMOVED": lines(args.Removed),
			"ONLY_DEAD": step.Flag(args.Phase == BeforeJoins), "SKIP_DRAIN": step.Flag(args.SkipDrain),
		}),
		When: step.Values{"requests": pulumi.String(strings.Join(slices.Sorted(slices.Values(args.Requests)), ", "))},
	}, children.After(args.Anchor)...)
	if err != nil {
		return nil, err
	}
	return r, ctx.RegisterResourceOutputs(r, pulumi.Map{})
}
