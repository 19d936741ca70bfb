package doctor

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"coldstart/components/shell"
	"coldstart/internal/doctor/probe"
	preflight "coldstart/internal/plan"
	"coldstart/internal/pve"
)

func (e *evaluation) proxmox() {
	p := e.Proxmox
	if p == nil {
		return
	}
	if p.Err != nil {
		e.proxmoxRefusal(p.Err)
		return
	}
	if len(p.Unread) > 0 {
		e.unsure(ProxmoxAccess, "proxmox.endpoint", "at Proxmox, "+unread(p.Unread), "check the hosts in Proxmox's web interface, then run this again")
	}
	if old := p.TooOld; old != nil {
		e.fail(ProxmoxVersion, "proxmox.endpoint", fmt.Sprintf("%s runs Proxmox VE %s, which cannot import a cloud image", old.Endpoint, old.Version),
			"upgrade every host to "+pve.OldestVersion+" or later")
	}
	e.privileges()
	for _, n := range preflight.Nodes(e.s) {
		if n.Existing {
			continue
		}
		e.vmID(n)
		if vm := e.builtVM(n); vm != nil {
			e.vmConfig(n, vm)
			if e.vmHost(n, vm) { // the host that it has left no longer matters to it
				continue
			}
		}
		if host := e.host(n); host != nil {
			e.storage(host, "image.datastore", e.s.Image.Datastore, "import")
			for _, datastore := range probe.Datastores(n.Node) {
				e.storage(host, "datastore", datastore, "images")
			}
			e.bridge(host, n)
			e.mappings(n)
		}
	}
}

// tokenID is the part of the token that is not secret.
func (e *evaluation) tokenID() string {
	id, _, _ := strings.Cut(e.s.ProxmoxToken.Reveal(), "=")
	return id
}

func (e *evaluation) proxmoxRefusal(err error) {
	endpoint := e.s.Proxmox.Endpoint
	var untrusted *tls.CertificateVerificationError
	switch {
	case pve.HasStatus(err, http.StatusUnauthorized):
		e.fail(ProxmoxAccess, "proxmoxToken", fmt.Sprintf("%s rejects the token %s", endpoint, e.tokenID()),
			"check that it exists and has not expired, then set it again with `pulumi config set --secret proxmoxToken`")
	case errors.As(err, &untrusted):
		e.fail(ProxmoxAccess, "proxmox.insecure", fmt.Sprintf("the certificate of %s is not trusted: %v", endpoint, untrusted.Err),
			"use a name that it holds and trust its authority on this machine, or set proxmox.insecure to true")
	default:
		e.fail(ProxmoxAccess, "proxmox.endpoint", fmt.Sprintf("cannot use %s: %s", endpoint, excerpt(err.Error())),
			"check proxmox.endpoint, whose port is usually 8006, and that the host is up; any host of a Proxmox cluster will do")
	}
}

// excused reports whether a privilege that the token lacks is not needed after all.
func (e *evaluation) excused(path string) bool {
	p, nodes := e.Proxmox, e.s.VMs()
	for _, n := range nodes {
		if path == "/" && !slices.Contains(p.Granted[probe.NodePath(n.Host)], "Sys.AccessNetwork") {
			return false
		}
		for _, card := range n.Cards() {
			if host := p.Host(n.Host); path == probe.BridgePath(card) && host != nil {
				// A vnet's path is under its own zone, and only a token with access there is shown it.
				return slices.ContainsFunc(host.Bridges, func(b pve.Bridge) bool { return b.Name == card.Bridge && b.Type == "vnet" })
			}
		}
	}
	return path == "/" // Sys.AccessNetwork on every host allows downloads too
}

func (e *evaluation) privileges() {
	var all, sets []string
	paths := map[string][]string{}
	for _, need := range probe.Needs(e.s) {
		all = append(all, need.Privileges...)
		missing := need.Missing(e.Proxmox)
		if len(missing) == 0 || e.excused(need.Path) {
			continue
		}
		set := strings.Join(missing, ", ")
		if paths[set] == nil {
			sets = append(sets, set)
		}
		paths[set] = append(paths[set], need.Path)
	}
	if len(sets) == 0 {
		return
	}
	for i, set := range sets {
		sets[i] = set + " on " + some(paths[set])
	}
	id := e.tokenID()
	user, _, _ := strings.Cut(id, "!")
	e.fail(ProxmoxPrivileges, "proxmoxToken", fmt.Sprintf("the token %s lacks %s", id, strings.Join(sets, "; ")),
		fmt.Sprintf("on a Proxmox host, run `pveum role add Coldstart --privs %s` (`role modify` if it exists) and `pveum acl modify / --roles Coldstart --users %s --tokens %s`",
			strings.Join(slices.Compact(slices.Sorted(slices.Values(all))), ","), shell.Quote(user), shell.Quote(id)))
}

func (e *evaluation) vmID(n preflight.Node) {
	if !slices.Contains(e.Proxmox.TakenIDs, n.VMID) {
		return
	}
	owner := "a guest that the token may not see"
	if g := e.Proxmox.Guest(n.VMID); g != nil {
		owner = fmt.Sprintf("%q on %s", g.Name, g.Host)
	}
	e.fail(VMIDInUse, n.Key+".vmId", fmt.Sprintf("id %d, which %s is to have, belongs to %s", n.VMID, n.Name, owner),
		fmt.Sprintf("pick another for %s.vmId. %s", n.Key, wrongBackend))
}

// host returns the node's host if it exists and is online.
func (e *evaluation) host(n preflight.Node) *probe.Host {
	host := e.Proxmox.Host(n.Host)
	switch {
	case host == nil:
		var names []string
		for _, h := range e.Proxmox.Hosts {
			names = append(names, h.Name)
		}
		e.fail(ProxmoxHost, n.Host, fmt.Sprintf("Proxmox has no host called %s", n.Host), "set the host of its nodes to "+oneOf(names))
	case host.Offline():
		e.fail(ProxmoxHost, n.Host, fmt.Sprintf("Proxmox host %s is offline", n.Host),
			fmt.Sprintf("start it. If it is gone for good, run `coldstart restore forget-host %s --stack %s`, as docs/recovery.md describes", n.Host, e.s.Stack))
	default:
		return host
	}
	return nil
}

func oneOf(names []string) string {
	if len(names) == 0 {
		return "one that you create first"
	}
	return "one of: " + some(slices.Sorted(slices.Values(names)))
}

func (e *evaluation) storage(host *probe.Host, key, name, content string) {
	if host.Storages == nil {
		return
	}
	var found *pve.Storage
	var fit []string
	for _, s := range host.Storages {
		if s.Name == name {
			found = &s
		}
		if bool(s.Active) && slices.Contains(strings.Split(s.Content, ","), content) {
			fit = append(fit, s.Name)
		}
	}
	instead := fmt.Sprintf("set %s to %s", key, oneOf(fit))
	switch {
	case slices.Contains(fit, name):
	case found == nil && e.Proxmox.Lacks(probe.StoragePath(name), "Datastore.AllocateSpace") && e.Proxmox.Lacks(probe.StoragePath(name), "Datastore.Audit"): // Proxmox hides it
	case found == nil:
		e.fail(ProxmoxStorage, name, fmt.Sprintf("%s has no storage called %s", host.Name, name), instead)
	case !bool(found.Active):
		e.fail(ProxmoxStorage, name, fmt.Sprintf("storage %s is not active on %s", name, host.Name), "see `pvesm status` there, or "+instead)
	default: // content types are the same on every host
		next := fmt.Sprintf("on a Proxmox host, run `pvesm set %s --content %s`", name, shell.Quote(strings.TrimPrefix(found.Content+","+content, ",")))
		if len(fit) > 0 {
			next += ", or " + instead
		}
		e.fail(ProxmoxStorage, name, fmt.Sprintf("storage %s, which %s names, does not take the content type %s", name, key, content), next)
	}
}

func (e *evaluation) bridge(host *probe.Host, n preflight.Node) {
	var names []string
	for _, b := range host.Bridges {
		names = append(names, b.Name)
	}
	for _, card := range n.Cards() {
		// Proxmox hides the bridges that a token may not use.
		if host.Bridges != nil && !slices.Contains(names, card.Bridge) && !e.Proxmox.Lacks(probe.BridgePath(card), probe.SDNUse) {
			e.fail(ProxmoxBridge, card.Bridge, fmt.Sprintf("%s has no bridge called %s", host.Name, card.Bridge), "set bridge to "+oneOf(names))
		}
	}
}

func (e *evaluation) mappings(n preflight.Node) {
	p := e.Proxmox
	for _, d := range n.Devices() {
		// Proxmox hides the mappings that a token may not use.
		if p.Mapped != nil && !slices.Contains(p.Mapped[d.Kind+"/"+d.Name], n.Host) && !p.Lacks(probe.MappingPath(d), probe.MappingUse) {
			e.fail(ProxmoxMapping, d.Name, fmt.Sprintf("no %s mapping called %s has a device on %s, so %s cannot start", strings.ToUpper(d.Kind), d.Name, n.Host, n.Name),
				fmt.Sprintf("add it under Datacenter > Resource Mappings, or take it off %s.%s", n.Key, d.Kind))
		}
	}
}

// vmFault says why a node's VM cannot be running, if Proxmox knows.
func (e *evaluation) vmFault(n preflight.Node) (cause, next string) {
	p := e.Proxmox
	if p == nil || p.Guests == nil || n.Existing {
		return "", ""
	}
	id, hostName := n.VMID, n.Host
	if built := e.Memory.Machines[n.Name].Identity; built != nil { // the settings may already describe its successor
		id, hostName = built.ID, built.Host
	}
	guest := p.Guest(id)
	if guest != nil {
		hostName = cmp.Or(guest.Host, hostName)
	}
	switch host := p.Host(hostName); {
	case host != nil && host.Offline():
		return fmt.Sprintf("its host %s is offline", hostName), fmt.Sprintf("start %s. %s", hostName, ifLost(n))
	case guest == nil && !p.Lacks(probe.VMPath(n.Node), "VM.Audit"):
		return fmt.Sprintf("its VM %d no longer exists", id), replace(n)
	case guest != nil && guest.Status == "stopped":
		return fmt.Sprintf("its VM %d is stopped", id), fmt.Sprintf("run `qm start %d` on %s. %s", id, hostName, ifLost(n))
	}
	return "", ""
}
