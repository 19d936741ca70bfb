// Package doctor says what is wrong with a stack, and what to do next. Its rules
// are plain functions over the facts that package probe gathers.
//
// A fault is reported once, at its cause: a rule keeps quiet about whatever an
// earlier rule has already explained.
package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"coldstart/internal/doctor/probe"
	"coldstart/internal/finding"
	"coldstart/internal/settings"
)

// Rule names a kind of fault. Scripts refer to these.
type Rule string

// The rules, from the ground up.
const (
	Settings          Rule = "settings"
	UnfinishedUpdate  Rule = "unfinished-update"
	ProxmoxAccess     Rule = "proxmox-access"
	ProxmoxVersion    Rule = "proxmox-version"
	ProxmoxPrivileges Rule = "proxmox-privileges"
	ProxmoxHost       Rule = "proxmox-host"
	ProxmoxStorage    Rule = "proxmox-storage"
	ProxmoxBridge     Rule = "proxmox-bridge"
	ProxmoxMapping    Rule = "proxmox-mapping"
	VMIDInUse         Rule = "vm-id-in-use"
	VMMoved           Rule = "vm-moved"
	VMForeignDisk     Rule = "vm-foreign-disk"
	VMPhysicalCD      Rule = "vm-physical-cd"
	CloudInitKey      Rule = "cloud-init-key"
	ExistingMachine   Rule = "existing-machine"
	AddressInUse      Rule = "address-in-use"
	EtcdSplit         Rule = "etcd-split"
	EtcdQuorum        Rule = "etcd-quorum"
	EtcdMember        Rule = "etcd-member"
	NodeDown          Rule = "node-down"
	SSHAccess         Rule = "ssh-access"
	SecurityUpdates   Rule = "security-updates"
	RebootPending     Rule = "reboot-pending"
	VIPHolder         Rule = "vip-holder"
	CertificateNames  Rule = "certificate-names"
	CertificateExpiry Rule = "certificate-expiry"
	APIAccess         Rule = "api-access"
	CiliumEndpoint    Rule = "cilium-endpoint"
	CiliumAgent       Rule = "cilium-agent"
	ClusterVars       Rule = "cluster-vars"
	FluxController    Rule = "flux-controller"
	GitSource         Rule = "git-source"
	StuckTier         Rule = "stuck-tier"
	SiteValues        Rule = "site-values"
	RecoveryKit       Rule = "recovery-kit"
	SharedFate        Rule = "shared-fate"
)

// Finding is one fault.
type Finding struct {
	Rule     Rule             `json:"rule"`
	Severity finding.Severity `json:"severity"`
	// Object is a node, a tier, a Proxmox host or a settings key.
	Object  string `json:"object"`
	Message string `json:"message"`
	// Next is what to do about it.
	Next string `json:"next"`
}

// evaluation is one run of the rules over the facts.
type evaluation struct {
	*probe.Facts
	s        *settings.Settings
	etcd     etcdView
	findings []Finding
	// down holds the nodes that have been reported as not working.
	down map[string]bool
}

// Judge applies every rule. It touches nothing but the facts.
func Judge(facts *probe.Facts) Report {
	e := &evaluation{Facts: facts, s: facts.Settings, etcd: viewEtcd(facts), findings: []Finding{}, down: map[string]bool{}}
	rules := []func(){e.stackFile, e.proxmox, e.arrivals, e.addresses}
	if facts.Founded() {
		rules = append(rules, e.unfinished, e.quorum, e.nodes, e.strayMembers, e.vip, e.certificates, e.api, e.cilium, e.vars, e.flux, e.packages, e.kit)
	} else if facts.Started {
		rules = append(rules, e.unfinished, e.nodes)
	}
	for _, rule := range append(rules, e.sharedFate) {
		rule()
	}
	rank := map[finding.Severity]int{finding.Error: 0, finding.Warning: 1, finding.Unknown: 2}
	slices.SortStableFunc(e.findings, func(a, b Finding) int { return cmp.Compare(rank[a.Severity], rank[b.Severity]) })
	return Report{Findings: e.findings, Observed: e.observed()}
}

func (e *evaluation) add(severity finding.Severity, rule Rule, object, message, next string) {
	f := Finding{Rule: rule, Severity: severity, Object: object, Message: message, Next: next}
	if !slices.Contains(e.findings, f) { // nodes share hosts, storages and bridges
		e.findings = append(e.findings, f)
	}
}

func (e *evaluation) fail(rule Rule, object, message, next string) {
	e.add(finding.Error, rule, object, message, next)
}

func (e *evaluation) warn(rule Rule, object, message, next string) {
	e.add(finding.Warning, rule, object, message, next)
}

// unsure reports what could not be seen, so that silence always means healthy.
func (e *evaluation) unsure(rule Rule, object, message, next string) {
	e.add(finding.Unknown, rule, object, message, next)
}

// failed reports whether any of the rules has found an error so far.
func (e *evaluation) failed(rules ...Rule) bool {
	return slices.ContainsFunc(e.findings, func(f Finding) bool { return f.Severity == finding.Error && slices.Contains(rules, f.Rule) })
}

// some lists the first few items, and counts the rest.
func some(items []string) string {
	const most = 6
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// excerpt keeps another program's message to a readable length.
func excerpt(message string) string {
	const most = 400
	text := []rune(strings.Join(strings.Fields(message), " "))
	if len(text) > most {
		return string(text[:most]) + "..."
	}
	return string(text)
}

// unread describes the first of several failed reads.
func unread(errs []error) string {
	return fmt.Sprintf("%s failed, so some checks did not run: %s", finding.Count(len(errs), "request"), excerpt(errs[0].Error()))
}
