package k3s

import (
	"cmp"
	_ "embed"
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

var (
	//go:embed cluster.sh
	clusterScript string
	//go:embed download.sh
	downloadScript string
	//go:embed drain.sh
	drainScript string
	//go:embed install.sh
	installScript string
	//go:embed guard.sh
	guardScript string
	//go:embed k3s.service
	unitTemplate string
	//go:embed ready.sh
	readyScript string
)

var clusterFunctions = shell.Etcd + clusterScript

// rollout is one node's pass through drain, restart, install and ready. A first
// install, an upgrade of k3s or the OS and a resize are all the same rollout.
type rollout struct {
	Member
	// role is k3s's own word: server or agent.
	role string
	// drainer and checker are the servers that run kubectl before and after.
	drainer, checker *node.Node
	// shared holds the config that all nodes of this role have.
	shared pulumi.Output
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

func (k *K3s) download(ctx *pulumi.Context, name string, m Member, opts []pulumi.ResourceOption) (pulumi.Resource, error) {
	r := k.args.Release
	url := pulumi.String(cmp.Or(r.BaseURL, ReleasesURL) + "/" + strings.ReplaceAll(r.Version, "+", "%2B"))
	return step.Run(ctx, name+"/"+m.Node.Name+"/download", m.Node.SSH, step.Step{
		Script:   downloadScript,
		Vars:     k.args.Timeouts.vars(step.Values{"URL": url, "VERSION": pulumi.String(r.Version), "SHA256": pulumi.String(r.SHA256)}),
		Triggers: step.Values{"url": url, "sha256": pulumi.String(r.SHA256), "generation": step.Number(m.Node.Generation)},
	}, append(opts, component.DependsOn(m.Node))...)
}

// roll registers a rollout that begins when after is done.
func (k *K3s) roll(ctx *pulumi.Context, name string, t rollout, children component.Children, after ...pulumi.Resource) (rolled, error) {
	drain, err := k.drain(ctx, name, t, children, after...)
	if err != nil {
		return rolled{}, err
	}
	return k.bringBack(ctx, name, t, children, drain)
}

// drain registers the first step of a rollout, whose triggers decide whether any of it runs.
func (k *K3s) drain(ctx *pulumi.Context, name string, t rollout, children component.Children, after ...pulumi.Resource) (*remote.Command, error) {
	shape := ""
	if t.Machine != nil {
		shape = t.Machine.Shape()
	}
	triggers := again(k.args.History.Restores, step.Values{
		"version": pulumi.String(k.args.Release.Version), "generation": step.Number(t.Node.Generation),
		"config": k.fingerprint(t.shared, t.Node), "machine": pulumi.String(shape),
	})
	if t.ReservedMiB > 0 {
		triggers["reserved"] = step.Number(t.ReservedMiB)
	}
	os := k.osGeneration(t.Node)
	if os > 0 {
		triggers["os"] = step.Number(os)
	}
	if t.Node.GPUDrivers {
		triggers["drivers"] = step.Flag(true)
	}
	// The count stays as it is once the certificates are new, so that the next update finds no change.
	renewals := k.args.History.Nodes[t.Node.Name].Renewals
	if t.RenewCertificates {
		renewals++
	}
	if renewals > 0 {
		triggers["renewals"] = step.Number(renewals)
	}
	// Another server may have stopped since a failed update's drain found that etcd could spare this one.
	// A worker may have been uncordoned since, and is about to reboot.
	if retry := k.args.History.Nodes[t.Node.Name].Retry; retry != "" && (t.role == "server" || os > 0 || t.Node.GPUDrivers) {
		triggers["retry"] = pulumi.String(retry)
	}
	return step.Run(ctx, name+"/"+t.Node.Name+"/drain", t.drainer.SSH, step.Step{
		Script: clusterFunctions + drainScript,
		Vars: k.args.Timeouts.vars(step.Values{
			"NODE": pulumi.String(t.Node.Name), "ON_NODE": step.Flag(t.drainer == t.Node), "SKIP_DRAIN": step.Flag(k.args.SkipDrain),
			"RESTORING": step.Flag(k.args.History.Restore != nil), "OUTAGE": step.Flag(t.outage),
			"FOUNDING": step.Flag(t.role == "server" && k.args.History.Founding == nil),
		}),
		Triggers: triggers,
	}, children.After(append(slices.Clone(after), t.drainer)...)...)
}

// bringBack registers the rest of a rollout, after its drain.
func (k *K3s) bringBack(ctx *pulumi.Context, name string, t rollout, children component.Children, drain *remote.Command) (_ rolled, err error) {
	name += "/" + t.Node.Name
	version, generation := pulumi.String(k.args.Release.Version), step.Number(t.Node.Generation)
	var stopped pulumi.Resource = drain
	if t.Machine != nil {
		was := k.args.History.Nodes[t.Node.Name]
		drained := was.Unfinished || was.Shape.String() != t.Machine.Shape() || k.args.History.Restore != nil
		if stopped, err = t.Machine.Restart(ctx, name+"/restart", drained, children.After(drain)...); err != nil {
			return rolled{}, err
		}
	}
	if stopped, err = k.upgradeOS(ctx, name, t, children, stopped); err != nil {
		return rolled{}, err
	}
	if stopped, err = k.loadDrivers(ctx, name, t.Node, drain.Stdout, children, stopped); err != nil {
		return rolled{}, err
	}
	// The later steps follow the drain's own output and not its reasons, so that
	// a drained node is always brought back, even if the edit has been undone.
	install, err := k.install(ctx, name+"/k3s", t, drain.Stdout, children.After(stopped, t.installAfter))
	if err == nil && t.restored {
		install, err = k.forgetStaleNodes(ctx, name, t, children.After(install))
	}
	if err == nil {
		install, err = k.adoptBlankDisks(ctx, name, t, children, install)
	}
	if err != nil {
		return rolled{}, err
	}

	disks, err := longhornDisks(t.Node.Disks)
	if err != nil {
		return rolled{}, err
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(t.Labels)) {
		labels = append(labels, key+"="+t.Labels[key])
	}
	taints := slices.Sorted(slices.Values(t.Taints))
	triggers := step.Values{"run": drain.Stdout, "version": version, "generation": generation, "node": pulumi.String(component.Digest(labels, taints, disks))}
	var inventory pulumi.StringInput = pulumi.String("{}")
	if t.Node.Existing { // only its volumes can share a file system with the system
		inventory, triggers["existing"] = t.Node.Inventory, step.Flag(true)
	}
	ready, err := step.Run(ctx, name+"/ready", t.checker.SSH, step.Step{
		Script: clusterFunctions + readyScript,
		Vars: k.args.Timeouts.vars(step.Values{
			"NODE": pulumi.String(t.Node.Name), "ROLE": pulumi.String(t.role), "VERSION": version,
			"LABELS": step.Lines(labels), "TAINTS": step.Lines(taints), "DISKS": pulumi.String(disks),
			"INCARNATION": pulumi.String(t.Node.Incarnation), "INVENTORY": inventory, "RESTORING": step.Flag(k.args.History.Restore != nil),
			"NEWCOMER": step.Flag(k.args.History.Nodes[t.Node.Name].Generation == 0),
		}),
		Triggers: triggers,
	}, children.After(install)...)
	return rolled{ready: ready, run: drain.Stdout}, err
}

func (k *K3s) install(ctx *pulumi.Context, name string, t rollout, run pulumi.StringOutput, opts []pulumi.ResourceOption) (pulumi.Resource, error) {
	mirrors, err := marshal(k.args.registries())
	if err != nil {
		return nil, err
	}
	first := ""
	if len(t.Taints) > 0 {
		if first, err = marshal(registration{Taints: t.Taints}); err != nil {
			return nil, err
		}
	}
	return step.Run(ctx, name, k.booting(t.Node), step.Step{
		Script: clusterFunctions + shell.Journal + installScript,
		Vars: k.args.Timeouts.vars(step.Values{
			"NODE": pulumi.String(t.Node.Name), "ROLE": pulumi.String(t.role), "VERSION": pulumi.String(k.args.Release.Version),
			"CONFIG": t.config(), "REGISTRIES": pulumi.ToSecret(pulumi.String(mirrors)).(pulumi.StringOutput), "REGISTRATION": pulumi.String(first),
			"UNIT": pulumi.String(strings.ReplaceAll(unitTemplate, "@ROLE@", t.role)), "GUARD": pulumi.String(guardScript),
			"PEERS": step.Lines(t.peers), "VIP_URL": pulumi.String(kubevip.URL(k.args.VIP)), "MAY_FOUND": step.Flag(t.mayFound),
			"HAS_OPTIONS": step.Flag(len(k.args.options(t.role)) > 0), "RENEW": step.Flag(t.RenewCertificates),
		}),
		Triggers: step.Values{"run": run},
		Past:     k.args.History.Past,
		InPlace:  true, // a run never has the same word twice
	}, append(opts, component.DependsOn(t.Node))...)
}
