// Package plan compares a stack's settings with its state and with what the live
// checks found. It plans the update, and refuses the edits that would cost data, quorum
// or access. Every refusal says how to go ahead on purpose. It touches no network.
package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"coldstart/components/record"
	"coldstart/internal/settings"
)

// Roles, as a VM's identity records them.
const (
	Server = "server"
	Worker = "worker"
)

// Memory is what state holds about one cluster.
type Memory struct {
	Machines map[string]record.Machine
	Cluster  record.History
}

// Recall reads the memory of the cluster that was registered as name.
func Recall(past record.Snapshot, name string) (Memory, error) {
	machines, errMachines := record.Machines(past, name+"/")
	cluster, errCluster := record.Recall(past, name)
	return Memory{Machines: machines, Cluster: cluster}, errors.Join(errMachines, errCluster)
}

// Node is a configured node.
type Node struct {
	settings.Node
	// Key is where it is in the stack file, such as servers[1].
	Key      string
	Identity record.Identity
	// Current is its machine, if it has one and keeps it. Only Judge sets it.
	Current *record.Machine
}

// Nodes returns the servers, then the workers, as listed.
func Nodes(s *settings.Settings) []Node {
	var nodes []Node
	for i, n := range s.Nodes() {
		role, key := Server, fmt.Sprintf("servers[%d]", i)
		if i >= len(s.Servers) {
			role, key = Worker, fmt.Sprintf("workers[%d]", i-len(s.Servers))
		}
		identity := record.Identity{
			Name: n.Name, Role: role, Generation: n.Generation, ID: n.VMID, Host: n.Host,
			Address: n.Address, PrefixBits: s.Network.CIDR.Bits(), Gateway: s.Network.Gateway, Bridge: n.Bridge, VLAN: n.VLAN,
			User: s.SSH.User, Root: record.Disk{GiB: int(n.RootDisk), Datastore: n.Datastore}, PCI: n.PCI, USB: n.USB,
			MAC: n.MAC, MTU: n.MTU, GuestAgent: n.GuestAgent,
		}
		for _, nic := range n.NICs {
			identity.NICs = append(identity.NICs, record.NIC{Bridge: nic.Bridge, VLAN: nic.VLAN, MTU: nic.MTU, Address: nic.Address.Prefix})
		}
		for _, d := range n.Disks {
			identity.Disks = append(identity.Disks, record.Disk{Name: d.Name, GiB: int(d.Size), Datastore: d.Datastore})
		}
		if n.Existing {
			identity = existingIdentity(n, role)
		}
		nodes = append(nodes, Node{Node: n, Key: key, Identity: identity})
	}
	return nodes
}

// Plan is what an update that was found safe will do to the nodes.
type Plan struct {
	Nodes []Node
	// Replaced and Removed are the machines that leave in this update.
	Replaced, Removed []record.Departure
	// Finished and CalledOff are earlier departures: those that the settings still ask for, and those of nodes that stay after all.
	Finished, CalledOff []record.Departure
	// Snapshots are copied before any server leaves.
	Snapshots SnapshotMove
	// Silent are the removed existing machines that do not answer. Only Confirm sets it.
	Silent []string
}

// Replaces reports whether the node's VM gives way to a blank one.
func (p Plan) Replaces(name string) bool { return departs(p.Replaced, name) }

func departs(departures []record.Departure, name string) bool {
	return slices.ContainsFunc(departures, func(d record.Departure) bool { return d.Name == name })
}

// judge collects every refusal, so that all are reported together.
type judge struct {
	s        *settings.Settings
	memory   Memory
	plan     Plan
	refusals []error
}

func (j *judge) refuse(key, format string, args ...any) {
	j.refusals = append(j.refusals, settings.Problem{Key: key, Message: fmt.Sprintf(format, args...)})
}

// Judge returns the plan, or every reason to refuse.
func Judge(s *settings.Settings, memory Memory) (Plan, error) {
	j := &judge{s: s, memory: memory, plan: Plan{Nodes: Nodes(s)}}
	listed := map[string]bool{}
	for i, n := range j.plan.Nodes {
		listed[n.Name] = true
		j.node(&j.plan.Nodes[i])
	}
	for _, name := range slices.Sorted(maps.Keys(memory.Machines)) {
		if !listed[name] {
			j.unlisted(name)
		}
	}
	j.earlierDepartures()
	j.handovers()
	j.lastVMs()
	j.firstBoot()
	j.testedWithCilium()
	j.plan.Snapshots = j.snapshotMove()
	if memory.Cluster.Founding != nil {
		j.quorum()
		j.addressing(*memory.Cluster.Founding)
		j.version()
		if memory.Cluster.Restore == nil && !slices.ContainsFunc(s.Servers, func(n settings.Node) bool { return !j.plan.Replaces(n.Name) }) {
			j.refuse("servers", "are all being replaced; keep at least one as it is")
		}
	}
	return j.plan, errors.Join(j.refusals...)
}
