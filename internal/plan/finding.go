package plan

import (
	"fmt"
	"slices"
	"strings"

	"coldstart/components/record"
	"coldstart/internal/finding"
)

// Rule names a kind of fault. Scripts that read the doctor's report refer to these.
type Rule string

// The planner's rules.
const (
	Settings         Rule = "settings"
	UnfinishedUpdate Rule = "unfinished-update"
	ProxmoxAccess    Rule = "proxmox-access"
	ProxmoxVersion   Rule = "proxmox-version"
	ProxmoxHost      Rule = "proxmox-host"
	ProxmoxStorage   Rule = "proxmox-storage"
	ProxmoxBridge    Rule = "proxmox-bridge"
	ProxmoxMapping   Rule = "proxmox-mapping"
	VMIDInUse        Rule = "vm-id-in-use"
	VMMoved          Rule = "vm-moved"
	VMForeignDisk    Rule = "vm-foreign-disk"
	ExistingMachine  Rule = "existing-machine"
	AddressInUse     Rule = "address-in-use"
	EtcdMember       Rule = "etcd-member"
	NodeDown         Rule = "node-down"
	SSHAccess        Rule = "ssh-access"
)

// Finding is one fault of a stack, its Proxmox or its cluster. Its JSON is the doctor's public format.
type Finding struct {
	Rule     Rule             `json:"rule"`
	Severity finding.Severity `json:"severity"`
	// Object is a node, a tier, a part of Proxmox or a settings key.
	Object  string `json:"object"`
	Message string `json:"message"`
	// Next is what to do about it.
	Next string `json:"next"`

	// Key is the setting that it concerns.
	Key string `json:"-"`
	// Blocks is true if the update must not go ahead with this fault.
	Blocks bool `json:"-"`
	// Unseen marks a part of Proxmox that may exist, since Proxmox hides what the token may not use.
	Unseen bool `json:"-"`
}

func (f Finding) Error() string {
	if f.Next == "" {
		return f.Key + ": " + f.Message
	}
	return f.Key + ": " + f.Message + ". " + strings.ToUpper(f.Next[:1]) + f.Next[1:]
}

// report adds a finding once, though nodes share hosts, storages and bridges. One that blocks is an error.
func (p *planner) report(f Finding) {
	i := slices.IndexFunc(p.Findings, func(other Finding) bool {
		return other.Rule == f.Rule && other.Object == f.Object && other.Message == f.Message
	})
	if f.Severity == "" || f.Blocks && f.Severity == finding.Warning {
		f.Severity = finding.Error
	}
	if i < 0 {
		p.Findings = append(p.Findings, f)
	} else if f.Blocks && !p.Findings[i].Blocks {
		p.Findings[i] = f
	}
}

// refuse reports an edit that must not be made. The message ends with the way to go ahead.
func (p *planner) refuse(key, format string, args ...any) {
	p.report(Finding{Rule: Settings, Key: key, Object: key, Message: fmt.Sprintf(format, args...), Blocks: true})
}

func (p *planner) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// RefreshCommand is the command, for a user to run, that reads one of the cluster's resources
// again. A full refresh would fail unless Proxmox and the Kubernetes API both answer.
func RefreshCommand(name string) string {
	return "pulumi refresh --target '**::" + record.Cluster + "/" + name + "'"
}

// Excerpt keeps another program's message to a readable length.
func Excerpt(message string) string {
	const most = 400
	text := []rune(strings.Join(strings.Fields(message), " "))
	if len(text) > most {
		return string(text[:most]) + "..."
	}
	return string(text)
}

// Unread describes the first of several failed reads.
func Unread(errs []error) string {
	return fmt.Sprintf("%s failed, so some checks did not run: %s", finding.Count(len(errs), "request"), Excerpt(errs[0].Error()))
}
