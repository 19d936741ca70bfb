package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"coldstart/components/record"
	"coldstart/internal/settings"
)

// Restart is a member of the cluster that the update drains and restarts.
type Restart struct {
	Node    Node
	Reasons []string
}

// RestartsNode reports whether the update drains and restarts that member.
func (p Plan) RestartsNode(name string) bool {
	return slices.ContainsFunc(p.Restarts, func(r Restart) bool { return r.Node.Name == name })
}

// isMember reports whether a node has joined, and keeps its machine.
func (p Plan) isMember(n Node) bool {
	return n.Current != nil && p.State.Cluster.Joined(n.Name, n.Generation)
}

func (p *planner) planRestarts() {
	// A renewal that nobody asked for must not be what makes an update need every server.
	missing := slices.IndexFunc(p.Nodes, func(n Node) bool {
		return p.facts != nil && n.IsServer() && p.isMember(n) && !p.facts.Machines[n.Name].Serving && p.certificatesEnd(n) == ""
	})
	for i, n := range p.Nodes {
		if !p.isMember(n) {
			continue
		}
		reasons := p.reasons(n)
		switch end := p.certificatesEnd(n); {
		case end == "":
		case n.IsServer() && missing >= 0 && !p.expired(n):
			p.warn("the certificates of %s end on %s. They are renewed by the first update in which %s is serving", n.Name, end, p.Nodes[missing].Name)
		default:
			p.Nodes[i].RenewsCertificates, reasons = true, append(reasons, "k3s renews its certificates, which end on "+end)
		}
		if len(reasons) > 0 {
			p.Restarts = append(p.Restarts, Restart{p.Nodes[i], reasons})
		}
	}
}

// certificatesEnd returns the day on which a node's certificates end, if a restart would renew them.
func (p *planner) certificatesEnd(n Node) string {
	if p.facts == nil {
		return ""
	}
	if c := p.facts.Machines[n.Name].FirstToEnd(false); c != nil && c.NotAfter.Sub(p.now) < record.RenewalWindow {
		return c.NotAfter.UTC().Format(time.DateOnly)
	}
	return ""
}

func (p *planner) expired(n Node) bool {
	return p.facts.Machines[n.Name].FirstToEnd(false).NotAfter.Before(p.now)
}

// reasons are the edits for which a member restarts.
func (p *planner) reasons(n Node) (reasons []string) {
	was, shape := p.State.Cluster.Nodes[n.Name], n.shape()
	differs := func(format string, from, to any) {
		if from != to {
			reasons = append(reasons, fmt.Sprintf(format, from, to))
		}
	}
	differs("k3s %v → %v", was.Attempted, p.s.Versions.K3s)
	differs("cores %v → %v", was.Shape.Cores, shape.Cores)
	differs("memory %v → %v GB", float64(was.Shape.MemoryMiB)/1024, float64(shape.MemoryMiB)/1024)
	differs("CPU type %v → %v", was.Shape.CPUType, shape.CPUType)
	differs("PCI devices [%v] → [%v]", was.Shape.PCI, shape.PCI)
	differs("USB devices [%v] → [%v]", was.Shape.USB, shape.USB)
	differs("MAC address %v → %v", cmp.Or(was.Shape.MAC, "automatic"), cmp.Or(shape.MAC, "automatic"))
	differs("MTU %v → %v", mtuText(was.Shape.MTU), mtuText(shape.MTU))
	differs("further network cards [%v] → [%v]", was.Shape.NICs, shape.NICs)
	differs("guest agent %v → %v", was.Shape.GuestAgent, shape.GuestAgent)
	differs("memory reserved for the system %v → %v MB", was.ReservedMiB, int(n.ReservedMemory))
	if config, known := p.configs[n.Identity.Role]; known && was.Config != config {
		reasons = append(reasons, "k3s's configuration changes (its options, registries, etcd snapshots or DNS)")
	}
	if next := was.NextOS(p.s.OS.Generation); next > was.OS {
		reasons = append(reasons, fmt.Sprintf("OS generation %d upgrades the packages, with a reboot where needed", next))
	}
	if n.NeedsGPUDrivers() && !was.GPUDrivers {
		reasons = append(reasons, "GPU drivers and firmware are installed, with a reboot where needed")
	}
	if was.Unfinished {
		reasons = append(reasons, "the last rollout did not finish")
	}
	return reasons
}

func mtuText(mtu int) string {
	return cmp.Or(map[int]string{0: "default", record.BridgeMTU: "the bridge's"}[mtu], fmt.Sprint(mtu))
}

// SnapshotMove says where the etcd snapshots that were taken on request go when servers leave. Only the server
// that took one has it, unlike the scheduled ones. Each node has the host key that state recorded.
type SnapshotMove struct {
	// From are the servers that leave, and To those that stay.
	From, To []settings.Node
}

func (p *planner) snapshotMove() (m SnapshotMove) {
	history := p.State.Cluster
	if !p.State.HasMembers() { // in a restore, no machine that leaves is there to ask
		return m
	}
	for _, server := range p.State.Booted(p.s) {
		past, n := p.State.Machines[server.Name], p.listed(server.Name)
		switch blank := p.State.Blank(server.Name) || past.IsExisting() && p.Replaces(server.Name); {
		case past.Identity.Role != Server || !past.Exists || blank:
		case p.leaves(server.Name):
			m.From = append(m.From, server)
		case n != nil && history.Joined(n.Name, n.Generation):
			m.To = append(m.To, server)
		}
	}
	return m
}

// summary is the plan's line about those snapshots. It has none if no server leaves.
func (m SnapshotMove) summary() []string {
	if len(m.From) == 0 {
		return nil
	}
	var names []string
	for _, n := range m.From {
		names = append(names, n.Name)
	}
	return []string{"first copy the named and before- snapshots of etcd from " + strings.Join(names, ", ") +
		" to a server that stays; those that are only on a server that does not answer over SSH are lost"}
}
