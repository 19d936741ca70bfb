package record

import (
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// The ends of the records' names. The last two follow a node's name, and the others the cluster's.
const (
	FoundingSuffix     = "/founding"
	RestoreBegunSuffix = "/restore"
	RestoreDoneSuffix  = "/restored"
	ReplicasSuffix     = "/replicas"
	DepartureSuffix    = "/departure"
	DepartedSuffix     = "/departed"
)

// Founding is the record that a cluster exists, and what was fixed when it was made.
type Founding struct {
	Founder     string       `json:"founder"`
	Generation  int          `json:"generation"`
	VIP         netip.Addr   `json:"vip"`
	PodCIDR     netip.Prefix `json:"podCidr"`
	ServiceCIDR netip.Prefix `json:"serviceCidr"`
}

// Departure is one machine that leaves the cluster. It is recorded before the
// first thing is done to the node, and again once the cluster has confirmed that it has left.
type Departure struct {
	Name        string `json:"name"`
	Generation  int    `json:"generation"`
	Incarnation string `json:"incarnation,omitempty"`
	// Attempt is new in every update that would delete the machine, so that the cluster is asked each time.
	Attempt string `json:"attempt"`
	// Replaced is true if a blank VM takes its place.
	Replaced bool `json:"replaced,omitempty"`
}

// NodeHistory is how far a node has come.
type NodeHistory struct {
	// Generation and Version are those of the last rollout that the node finished; zero if none.
	Generation int
	Version    string
	// Attempted is the version of the last rollout that it began, and Config and Shape the rest of what that one applied.
	Attempted string
	Config    string
	Shape     Shape
	// Unfinished is true if that rollout failed or was interrupted.
	Unfinished bool
	// Retry names the last rollout that stopped between its drain and its install, if any did.
	Retry string
	// Retired is the generation that was taken out of the cluster, if any.
	Retired int
	// Departure is the last that was begun under this name, and Departed the last that was confirmed.
	Departure, Departed *Departure
	// ReservedMiB is the memory that the last rollout kept from pods.
	ReservedMiB int
	// OS is the last OS generation that its packages were upgraded for; zero if none.
	OS int
	// GPUDrivers is true if its last rollout was one that loads them.
	GPUDrivers bool
	// Renewals counts the rollouts that were begun to renew its certificates.
	Renewals int
}

// NextOS is the node's OS generation after an update that asks for wanted. It never falls, so lowering
// the setting restarts no node that was upgraded. Generation 1 is the machine as it came, and counts as none.
func (n NodeHistory) NextOS(wanted int) int {
	if wanted <= 1 {
		return n.OS
	}
	return max(wanted, n.OS)
}

// History is what state remembers of a cluster.
type History struct {
	// Founding is nil until the first server has run.
	Founding *Founding
	Nodes    map[string]NodeHistory
	Restores Restores
	// Restore is set by Restoring alone.
	Restore *Restore
	// Past is the state that it was read from.
	Past Snapshot
}

// Recall reads the history of the cluster that was registered as name.
func Recall(past Snapshot, name string) (History, error) {
	founding, errFounding := Get[Founding](past, name+FoundingSuffix)
	begun, errBegun := Get[string](past, name+RestoreBegunSuffix)
	done, errDone := Get[string](past, name+RestoreDoneSuffix)
	errs := []error{errFounding, errBegun, errDone}
	h := History{Past: past, Founding: founding, Nodes: map[string]NodeHistory{}, Restores: Restores{*cmp.Or(begun, new(string)), *cmp.Or(done, new(string))}}

	// A rollout's steps are their own record. They decide only the order of work and the versions
	// that are allowed: whether a machine may be deleted is asked of the cluster.
	for _, node := range past.nodesWith(StepType, name+"/", "/drain") {
		drain, ready := past[name+"/"+node+"/drain"], past[name+"/"+node+"/ready"]
		n := NodeHistory{
			Version: ready.When("version"), Attempted: drain.When("version"), Config: drain.When("config"),
			Unfinished: drain.Stdout != ready.When("run"), GPUDrivers: drain.When("drivers") != "",
		}
		if n.Retry = drain.When("retry"); n.Unfinished && past[name+"/"+node+"/k3s"].When("run") != drain.Stdout {
			n.Retry = drain.Stdout
		}
		n.Generation, _ = strconv.Atoi(ready.When("generation")) // zero without a finished rollout
		n.Shape = parseShape(drain.When("machine"))
		n.ReservedMiB, _ = strconv.Atoi(drain.When("reserved")) // zero without a reservation
		n.Renewals, _ = strconv.Atoi(drain.When("renewals"))    // zero without a renewal
		n.OS, _ = strconv.Atoi(past[name+"/"+node+"/os-upgrade"].When("os"))
		h.Nodes[node] = n
	}
	// Format 1 began with one step for all departures, which printed those that had left. A later
	// machine may have the same name and generation, so they count as begun and the cluster is asked.
	for line := range strings.Lines(past[name+"/retire-before-joins"].Stdout + "\n" + past[name+"/retire-after-joins"].Stdout) {
		d := Departure{Attempt: "first"}
		if _, err := fmt.Sscan(line, &d.Name, &d.Generation); err == nil {
			n := h.Nodes[d.Name]
			n.Departure, n.Retired = &d, d.Generation
			h.Nodes[d.Name] = n
		}
	}
	for _, node := range past.nodesWith(StashType, name+"/", DepartureSuffix) {
		n := h.Nodes[node]
		n.Departure, errBegun = Get[Departure](past, name+"/"+node+DepartureSuffix)
		n.Departed, errDone = Get[Departure](past, name+"/"+node+DepartedSuffix)
		if errs = append(errs, errBegun, errDone); n.Departed != nil {
			n.Retired = n.Departed.Generation
		}
		h.Nodes[node] = n
	}
	return h, errors.Join(errs...)
}

// Joined reports whether this generation of a node has been part of the cluster.
func (h History) Joined(name string, generation int) bool {
	return generation > 0 && h.Nodes[name].Generation == generation
}

// Replicas returns the replica count that a storage class had in the last update, or zero if that is not known.
func (s Snapshot) Replicas(cluster, class string) int {
	count, _ := strconv.Atoi(s[cluster+ReplicasSuffix].When(class))
	return count
}

// Of reports whether the departure, which may be nil, is that of this machine and not of an earlier one of its name.
func (d *Departure) Of(machine Identity) bool {
	return d != nil && d.Generation == machine.Generation && d.Incarnation == machine.Incarnation
}

// RestoreVariable is the environment variable in which `coldstart restore etcd`
// hands the program a Restore, as JSON. It is not a setting, because a setting
// would ask again of any state that had not seen it, such as one from an old kit.
const RestoreVariable = "COLDSTART_RESTORE"

// Restore asks an update to put etcd back to a snapshot. The steps that do so are
// registered in that update alone, so that nothing can ever run them again.
type Restore struct {
	// ID is new for every attempt.
	ID string `json:"id"`
	// File is the snapshot, on the operator's machine.
	File   string `json:"file"`
	SHA256 string `json:"sha256"`
}

// Restores holds the ID of the last restore that stopped the cluster, and of the
// last that brought it back. Both are empty in a cluster that has had none.
type Restores struct{ Begun, Done string }

// Unfinished is true while nodes may be stopped and without data.
func (r Restores) Unfinished() bool { return r.Begun != r.Done }

// Restoring is the history of the update that carries out r. The cluster exists,
// so nobody may found one; but it has no members, and so no quorum or version to keep.
func (h History) Restoring(r Restore) History {
	nodes := map[string]NodeHistory{}
	for name, n := range h.Nodes {
		nodes[name] = NodeHistory{Retired: n.Retired, Departure: n.Departure, Departed: n.Departed, OS: n.OS, Shape: n.Shape}
	}
	h.Nodes, h.Restores.Begun, h.Restore = nodes, r.ID, &r
	return h
}

const (
	// SnapshotFolder is where a server keeps its etcd snapshots.
	SnapshotFolder = "/var/lib/rancher/k3s/server/db/snapshots"
	// ScheduledSnapshot starts the names of k3s's own snapshots. Retention counts every name that starts with it.
	ScheduledSnapshot = "etcd-snapshot"
)

// SnapshotName starts the name of the etcd snapshots taken before a change to version.
func SnapshotName(version string) string {
	release, _, _ := strings.Cut(version, "+")
	return "before-" + release
}

// RenewalWindow is how long before their end certificates are renewed. k3s renews its own only when it starts in their
// last 120 days, or 90 in older releases (its CertificateRenewDays). The day that is left over is for a wrong clock.
const RenewalWindow = 89 * 24 * time.Hour

// CredentialsSuffix follows the cluster's name in that of the step which issues the kubeconfig's certificate.
const CredentialsSuffix = "/credentials"

// KubeconfigEnds returns when the kubeconfig's client certificate ends. known is false if state has none.
func KubeconfigEnds(past Snapshot, cluster string) (end time.Time, known bool) {
	parts := strings.Fields(past[cluster+CredentialsSuffix].Stdout) // the CA, the certificate and the key
	if len(parts) != 3 {
		return end, false
	}
	text, _ := base64.StdEncoding.DecodeString(parts[1]) // what is not base64 has no PEM block either
	if c := ParseCertificate(text); c != nil {
		return c.NotAfter, true
	}
	return end, false
}

// ParseCertificate reads the first of a PEM chain, and returns nil if there is none.
func ParseCertificate(text []byte) *x509.Certificate {
	block, _ := pem.Decode(text)
	c, _ := x509.ParseCertificate(cmp.Or(block, &pem.Block{}).Bytes) // nil for what is no certificate
	return c
}
