package k3s

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/kubevip"
	"coldstart/components/node"
	"coldstart/components/shell"
	"coldstart/components/step"
)

var clusterFunctions = shell.Etcd + file("cluster.sh")

// rollout is one node's pass through drain, restart, install and ready. A first
// install, an upgrade of k3s or the OS and a resize are all the same rollout.
type rollout struct {
	Member
	// role is k3s's own word: server or agent.
	role string
	// drainer and checker are the servers that run kubectl before and after.
	drainer, checker *node.Node
	// shared holds the config that all nodes of this role have, and options are the owner's part of it.
	shared  pulumi.Output
	options Options
	// names go into a server's certificate, and peers are the URLs that it may join.
	names, peers []string
	mayFound     bool
	// restored marks the server that has just loaded a snapshot.
	restored bool
	// outage marks a server that restarts together with the others, because none of them is serving.
	outage bool
	// installAfter holds back the install alone. It may be nil.
	installAfter pulumi.Resource
}

type rolled struct {
	ready pulumi.Resource
	// run is new each time that the rollout begins.
	run pulumi.StringOutput
}

func (k *K3s) download(children component.Children, name string, m Member) pulumi.Resource {
	r := k.args.Release
	url := pulumi.String(cmp.Or(r.BaseURL, ReleasesURL) + "/" + strings.ReplaceAll(r.Version, "+", "%2B"))
	return children.Run(name+"/"+m.Node.Name+"/download", m.Node.SSH, step.Step{
		Script:   file("download.sh"),
		Vars:     k.args.Timeouts.vars(step.Values{"URL": url, "VERSION": pulumi.String(r.Version), "SHA256": pulumi.String(r.SHA256)}),
		Triggers: step.Values{"url": url, "sha256": pulumi.String(r.SHA256), "generation": step.Number(m.Node.Generation)},
	}, m.Node)
}

// drain registers the first step of a rollout, whose triggers decide whether any of it runs.
func (k *K3s) drain(children component.Children, name string, t rollout, after ...pulumi.Resource) *remote.Command {
	shape := ""
	if t.Machine != nil {
		shape = t.Machine.Shape()
	}
	was, os := k.args.History.Nodes[t.Node.Name], k.osGeneration(t.Node)
	// The count stays as it is once the certificates are new, so that the next update finds no change.
	renewals := was.Renewals
	if t.RenewCertificates {
		renewals++
	}
	triggers := again(k.args.History.Restores, step.Values{
		"version": pulumi.String(k.args.Release.Version), "generation": step.Number(t.Node.Generation),
		"config": k.fingerprint(t.shared, t.Node), "machine": pulumi.String(shape),
		"reserved": step.IfSet(t.ReservedMiB), "os": step.IfSet(os), "drivers": step.IfSet(t.Node.GPUDrivers), "renewals": step.IfSet(renewals),
	})
	// Another server may have stopped since a failed update's drain found that etcd could spare this one.
	// A worker may have been uncordoned since, and is about to reboot.
	if t.role == "server" || os > 0 || t.Node.GPUDrivers {
		triggers["retry"] = step.IfSet(was.Retry)
	}
	return children.Run(name+"/"+t.Node.Name+"/drain", t.drainer.SSH, step.Step{
		Script: clusterFunctions + file("drain.sh"),
		Vars: k.args.Timeouts.vars(step.Values{
			"NODE": pulumi.String(t.Node.Name), "ON_NODE": step.Flag(t.drainer == t.Node), "SKIP_DRAIN": step.Flag(k.args.SkipDrain),
			"RESTORING": step.Flag(k.args.History.Restore != nil), "OUTAGE": step.Flag(t.outage),
			"FOUNDING": step.Flag(t.role == "server" && k.args.History.Founding == nil),
		}),
		Triggers: triggers,
	}, append(slices.Clone(after), t.drainer)...)
}

// roll registers a rollout that begins when after is done.
func (k *K3s) roll(children component.Children, name string, t rollout, after ...pulumi.Resource) rolled {
	return k.bringBack(children, name, t, k.drain(children, name, t, after...))
}

// bringBack registers the rest of a rollout, after its drain.
func (k *K3s) bringBack(children component.Children, name string, t rollout, drain *remote.Command) rolled {
	name += "/" + t.Node.Name
	version, generation := pulumi.String(k.args.Release.Version), step.Number(t.Node.Generation)
	var stopped pulumi.Resource = drain
	if t.Machine != nil {
		was := k.args.History.Nodes[t.Node.Name]
		drained := was.Unfinished || was.Shape.String() != t.Machine.Shape() || k.args.History.Restore != nil
		stopped = component.Add(children, t.Machine.Restart, name+"/restart", drained, component.DependsOn(drain))
	}
	stopped = k.upgradeOS(children, name, t, stopped)
	stopped = k.loadDrivers(children, name, t.Node, drain.Stdout, stopped)
	// The later steps follow the drain's own output and not its reasons, so that
	// a drained node is always brought back, even if the edit has been undone.
	installed := k.install(children, name+"/k3s", t, drain.Stdout, stopped)
	if t.restored {
		installed = k.forgetStaleNodes(children, name, t, installed)
	}
	installed = k.adoptBlankDisks(children, name, t, installed)

	disks, err := longhornDisks(t.Node.Disks)
	children.Check(err)
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(t.Labels)) {
		labels = append(labels, key+"="+t.Labels[key])
	}
	taints := slices.Sorted(slices.Values(t.Taints))
	triggers := step.Values{"run": drain.Stdout, "version": version, "generation": generation, "node": pulumi.String(component.Digest(labels, taints, disks))}
	var inventory pulumi.StringInput = pulumi.String("{}")
	if t.Node.Existing != nil { // only its volumes can share a file system with the system
		inventory, triggers["existing"] = t.Node.Inventory, step.Flag(true)
	}
	ready := children.Run(name+"/ready", t.checker.SSH, step.Step{
		Script: clusterFunctions + file("ready.sh"),
		Vars: k.args.Timeouts.vars(step.Values{
			"NODE": pulumi.String(t.Node.Name), "ROLE": pulumi.String(t.role), "VERSION": version,
			"LABELS": step.Lines(labels), "TAINTS": step.Lines(taints), "DISKS": pulumi.String(disks),
			"INCARNATION": pulumi.String(t.Node.Incarnation), "INVENTORY": inventory, "RESTORING": step.Flag(k.args.History.Restore != nil),
			"NEWCOMER": step.Flag(k.args.History.Nodes[t.Node.Name].Generation == 0),
		}),
		Triggers: triggers,
	}, installed)
	return rolled{ready: ready, run: drain.Stdout}
}

func (k *K3s) install(children component.Children, name string, t rollout, run pulumi.StringOutput, stopped pulumi.Resource) pulumi.Resource {
	mirrors, err := marshal(k.args.registries())
	children.Check(err)
	first := ""
	if len(t.Taints) > 0 {
		first, err = marshal(registration{Taints: t.Taints})
		children.Check(err)
	}
	return children.Run(name, k.booting(t.Node), step.Step{
		Script: clusterFunctions + shell.Journal + file("install.sh"),
		Vars: k.args.Timeouts.vars(step.Values{
			"NODE": pulumi.String(t.Node.Name), "ROLE": pulumi.String(t.role), "VERSION": pulumi.String(k.args.Release.Version),
			"CONFIG": t.config(), "REGISTRIES": pulumi.ToSecret(pulumi.String(mirrors)).(pulumi.StringOutput), "REGISTRATION": pulumi.String(first),
			"UNIT": pulumi.String(strings.ReplaceAll(file("k3s.service"), "@ROLE@", t.role)), "GUARD": pulumi.String(file("guard.sh")),
			"PEERS": step.Lines(t.peers), "VIP_URL": pulumi.String(kubevip.URL(k.args.VIP)), "MAY_FOUND": step.Flag(t.mayFound),
			"HAS_OPTIONS": step.Flag(len(t.options) > 0), "RENEW": step.Flag(t.RenewCertificates),
		}),
		Triggers: step.Values{"run": run},
		Past:     k.args.History.Past,
		InPlace:  true, // a run never has the same word twice
	}, stopped, t.installAfter, t.Node)
}
