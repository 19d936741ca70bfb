package plan

import (
	"slices"
	"strings"

	"github.com/blang/semver"

	"coldstart/components/record"
)

const rebuild = "To change it, build the cluster again and bring its data back: follow \"Move the VIP or change the ranges\" in docs/operations.md"

// quorum counts only servers that have joined. Removals need no majority of
// their own: they happen one at a time, each shrinking etcd, after any joins.
func (j *judge) quorum() {
	var joined, members, staying int
	var lost []string
	for name, past := range j.memory.Machines {
		if past.Identity == nil || past.Identity.Role != Server || !j.memory.Cluster.Joined(name, past.Identity.Generation) {
			continue
		}
		joined++
		switch {
		case past.Exists && !j.plan.Replaces(name) && !departs(j.plan.Removed, name):
			members, staying = members+1, staying+1
		case j.memory.Cluster.Nodes[name].Departure.Of(*past.Identity): // it may have left already, which only the cluster knows
		case j.plan.Replaces(name) || !past.Exists:
			members, lost = members+1, append(lost, name)
		default:
			members++
		}
	}
	slices.Sort(lost)
	switch {
	case 2*len(lost) >= members && len(lost) > 0:
		j.refuse("servers", "without %s, %d of etcd's %d members are left, which is no majority. Replace one server at a time, "+
			"adding two first if there is only one. If they are already lost, restore a snapshot: see docs/recovery.md",
			strings.Join(lost, ", "), members-len(lost), members)
	case staying == 0 && joined > 0:
		j.refuse("servers", "keeps none of the cluster's servers, so nothing would hold its data. Add the new servers first, and remove the old ones in a later update")
	}
}

func (j *judge) addressing(was record.Founding) {
	n := j.s.Network
	if n.VIP != was.VIP {
		j.refuse("network.vip", "%s is not the %s that every certificate, worker and Cilium agent of this cluster uses; set it back. %s", n.VIP, was.VIP, rebuild)
	}
	if n.PodCIDR != was.PodCIDR {
		j.refuse("network.podCidr", "%s is not the %s that this cluster was founded with; set it back. %s", n.PodCIDR, was.PodCIDR, rebuild)
	}
	if n.ServiceCIDR != was.ServiceCIDR {
		j.refuse("network.serviceCidr", "%s is not the %s that this cluster was founded with; set it back. %s", n.ServiceCIDR, was.ServiceCIDR, rebuild)
	}
}

// release is a k3s version. The zero value is none.
type release struct {
	semver.Version
	text string
}

func parseRelease(text string) release {
	version, err := semver.ParseTolerant(text)
	if err != nil {
		return release{}
	}
	return release{version, text}
}

// version judges against the oldest version that a node still runs, so that an
// unfinished patch upgrade can be undone.
func (j *judge) version() {
	var oldest, newest release
	for _, n := range j.memory.Cluster.Nodes {
		if r := parseRelease(n.Version); r.text != "" && (oldest.text == "" || r.LT(oldest.Version)) {
			oldest = r
		}
		if r := parseRelease(n.Attempted); r.GT(newest.Version) {
			newest = r
		}
	}
	const key = "versions.k3s"
	switch want := parseRelease(j.s.Versions.K3s); {
	case oldest.text == "":
	case want.Major != oldest.Major || want.Minor > oldest.Minor+1:
		j.refuse(key, "%s skips a minor version from the %s that nodes run. Upgrade to v%d.%d first", want.text, oldest.text, oldest.Major, oldest.Minor+1)
	case want.Minor < newest.Minor:
		j.refuse(key, "%s is a minor version below the %s that has already been started on a server, whose data an older k3s cannot read. "+
			"Finish the upgrade, or restore the oldest snapshot whose name starts with %s: see docs/recovery.md",
			want.text, newest.text, record.SnapshotName(newest.text))
	case want.LT(oldest.Version):
		j.refuse(key, "%s is a downgrade from the %s that every node runs; set it back. To go back on purpose, restore the snapshot whose name starts with %s: see docs/recovery.md",
			want.text, oldest.text, record.SnapshotName(oldest.text))
	}
}

// minorReached is the highest minor version of k3s that has been started on a node, or 0.
func (j *judge) minorReached() (reached uint64) {
	for _, n := range j.memory.Cluster.Nodes {
		reached = max(reached, parseRelease(n.Attempted).Minor, parseRelease(n.Version).Minor)
	}
	return reached
}

// upgradeInOutage keeps a minor upgrade from beginning while the snapshot that alone can undo it cannot be taken.
func (j *judge) upgradeInOutage(f Facts) {
	if _, outage := j.plan.Down(j.memory, f); outage && parseRelease(j.s.Versions.K3s).Minor > j.minorReached() {
		j.refuse("versions.k3s", "%s is a minor upgrade, which only a snapshot can undo, and no server is serving to take one. "+
			"Stay on v1.%d until an update has brought the servers back", j.s.Versions.K3s, j.minorReached())
	}
}

// ciliumTests gives, by Cilium's minor version, the minor versions of Kubernetes that it is tested
// with, from its Documentation/network/kubernetes/compatibility.rst. Any other Cilium is not judged.
var ciliumTests = map[uint64]struct{ oldest, newest uint64 }{19: {32, 35}, 20: {33, 36}}

// testedWithCilium refuses only the step out of the tested range. A cluster that is outside it already can be updated and restored.
func (j *judge) testedWithCilium() {
	want, cilium := parseRelease(j.s.Versions.K3s), parseRelease(j.s.Versions.Cilium)
	tested, known := ciliumTests[cilium.Minor]
	if !known || j.s.K3s.AllowUntested || j.memory.Cluster.Restore != nil {
		return
	}
	reached := j.minorReached()
	const format = "%s is outside Kubernetes 1.%d to 1.%d, which Cilium %s is tested with. %s. To go ahead on purpose, set k3s.allowUntested to true"
	switch {
	case want.Minor > max(tested.newest, reached):
		j.refuse("versions.k3s", format, want.text, tested.oldest, tested.newest, cilium.text,
			"Only a restore undoes such an upgrade. Choose a k3s in that range, or first raise versions.cilium in an update of its own")
	case want.Minor < tested.oldest && reached == 0:
		j.refuse("versions.k3s", format, want.text, tested.oldest, tested.newest, cilium.text, "Choose a k3s in that range")
	}
}
