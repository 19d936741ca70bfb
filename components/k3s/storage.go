package k3s

import (
	"encoding/json"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/node"
	"coldstart/components/record"
	"coldstart/components/step"
)

// RaiseReplicas gives the existing volumes of each storage class at least that many replicas, whenever a count changes.
// after should show that the classes have those counts, so that no volume is made with the old one later.
func (k *K3s) RaiseReplicas(ctx *pulumi.Context, name string, byClass map[string]int, after ...pulumi.Resource) (pulumi.Resource, error) {
	counts, err := json.Marshal(byClass)
	if err != nil {
		return nil, err
	}
	triggers := step.Values{}
	for class, count := range byClass {
		triggers[class] = step.Number(count)
	}
	return step.Run(ctx, name+record.ReplicasSuffix, k.ControlHost.SSH, step.Step{
		Script:   clusterFunctions + file("replicas.sh"),
		Vars:     k.args.Timeouts.vars(step.Values{"COUNTS": pulumi.String(counts)}),
		Triggers: again(k.args.History.Restores, triggers),
		InPlace:  true, Past: k.args.History.Past,
	}, pulumi.Parent(k), component.DependsOn(after...))
}

// adoptBlankDisks has Longhorn take the disks that were put in place of detached ones, and returns the last step.
func (k *K3s) adoptBlankDisks(children component.Children, name string, t rollout, installed pulumi.Resource) pulumi.Resource {
	if t.Node.BlankDisks == 0 {
		return installed
	}
	// In a restore Longhorn may not run yet, and the last step does this for every machine.
	machine := machineLine(t.Node, t.Node.Inventory)
	if k.args.History.Restore != nil {
		machine = pulumi.String("")
	}
	return children.Run(name+"/lost-disks", t.checker.SSH, step.Step{
		Script:   clusterFunctions + file("lost_disks.sh"),
		Vars:     k.args.Timeouts.vars(step.Values{"MACHINES": machine, "STALE": pulumi.String(""), "RESTORING": step.Flag(false)}),
		Triggers: step.Values{"blankDisks": step.Number(t.Node.BlankDisks)},
	}, installed, t.Node)
}

// machineLine is a machine as the scripts take it. The incarnation may be empty, so a colon ends it.
func machineLine(n *node.Node, inventory pulumi.StringOutput) pulumi.StringInput {
	return pulumi.Sprintf("%s:%s:%s", n.Name, n.Incarnation, inventory)
}

// longhornDisks is the annotation from which Longhorn takes a new node's disks.
func longhornDisks(disks []node.Disk) (string, error) {
	type disk struct {
		Name            string   `json:"name"`
		Path            string   `json:"path"`
		AllowScheduling bool     `json:"allowScheduling"`
		Tags            []string `json:"tags"`
	}
	list := make([]disk, len(disks))
	for i, d := range disks {
		list[i] = disk{Name: d.Name, Path: d.Path(), AllowScheduling: true, Tags: d.Tags}
	}
	text, err := json.Marshal(list)
	return string(text), err
}
