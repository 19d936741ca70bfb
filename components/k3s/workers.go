package k3s

import (
	"cmp"
	"errors"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/kubevip"
)

// WorkersArgs describe the nodes that only run workloads.
type WorkersArgs struct {
	Cluster *K3s
	// Endpoint is what they join, so that they depend on no one server.
	Endpoint kubevip.Endpoint
	Members  []Member
	// Batch is how many may be drained at once. It defaults to 1.
	Batch int
}

// Workers are k3s agents.
type Workers struct {
	pulumi.ResourceState
	component.Parts

	// Rolled changes whenever a worker has been installed or restarted.
	Rolled pulumi.StringOutput
}

// NewWorkers joins new workers all at once, and rolls changes through the others in batches.
func NewWorkers(ctx *pulumi.Context, name string, args WorkersArgs, opts ...pulumi.ResourceOption) (*Workers, error) {
	k := args.Cluster
	if k == nil || args.Endpoint.Answers() == nil || slices.ContainsFunc(args.Members, func(m Member) bool { return m.Node == nil }) {
		return nil, errors.New(name + ": workers need a cluster, its endpoint and a node each")
	}
	w := &Workers{}
	children := component.New(ctx, "K3sWorkers", name, w, opts)
	shared := k.agentToken.ApplyT(func(token string) config { return k.args.workerConfig(token, args.Endpoint.URL()) })
	batch := cmp.Or(args.Batch, 1)
	var runs pulumi.StringArray
	var members []pulumi.Resource
	for _, m := range rolloutOrder(k.args.History, args.Members) {
		download := k.download(children, name, m)
		// The endpoint answers only after the servers' rollouts, so no agent gets ahead of them.
		after := []pulumi.Resource{download, args.Endpoint.Answers()}
		joined := k.args.History.Joined(m.Node.Name, m.Node.Generation)
		if joined && len(members) >= batch {
			after = append(after, members[len(members)-batch])
		}
		t := rollout{Member: m, role: "agent", drainer: k.ControlHost, checker: k.ControlHost, shared: shared, options: k.args.WorkerOptions}
		r := k.roll(children, name, t, after...)
		if joined {
			members = append(members, r.ready)
		}
		runs = append(runs, r.run)
	}
	w.Rolled = component.Combine(runs)
	return w, children.Finish(pulumi.Map{})
}
