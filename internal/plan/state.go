package plan

import (
	"errors"
	"maps"
	"slices"

	"coldstart/components/record"
	"coldstart/internal/settings"
)

// State is what Pulumi's state holds about one cluster. It is a record of intent, never the proof.
type State struct {
	// Name starts the name of each of its resources.
	Name     string
	Machines map[string]record.Machine
	Cluster  record.History
}

// Recall reads the state of the cluster that was registered as name.
func Recall(past record.Snapshot, name string) (State, error) {
	machines, errMachines := record.Machines(past, name+"/")
	cluster, errCluster := record.Recall(past, name)
	return State{Name: name, Machines: machines, Cluster: cluster}, errors.Join(errMachines, errCluster)
}

// Founded reports whether state remembers a cluster.
func (s State) Founded() bool { return s.Cluster.Founding != nil }

// HasMembers is false before a cluster is founded, and in a restore, which forgets the nodes that are gone.
func (s State) HasMembers() bool { return s.Founded() && s.Cluster.Restore == nil }

// HasVMs reports whether state holds any VM.
func (s State) HasVMs() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.Machines)), record.Machine.IsVM)
}

// Resource returns one of the cluster's resources, such as s1/ready, or the zero value.
func (s State) Resource(name string) record.Resource { return s.Cluster.Past[s.Name+"/"+name] }

// Blank reports whether the node has a VM that no update has ever logged in to, and that therefore holds nothing.
func (s State) Blank(name string) bool {
	m := s.Machines[name]
	switch {
	case !m.IsVM():
		return false
	case m.Identity == nil:
		return m.Unrecorded()
	case m.Unrecorded(): // the successor of the machine that is recorded
		return !s.Founded() || !m.Booted || s.Cluster.Nodes[name].Departed.Of(*m.Identity)
	}
	return !m.Booted && !s.Cluster.Joined(name, m.Identity.Generation)
}

// Booted returns the way in to each machine whose host key is known, listed or not, in the order of their names.
func (s State) Booted(stack *settings.Settings) (nodes []settings.Node) {
	forwards := map[string]settings.Forward{}
	for _, n := range stack.Nodes() {
		forwards[n.Name] = n.SSH
	}
	for _, name := range slices.Sorted(maps.Keys(s.Machines)) {
		if m := s.Machines[name]; m.Identity != nil && m.HostKey != "" {
			n := Unlisted(m) // with its recorded address, since a replacement may get another
			if forward, listed := forwards[name]; listed {
				n.SSH = forward
			}
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// Unlisted is the way in to a machine that only state knows.
func Unlisted(past record.Machine) settings.Node {
	was := past.Identity
	return settings.Node{Name: was.Name, Address: was.Address, HostKey: past.HostKey, SSH: settings.Forward{Host: was.SSHHost, Port: was.SSHPort}}
}

// Claims returns the addresses that must be silent: those of new VMs, and the VIP of a new cluster.
func (s State) Claims(stack *settings.Settings) (claims []Claim) {
	for _, n := range Nodes(stack) {
		if past := s.Machines[n.Name]; !n.Existing && (!past.Exists || past.Identity != nil && !past.Unrecorded() && past.Identity.Address != n.Address) {
			claims = append(claims, Claim{Key: n.Key + ".address", Address: n.Address, Port: settings.SSHPort, Forward: n.SSH})
		}
	}
	if !s.Founded() {
		claims = append(claims, Claim{Key: "network.vip", Address: stack.Network.VIP, Port: settings.APIPort, Forward: stack.API.Forward})
	}
	return claims
}

// NewMachines returns the existing machines that are to join as blank ones.
func (s State) NewMachines(stack *settings.Settings) []Node {
	return slices.DeleteFunc(Nodes(stack), func(n Node) bool {
		past := s.Machines[n.Name]
		return !n.Existing || past.Exists && (!past.IsExisting() || n.Generation <= past.Identity.Generation)
	})
}
