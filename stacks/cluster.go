// Package stacks is the order of work: one code path, the same for every stack.
package stacks

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/cilium"
	"coldstart/components/flux"
	"coldstart/components/k3s"
	"coldstart/components/kubevip"
)

// Deploy builds one cluster. Each call says what it waits for and why; a
// component also waits for the nodes and the cluster that it is given.
func (p Program) Deploy(ctx *pulumi.Context) (_ *Cluster, err error) {
	defer catch(&err)
	u := must(p.prepare(ctx)) // makes every refusal, before any resource exists
	name := p.Name

	pve := must(u.newProxmox(ctx))
	kept := must(u.newMachines(ctx, pve, u.kept(), nil))
	left := must(k3s.NewRetirement(ctx, name, u.retirement(k3s.BeforeJoins, kept)))
	nodes := must(u.newMachines(ctx, pve, u.rebuilt(), kept,
		dependsOn(left))) // a VM is deleted only once the cluster confirms that its node has left
	vpnAddress := must(u.placeVPNAddress(ctx, nodes))
	keys := must(u.authorizeKeys(ctx, nodes))
	servers := must(k3s.NewK3s(ctx, name, u.servers(nodes),
		dependsOn(keys...),       // no node reboots under that step, and its failure leaves none drained
		dependsOn(vpnAddress...), // Cilium starts on a node as soon as it joins, and looks for the address once
		dependsOn(left)))         // etcd admits nobody while a dead member is still listed
	vip := must(kubevip.NewKubeVip(ctx, name, u.kubeVip(servers, nodes),
		dependsOn(servers))) // k3s is what applies the manifest
	workers := must(k3s.NewWorkers(ctx, name, u.workers(servers, vip, nodes))) // they download early, and join through the VIP
	removed := must(k3s.NewRetirement(ctx, name, u.retirement(k3s.AfterJoins, nodes),
		dependsOn(vip, workers))) // a new node may be where the replicas go
	must(removed, u.stopRemoved(ctx, removed))
	access := must(k3s.NewAccess(ctx, name, u.access(servers, vip)))
	cni := must(cilium.NewCilium(ctx, name, u.cilium(access, vip),
		pulumi.DependsOn([]pulumi.Resource{vip}))) // the agents dial the VIP, so kube-vip must announce it first
	verified := must(cilium.NewVerify(ctx, name, u.verify(cni, vip, servers, workers),
		dependsOn(workers, removed))) // every node must be there, and a server that left may have held the VIP
	must(servers.ScaleDNS(ctx, name, nodes.members(u.s.Nodes()), verified))
	must(servers, servers.FinishRestore(ctx, name, verified))
	gitops := must(flux.NewFlux(ctx, name, u.flux(access, must(u.clusterVars(ctx))),
		dependsOn(verified))) // the controllers need a working CNI
	tiers := must(u.newTiers(ctx, gitops))

	return &Cluster{servers, workers, vip, access, cni, gitops, tiers, u.plan.Nodes}, removed.Confirmed(ctx)
}

func dependsOn(resources ...pulumi.Resource) pulumi.ResourceOption {
	return pulumi.DependsOn(resources)
}

// stop carries an error from must to catch, which keeps Deploy to its calls. It never leaves this file.
type stop struct{ error }

func must[T any](value T, err error) T {
	if err != nil {
		panic(stop{err})
	}
	return value
}

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case stop:
		*err = r.error
	default:
		panic(r)
	}
}
