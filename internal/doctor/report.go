package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"coldstart/internal/finding"
	"coldstart/internal/plan"
)

// Report is the doctor's answer. Its JSON is a public format.
type Report struct {
	// Findings come worst first, and causes before what they may explain.
	Findings []plan.Finding `json:"findings"`
	// Observed is nil before a cluster exists.
	Observed *Observed `json:"observed"`
}

// Observed is what the doctor saw of a cluster, good or bad.
type Observed struct {
	EtcdMembers []ObservedMember `json:"etcdMembers"`
	VIPHolders  []string         `json:"vipHolders"`
	// CiliumHosts maps a node to its agent's KUBERNETES_SERVICE_HOST.
	CiliumHosts  map[string]string     `json:"ciliumHosts"`
	Certificates []ObservedCertificate `json:"certificates"`
	Tiers        int                   `json:"tiers"`
	TiersReady   int                   `json:"tiersReady"`
}

// ObservedMember is a member of etcd.
type ObservedMember struct {
	Node    string `json:"node"`
	Voter   bool   `json:"voter"`
	Healthy bool   `json:"healthy"`
}

// ObservedCertificate is the kubeconfig's, or the one that a server presents.
type ObservedCertificate struct {
	Holder  string    `json:"holder"`
	Expires time.Time `json:"expires"`
	Names   []string  `json:"names"`
}

func (e *evaluation) observed() *Observed {
	if !e.State.Founded() {
		return nil
	}
	o := &Observed{EtcdMembers: []ObservedMember{}, VIPHolders: e.holders(), Certificates: []ObservedCertificate{}, Tiers: len(e.Cluster.Tiers)}
	o.CiliumHosts, _ = e.agentHosts()
	for _, m := range e.etcd.members {
		o.EtcdMembers = append(o.EtcdMembers, ObservedMember{Node: cmp.Or(m.Node, m.Address.String()), Voter: !m.Learner, Healthy: e.etcd.health[m.Address].Healthy})
	}
	slices.SortFunc(o.EtcdMembers, func(a, b ObservedMember) int { return strings.Compare(a.Node, b.Node) })
	add := func(holder string, c *plan.Certificate) {
		if c != nil && !c.NotAfter.IsZero() {
			o.Certificates = append(o.Certificates, ObservedCertificate{Holder: holder, Expires: c.NotAfter, Names: append([]string{}, c.Hosts...)})
		}
	}
	if e.Kubeconfig != nil {
		add("kubeconfig", &e.Kubeconfig.Client)
	}
	for _, s := range e.s.Servers {
		add(s.Name, e.Machines[s.Name].Served)
	}
	for _, k := range e.Cluster.Tiers {
		if k.Ready().Status == "True" {
			o.TiersReady++
		}
	}
	return o
}

// Failed reports whether any finding is an error.
func (r Report) Failed() bool {
	return slices.ContainsFunc(r.Findings, func(f plan.Finding) bool { return f.Severity == finding.Error })
}

// Text has the findings, and so nothing for a healthy stack. verbose puts what was observed before them.
func (r Report) Text(verbose bool) (text string) {
	var lines []string
	if verbose {
		lines = r.Observed.lines()
	}
	for _, f := range r.Findings {
		lines = append(lines, fmt.Sprintf("%s: %s [%s]", f.Severity, f.Message, f.Rule), "  next: "+f.Next)
	}
	for _, line := range lines {
		text += finding.OneLine(line) + "\n"
	}
	return text
}

func (o *Observed) lines() []string {
	if o == nil {
		return []string{"The stack has no cluster yet."}
	}
	var lines []string
	add := func(topic, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("%-12s %s", topic, fmt.Sprintf(format, args...)))
	}
	for _, m := range o.EtcdMembers {
		add("etcd", "%s is %s %s", m.Node, map[bool]string{true: "a healthy", false: "an unhealthy"}[m.Healthy], map[bool]string{true: "voter", false: "learner"}[m.Voter])
	}
	add("VIP", "held by %s", cmp.Or(finding.Some(o.VIPHolders), "no server that could be asked"))
	for _, c := range o.Certificates {
		add("certificate", "%s's expires on %s", c.Holder, c.Expires.UTC().Format(time.DateOnly))
	}
	for _, node := range slices.Sorted(maps.Keys(o.CiliumHosts)) {
		add("Cilium", "%s dials %s", node, cmp.Or(o.CiliumHosts[node], "the Service"))
	}
	add("tiers", "%d of %d are Ready", o.TiersReady, o.Tiers)
	return lines
}
