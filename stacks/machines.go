package stacks

import (
	"net/netip"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"coldstart/components/k3s"
	"coldstart/components/node"
	"coldstart/components/vm"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

// fleet is the machines that have been registered.
type fleet struct {
	hypervisor
	byName map[string]k3s.Member
	// imports are the new VMs, by datastore.
	imports map[string][]pulumi.Resource
	// prepared is what must be done before k3s is touched on any of them.
	prepared []pulumi.Resource
}

func (f fleet) members(of []settings.Node) (members []k3s.Member) {
	for _, n := range of {
		if m, registered := f.byName[n.Name]; registered {
			members = append(members, m)
		}
	}
	return members
}

func (f fleet) nodes(of []settings.Node) (nodes []*node.Node) {
	for _, m := range f.members(of) {
		nodes = append(nodes, m.Node)
	}
	return nodes
}

// machines makes or meets every machine, and prepares it for k3s.
func machines(ctx *pulumi.Context, u update) (f fleet, err error) {
	f = fleet{byName: map[string]k3s.Member{}, imports: map[string][]pulumi.Resource{}}
	if f.hypervisor, err = newHypervisor(ctx, u); err != nil {
		return f, err
	}
	var rebuilt []plan.Node
	for _, n := range u.Nodes {
		if u.State.HasMembers() && u.Replaces(n.Name) {
			rebuilt = append(rebuilt, n)
		} else if err := f.add(ctx, u, n); err != nil {
			return f, err
		}
	}
	left, err := k3s.NewRetirement(ctx, u.name, retirementArgs(u, f, k3s.BeforeJoins))
	if err != nil {
		return f, err
	}
	for _, n := range rebuilt {
		// A VM is deleted only once the cluster confirms that its node has left.
		if err := f.add(ctx, u, n, left); err != nil {
			return f, err
		}
	}
	vpnAddress, err := placeVPNAddress(ctx, u, f)
	if err != nil {
		return f, err
	}
	keys, err := authorizeKeys(ctx, u, f)
	f.prepared = slices.Concat(
		keys,                    // no node reboots under that step, and its failure leaves none drained
		vpnAddress,              // Cilium starts on a node as soon as it joins, and looks for the address once
		[]pulumi.Resource{left}, // etcd admits nobody while a dead member is still listed
	)
	return f, err
}

// add registers a node's VM, unless it is an existing machine, and its baseline.
func (f fleet) add(ctx *pulumi.Context, u update, n plan.Node, after ...pulumi.Resource) (err error) {
	name, args := u.name+"/"+n.Name, nodeArgs(u, n)
	member := k3s.Member{Labels: n.NodeLabels(n.RunsOn()), Taints: n.Taints, ReservedMiB: int(n.ReservedMemory), RenewCertificates: n.RenewsCertificates}
	if n.Existing {
		after = append(after, f.planned)
	} else {
		wanted := vmArgs(u, f.hypervisor, n)
		var counted pulumi.Resource
		if args.BlankDisks, counted, err = node.CountBlankDisks(ctx, name, u.past, len(wanted.MissingDisks()) > 0); err != nil {
			return err
		}
		// Too many imports onto one datastore time out on Proxmox's lock, and hosts may share a datastore.
		queue := f.imports[n.Datastore]
		if ahead := len(queue) - u.s.Rollout.ParallelVMs; n.Current == nil && ahead >= 0 {
			after = append(after, queue[ahead])
		}
		machine, err := vm.NewVirtualMachine(ctx, name, wanted, dependsOn(append(after, counted)...))
		if err != nil {
			return err
		}
		if n.Current == nil {
			f.imports[n.Datastore] = append(queue, machine)
		}
		member.Machine, after = machine, []pulumi.Resource{machine}
	}
	member.Node, err = node.NewNode(ctx, name, args, dependsOn(after...))
	f.byName[n.Name] = member
	return err
}

// authorizeKeys gives every node the owner's keys. A node that once had some keeps its step, which revokes the last of them.
func authorizeKeys(ctx *pulumi.Context, u update, f fleet) (steps []pulumi.Resource, err error) {
	for _, n := range f.nodes(u.s.Nodes()) {
		name := u.name + "/" + n.Name + "/ssh-keys"
		if len(u.s.SSH.AuthorizedKeys) == 0 && !u.past.HasStep(name) {
			continue
		}
		authorized, err := n.AuthorizeKeys(ctx, name, u.s.SSH.AuthorizedKeys, publicKeys(u.s))
		if err != nil {
			return nil, err
		}
		steps = append(steps, authorized)
	}
	return steps, nil
}

// placeVPNAddress takes the VPN address from each node that once had it, and then gives it to the one that should.
// An address outside the nodes' subnet belongs to a tunnel on the node. Put on the LAN, it would send past a tunnel that is down.
func placeVPNAddress(ctx *pulumi.Context, u update, f fleet) (steps []pulumi.Resource, err error) {
	vpn := u.s.Platform.VPN
	if !u.s.Network.CIDR.Contains(vpn.Address) {
		vpn.Node = ""
	}
	name := func(node string) string { return u.name + "/" + node + "/vpn-address" }
	for _, n := range f.nodes(u.s.Nodes()) {
		if n.Name == vpn.Node || !u.past.HasStep(name(n.Name)) {
			continue
		}
		released, err := n.SetEgressAddress(ctx, name(n.Name), netip.Addr{}, u.s.Network.PodCIDR)
		if err != nil {
			return nil, err
		}
		steps = append(steps, released)
	}
	if !vpn.IsSet() {
		return steps, nil
	}
	held, err := f.byName[vpn.Node].Node.SetEgressAddress(ctx, name(vpn.Node), vpn.Address, u.s.Network.PodCIDR, steps...)
	return append(steps, held), err
}

// stopRemoved stops k3s on the removed existing machines, once they have left.
func stopRemoved(ctx *pulumi.Context, u update, c *Cluster) (err error) {
	for _, removed := range slices.Compact(slices.Sorted(slices.Values(u.s.Remove))) {
		name := u.name + "/" + removed + "/stop"
		switch past, known := u.State.Machines[removed]; {
		case !known && u.past.HasStep(name):
			_, err = node.Stop(ctx, name, u.past, nil, sshHost(u.s, settings.Node{}))
		case past.IsExisting() && !slices.Contains(u.Silent, removed):
			_, err = node.Stop(ctx, name, u.past, past.Identity, sshHost(u.s, plan.Unlisted(past)), c.removed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// deleteRemoved waits until the cluster has confirmed that the removed nodes have left, and then deletes their VMs.
func deleteRemoved(ctx *pulumi.Context, u update, nodes fleet, retirement *k3s.Retirement) error {
	if err := retirement.Confirmed(ctx); err != nil {
		return err
	}
	if len(u.Removed) > 0 && nodes.provider != nil { // so that they are deleted with the present token
		if _, err := internals.UnsafeAwaitOutput(ctx.Context(), nodes.provider.URN()); err != nil {
			return err
		}
	}
	// What stands for a VM stays while its name is under remove, which leaves the next preview empty.
	for _, d := range slices.Concat(u.Removed, u.Finished) {
		if !d.Replaced {
			if err := vm.Delete(ctx, u.name+"/"+d.Name+"/removed-"+d.Attempt, u.State.Machines[d.Name].URN); err != nil {
				return err
			}
		}
	}
	return nil
}
