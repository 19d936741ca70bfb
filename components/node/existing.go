package node

import (
	"cmp"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/record"
	"coldstart/components/shell"
	"coldstart/components/step"
)

// contact stands for the first boot of an existing machine. Its record follows it, so a wrong address can still be
// corrected. Everything else follows the record, so a machine that state does not know has no k3s of this stack's.
func (a Args) contact(children component.Children, name string) (hostKey pulumi.StringOutput, recorded pulumi.Resource) {
	contacted := children.Run(name+"/first-boot", a.SSH, step.Step{
		Script:   shell.Obstacle + file("contact.sh"),
		Vars:     step.Values{"NAME": pulumi.String(a.Name), "ADDRESS": pulumi.String(a.Address.String())},
		Triggers: step.Values{"generation": step.Number(a.Generation), "incarnation": pulumi.String(a.Existing.Incarnation)},
		Query:    true, Past: a.Past,
	})
	return contacted.Stdout, children.Remember(name+"/identity", *a.Existing, contacted)
}

// noteWhatStays registers an empty component whose name is a message. A destroy runs no program and contacts
// no machine, and not every Pulumi prints the stack's outputs for one, so names are all that it is sure to show.
func noteWhatStays(ctx *pulumi.Context, name string, parent *Node) error {
	notice := &pulumi.ResourceState{}
	name += " keeps k3s, its secrets and its volumes until you run coldstart-uninstall there"
	if err := ctx.RegisterComponentResource("coldstart:index:Notice", name, notice, pulumi.Parent(parent)); err != nil {
		return err
	}
	return ctx.RegisterResourceOutputs(notice, pulumi.Map{})
}

// Stop registers the step that stops and disables k3s on an existing machine, once that has left the cluster.
// With no machine, it keeps the step of an earlier update as it is, which leaves the next preview empty.
func Stop(ctx *pulumi.Context, name string, past record.Snapshot, machine *record.Identity, host step.Host, after ...pulumi.Resource) (pulumi.Resource, error) {
	known := cmp.Or(machine, &record.Identity{})
	return step.Run(ctx, name, host, step.Step{
		Script:   file("stop.sh"),
		Vars:     step.Values{"NAME": pulumi.String(known.Name)},
		Triggers: step.Values{"incarnation": pulumi.String(known.Incarnation)},
		InPlace:  true, Past: past, Postponed: machine == nil,
	}, component.DependsOn(after...))
}
