package k3s

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"coldstart/components/component"
	"coldstart/components/node"
	"coldstart/components/record"
	"coldstart/components/step"
)

// Phase is when in an update nodes leave.
type Phase string

const (
	// BeforeJoins takes out nodes that are being replaced, and removed nodes
	// that are dead: etcd admits nobody while a member is down.
	BeforeJoins Phase = "retire-before-joins"
	// AfterJoins takes out the other removed nodes, once their data has somewhere to go.
	AfterJoins Phase = "retire-after-joins"
)

// RetirementArgs say who leaves. Give both phases the same lists.
type RetirementArgs struct {
	Phase Phase
	// ControlHost is a server that stays.
	ControlHost *node.Node
	// Replaced and Removed leave in this update. List dead nodes first: a running server leaves only when all the others are healthy.
	Replaced, Removed []record.Departure
	// Finished are earlier departures, as state has them. Keeping them leaves the next preview empty.
	Finished []record.Departure
	// CalledOff are departures that were begun and are no longer wanted. Those nodes go back to work.
	CalledOff []record.Departure
	SkipDrain bool
	Timeouts  Timeouts
}

// Retirement takes nodes out of Longhorn, etcd and Kubernetes, one at a time. It runs on a server
// that stays, so it works on a dead node too. Once it is done, the cluster has confirmed that their VMs may go.
type Retirement struct {
	pulumi.ResourceState
	component.Parts

	receipts []receipt
}

// receipt is what a node's last retire step printed: its Attempt, if it ran to its end in this update.
// A record would not do, since the engine answers for a skipped resource with what it would have held.
type receipt struct {
	record.Departure
	printed pulumi.StringOutput
}

// Confirmed waits until every node has left. Delete no machine before that, and end the program
// with its error, since under --continue-on-error Pulumi would go on to forget a node whose step failed.
func (r *Retirement) Confirmed(ctx *pulumi.Context) error {
	if ctx.DryRun() {
		return nil
	}
	for _, receipt := range r.receipts {
		result, err := internals.UnsafeAwaitOutput(ctx.Context(), receipt.printed)
		if printed, _ := result.Value.(string); err != nil || !strings.Contains(printed, receipt.Attempt) {
			return fmt.Errorf("%s has not left the cluster, so no VM was deleted. Mend what failed, then run pulumi up again", receipt.Name)
		}
	}
	return nil
}

// NewRetirement registers one phase for the cluster that is registered as name.
func NewRetirement(ctx *pulumi.Context, name string, args RetirementArgs, opts ...pulumi.ResourceOption) (*Retirement, error) {
	host := args.ControlHost
	if host == nil || args.Phase != BeforeJoins && args.Phase != AfterJoins {
		return nil, errors.New(name + ": a retirement needs a phase and a server that stays")
	}
	r := &Retirement{}
	children := component.New(ctx, "Retirement", name+"/"+string(args.Phase), r, opts)

	departures, leaving := slices.Concat(args.Removed, args.Replaced), []string{}
	for i := range departures {
		departures[i].Attempt, departures[i].Replaced = cmp.Or(departures[i].Attempt, rand.Text()), i >= len(args.Removed)
		leaving = append(leaving, departures[i].Name)
	}
	retireScript := file("retire_node.sh")
	// Each resource waits for the one before it: two nodes that leave together could take the last two replicas.
	var previous pulumi.Resource = host
	remember := func(d record.Departure, suffix string) {
		previous = children.Remember(name+"/"+d.Name+suffix, d, previous)
	}
	run := func(d record.Departure, role, script string, onlyDead bool) {
		ran := children.Run(name+"/"+d.Name+"/"+role, host.SSH, step.Step{
			Script: clusterFunctions + script + `echo "$ATTEMPT"`,
			Vars: args.Timeouts.vars(step.Values{
				"NODE": pulumi.String(d.Name), "LEAVING": step.Lines(leaving), "ATTEMPT": pulumi.String(d.Attempt),
				"ONLY_DEAD": step.Flag(onlyDead), "SKIP_DRAIN": step.Flag(args.SkipDrain),
			}),
			Triggers: step.Values{"attempt": pulumi.String(d.Attempt)},
		}, previous)
		if previous = ran; script == retireScript && !onlyDead {
			r.receipts = append(r.receipts, receipt{d, ran.Stdout})
		}
	}
	retire := func(d record.Departure, script string) {
		if args.Phase == BeforeJoins {
			remember(d, record.DepartureSuffix)
			run(d, string(args.Phase), script, !d.Replaced)
		} else if !d.Replaced {
			run(d, string(args.Phase), script, false)
		}
		if d.Replaced == (args.Phase == BeforeJoins) {
			remember(d, record.DepartedSuffix)
		}
	}
	for _, d := range departures {
		retire(d, retireScript)
	}
	for _, d := range args.Finished {
		retire(d, "") // another machine may have that name by now
	}
	for _, d := range args.CalledOff {
		if args.Phase == AfterJoins {
			remember(d, record.DepartureSuffix)
			run(d, "reinstate", file("reinstate.sh"), false)
		}
	}
	return r, children.Finish(pulumi.Map{})
}
