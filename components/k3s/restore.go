package k3s

import (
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

const (
	inbox        = "/var/lib/coldstart-inbox"
	snapshotCopy = "/var/lib/coldstart/restore.db"

	// rebootPatience allows for a shutdown that waits on Longhorn volumes whose replicas are already down.
	rebootPatience = 10 * time.Minute
)

// again makes a step run once more after each restore. It adds nothing in a
// cluster that has had none.
func again(r record.Restores, when step.Values) step.Values {
	when["restore"] = step.IfSet(r.Begun)
	return when
}

// Reapplied extends the Triggers of a step that writes to the cluster, whose work a restore may undo.
func (a *Access) Reapplied(when step.Values) step.Values {
	return again(a.cluster.args.History.Restores, when)
}

// reset stops every node and loads the snapshot on the first, which then takes
// its rollout as a server with data. The others, left with none, join it.
func (k *K3s) reset(children component.Children, name string, order []Member, after pulumi.Resource) pulumi.Resource {
	h := k.args.History
	if h.Restore == nil {
		if h.Restores.Begun == "" {
			return after
		}
		return children.Remember(name+record.RestoreBegunSuffix, h.Restores.Begun, after)
	}
	first, all, triggers := order[0].Node, append(nodes(order), k.args.Workers...), again(h.Restores, step.Values{})
	run := func(role string, n *node.Node, script string, vars step.Values, after ...pulumi.Resource) *remote.Command {
		return children.Run(name+"/"+role, n.SSH, step.Step{Script: script, Vars: k.args.Timeouts.vars(vars), Triggers: triggers}, after...)
	}

	// Nothing stops until every machine is up and the first holds the whole snapshot.
	prepared := []pulumi.Resource{after}
	for _, n := range all {
		prepared = append(prepared, n)
	}
	opened := run("restore-inbox", first, file("restore_inbox.sh"), step.Values{"INBOX": pulumi.String(inbox), "OWNER": pulumi.String(first.SSH.User)}, prepared...)
	upload := step.Upload(first.SSH, h.Restore.File, inbox+"/snapshot", triggers)
	copied := component.Add(children, remote.NewCopyToRemote, name+"/restore-copy", upload, component.DependsOn(opened))
	received := run("restore-receive", first, file("restore_receive.sh"), step.Values{
		"INBOX": pulumi.String(inbox), "SNAPSHOT": pulumi.String(snapshotCopy), "SHA256": pulumi.String(h.Restore.SHA256),
	}, copied)
	begun := children.Remember(name+record.RestoreBegunSuffix, h.Restores.Begun, received)

	stopped, machines := make([]pulumi.Resource, len(all)), make(pulumi.StringArray, len(all))
	for i, n := range all {
		rebooting := run(n.Name+"/restore-stop", n, shell.Reboot+shell.Inventory+file("restore_stop.sh"), step.Values{
			"RESTORE": pulumi.String(h.Restore.ID), "JOINS": step.Flag(n != first),
		}, begun)
		machines[i] = machineLine(n, rebooting.Stdout)
		host := k.booting(n)
		host.Patience = max(host.Patience, rebootPatience)
		stopped[i] = children.Run(name+"/"+n.Name+"/restore-rebooted", host, step.Step{Script: file("rebooted.sh"), Triggers: triggers}, rebooting)
	}
	k.machines = machines.ToStringArrayOutput().ApplyT(func(lines []string) string { return strings.Join(lines, "\n") }).(pulumi.StringOutput)
	return run("restore-reset", first, file("restore_reset.sh"), step.Values{
		"SNAPSHOT": pulumi.String(snapshotCopy), "VERSION": pulumi.String(k.args.Release.Version), "CONFIG": k.serverRollout(order, 0).config(),
	}, stopped...)
}

// forgetStaleNodes runs once the restored server answers, and before anyone joins it.
func (k *K3s) forgetStaleNodes(children component.Children, name string, t rollout, installed pulumi.Resource) pulumi.Resource {
	forgotten := children.Run(name+"/restore-nodes", t.Node.SSH, step.Step{
		Script:   file("restore_nodes.sh"),
		Vars:     k.args.Timeouts.vars(step.Values{"SELF": pulumi.String(t.Node.Name), "MACHINES": k.machines}),
		Triggers: again(k.args.History.Restores, step.Values{}),
	}, installed)
	k.staleNodes = forgotten.Stdout
	return forgotten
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
			Script:   clusterFunctions + file("lost_disks.sh"),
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
