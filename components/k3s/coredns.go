package k3s

import (
	_ "embed"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/step"
)

//go:embed coredns.sh
var coreDNSScript string

// ScaleDNS runs CoreDNS on two of the members, where two can take it. k3s runs one
// replica, and no pod resolves a name for about six minutes after its node dies.
func (k *K3s) ScaleDNS(ctx *pulumi.Context, name string, members []Member, after pulumi.Resource) (pulumi.Resource, error) {
	var placement []string
	for _, m := range members {
		placement = append(placement, component.Digest(m.Node.Name, slices.Sorted(slices.Values(m.Taints))))
	}
	slices.Sort(placement)
	return step.Run(ctx, name+"/coredns", k.ControlHost.SSH, step.Step{
		Script:   coreDNSScript,
		Vars:     k.args.Timeouts.vars(step.Values{"REPLICAS": step.Number(2)}),
		Triggers: again(k.args.History.Restores, step.Values{"nodes": pulumi.String(component.Digest(placement))}),
		InPlace:  true, Past: k.args.History.Past,
	}, pulumi.Parent(k), component.DependsOn(after))
}
