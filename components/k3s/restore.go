package k3s

import (
	_ "embed"
	"strings"
	"time"

	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/node"
	"coldstart/components/record"
	"coldstart/components/shell"
	"coldstart/components/state"
	"coldstart/components/step"
)

var (
	//go:embed restore_inbox.sh
	inboxScript string
	//go:embed restore_receive.sh
	receiveScript string
	//go:embed restore_stop.sh
	stopScript string
	//go:embed restore_reset.sh
	resetScript string
	//go:embed restore_nodes.sh
	staleNodesScript string
)

const (
	inbox        = "/var/lib/coldstart-inbox"
	snapshotCopy = "/var/lib/coldstart/restore.db"

	// rebootPatience allows for a shutdown that waits on Longhorn volumes whose replicas are already down.
	rebootPatience = 10 * time.Minute
)

// again makes a step run once more after each restore. It adds nothing in a
// cluster that has had none.
func again(r record.Restores, when step.Values) step.Values {
	if r.Begun != "" {
		when["restore"] = pulumi.String(r.Begun)
	}
	return when
}

// Reapplied extends the Triggers of a step that writes to the cluster, whose work a restore may undo.
func (a *Access) Reapplied(when step.Values) step.Values { return again(a.history.Restores, when) }

// reset stops every node and loads the snapshot on the first, which then takes
// its rollout as a server with data. The others, left with none, join it.
func (k *K3s) reset(ctx *pulumi.Context, name string, order []Member, children component.Children, after pulumi.Resource) (pulumi.Resource, error) {
	h := k.args.History
	if h.Restore == nil {
		if h.Restores.Begun == "" {
			return after, nil
		}
		return state.Remember(ctx, name+record.RestoreBegunSuffix, h.Restores.Begun, children.After(after)...)
	}
	first, all := order[0].Node, append(nodes(order), k.args.Workers...)
	run := func(role string, n *node.Node, script string, vars step.Values, after ...pulumi.Resource) (*remote.Command, error) {
		return step.Run(ctx, name+"/"+role, n.SSH, step.Step{Script: script, Vars: k.args.Timeouts.vars(vars), Triggers: again(h.Restores, step.Values{})},
			children.After(after...)...)
	}

	// Nothing stops until every machine is up and the first holds the whole snapshot.
	prepared := []pulumi.Resource{after}
	for _, n := range all {
		prepared = append(prepared, n)
	}
	opened, err := run("restore-inbox", first, inboxScript, step.Values{"INBOX": pulumi.String(inbox), "OWNER": pulumi.String(first.SSH.User)}, prepared...)
	if err != nil {
		return nil, err
	}
	copied, err := step.Copy(ctx, name+"/restore-copy", first.SSH, h.Restore.File, inbox+"/snapshot", again(h.Restores, step.Values{}), children.After(opened)...)
	if err != nil {
		return nil, err
	}
	received, err := run("restore-receive", first, receiveScript, step.Values{
		"INBOX": pulumi.String(inbox), "SNAPSHOT": pulumi.String(snapshotCopy), "SHA256": pulumi.String(h.Restore.SHA256),
	}, copied)
	if err != nil {
		return nil, err
	}
	begun, err := state.Remember(ctx, name+record.RestoreBegunSuffix, h.Restores.Begun, children.After(received)...)
	if err != nil {
		return nil, err
	}

	stopped, machines := make([]pulumi.Resource, len(all)), make(pulumi.StringArray, len(all))
	for i, n := range all {
		rebooting, err := run(n.Name+"/restore-stop", n, shell.Reboot+shell.Inventory+stopScript, step.Values{
			"RESTORE": pulumi.String(h.Restore.ID), "JOINS": step.Flag(n != first),
		}, begun)
		if err != nil {
			return nil, err
		}
		machines[i] = machineLine(n, rebooting.Stdout)
		host := k.booting(n)
		host.Patience = max(host.Patience, rebootPatience)
		stopped[i], err = step.Run(ctx, name+"/"+n.Name+"/restore-rebooted", host, step.Step{Script: rebootedScript, Triggers: again(h.Restores, step.Values{})},
			children.After(rebooting)...)
		if err != nil {
			return nil, err
		}
	}
	k.machines = machines.ToStringArrayOutput().ApplyT(func(lines []string) string { return strings.Join(lines, "\n") }).(pulumi.StringOutput)
	return run("restore-reset", first, resetScript, step.Values{
		"SNAPSHOT": pulumi.String(snapshotCopy), "VERSION": pulumi.String(k.args.Release.Version), "CONFIG": k.serverRollout(order, 0).config(),
	}, stopped...)
}

// forgetStaleNodes runs once the restored server answers, and before anyone joins it.
func (k *K3s) forgetStaleNodes(ctx *pulumi.Context, name string, t rollout, opts []pulumi.ResourceOption) (pulumi.Resource, error) {
	forgotten, err := step.Run(ctx, name+"/restore-nodes", t.Node.SSH, step.Step{
		Script:   staleNodesScript,
		Vars:     k.args.Timeouts.vars(step.Values{"SELF": pulumi.String(t.Node.Name), "MACHINES": k.machines}),
		Triggers: again(k.args.History.Restores, step.Values{}),
	}, opts...)
	if err != nil {
		return nil, err
	}
	k.staleNodes = forgotten.Stdout
	return forgotten, nil
}

// FinishRestore records that a restore is over. after must show every node Ready,
// since Longhorn's webhook has to answer. It registers nothing in a cluster that has had no restore.
func (k *K3s) FinishRestore(ctx *pulumi.Context, name string, after pulumi.Resource) (err error) {
	h := k.args.History
	if h.Restores.Begun == "" {
		return nil
	}
	if h.Restore != nil {
		after, err = step.Run(ctx, name+"/restore-disks", k.ControlHost.SSH, step.Step{
			Script:   clusterFunctions + lostDisksScript,
			Vars:     k.args.Timeouts.vars(step.Values{"MACHINES": k.machines, "STALE": k.staleNodes, "RESTORING": step.Flag(true)}),
			Triggers: again(h.Restores, step.Values{}),
		}, component.DependsOn(after))
		if err != nil {
			return err
		}
	}
	_, err = state.Remember(ctx, name+record.RestoreDoneSuffix, h.Restores.Begun, component.DependsOn(after))
	return err
}
