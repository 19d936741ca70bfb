package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"coldstart/components/record"
	"coldstart/internal/finding"
)

// vm holds a VM that state has against Proxmox, where its owner may have changed it. touched says whether the update does.
func (p *proxmoxCheck) vm(name string, touched bool) {
	past, n := p.State.Machines[name], p.listed(name)
	key := "remove"
	if n != nil {
		key = n.Key
	}
	g := p.pve.Guest(past.ID)
	switch _, known := p.pve.Free[past.ID]; {
	case p.pve.Gone(past.ID) && touched && n != nil && n.Current != nil:
		p.refuse(key, "Proxmox has no VM %d for %s, which this update changes. If you deleted it, run `%s`", past.ID, name, RefreshCommand(name+"/vm"))
	case p.pve.Gone(past.ID): // also while a replacement is half done, which a refresh does not change
		p.warn("Proxmox has no VM %d for %s. If you deleted it, run `%s`", past.ID, name, RefreshCommand(name+"/vm"))
	case g == nil && known && touched:
		p.refuse("proxmoxToken", "may not see VM %d, so nobody can tell whether it is still %s, which this update changes. Give it VM.Audit there", past.ID, name)
	case g == nil:
		p.need(!touched)
	case g.Name != "" && g.Name != name:
		p.refuse("vmId", "VM %d is called %q in Proxmox, not %s. If you renamed it, rename it back. If it is another VM, which this "+
			"update could change or delete, drop %s/%s/vm from state with `pulumi state delete --force`", past.ID, g.Name, name, p.State.Name, name)
	case p.otherVM(key, name, g), p.placement(key, name, g, touched) && touched:
	case touched && p.host(key, g.Host, true) == nil:
	case g.Config == nil:
		p.need(!touched)
	case p.leaves(name):
		p.deletable(key, name, g)
	case n != nil:
		p.ownersHardware(*n, g)
	}
}

// otherVM refuses a VM that bears another incarnation than state's, and returns whether it has. The plugin would take it for state's.
func (p *proxmoxCheck) otherVM(key, name string, g *Guest) bool {
	past := p.State.Machines[name]
	if mark := record.IncarnationIn(g.Config["description"]); mark == "" || mark == past.Incarnation {
		return false
	}
	// A refresh passes over a VM that was deleted to be replaced, so it never finds a successor that state missed.
	next := "run `" + RefreshCommand(name+"/vm") + "`. If you see this again after that, an update was killed while it made a blank VM: delete that one in Proxmox"
	if live, known := p.cluster(); p.State.HasMembers() && (!known || live.Ready[name]) {
		next = "this state may be older than the cluster. Check `pulumi whoami -v`, or restore a newer kit. If there is none, run `" + RefreshCommand(name+"/vm") + "`"
	}
	p.report(Finding{Rule: VMIDInUse, Key: key, Object: name, Blocks: true, Message: fmt.Sprintf("VM %d is another %s than the one that state has", g.ID, name), Next: next})
	return true
}

// placement reports a VM that has been migrated, and returns whether state has yet to follow it. The plugin sends every change to the host in state.
func (p *proxmoxCheck) placement(key, name string, g *Guest, touched bool) (stale bool) {
	past, n := p.State.Machines[name], p.listed(name)
	refresh := "run `" + RefreshCommand(name+"/vm") + "`"
	f := Finding{Rule: VMMoved, Severity: finding.Warning, Key: key, Object: name}
	stays := n != nil && n.Current != nil
	switch stale = g.Host != past.Host; {
	case stale:
		f.Message, f.Blocks = fmt.Sprintf("%s has been migrated from %s to %s, and its VM cannot be changed or deleted until Pulumi knows that", name, past.Host, g.Host), touched
		if f.Next = refresh; stays && g.Host != n.Host {
			f.Next += fmt.Sprintf(". If it is to stay there, set %s.host to %s", key, g.Host)
		}
	case stays && g.Host != n.Host && n.Host == n.Earlier().Host: // any other host is an edit, and judged as one
		f.Message = fmt.Sprintf("the VM of %s is on %s, and a replacement would be made on %s", name, g.Host, n.Host)
		f.Next = fmt.Sprintf("set %s.host to %s, or migrate the VM back and %s", key, g.Host, refresh)
	default:
		return false
	}
	p.report(f)
	return stale
}

// deletable refuses to delete a VM with a disk that the cluster knows nothing about, since Proxmox deletes every disk with it.
func (p *proxmoxCheck) deletable(key, name string, g *Guest) {
	past := p.State.Machines[name]
	if slots := append(g.Config.ForeignDisks(past.Serials()), g.Config.UnusedDisks()...); len(slots) > 0 {
		p.report(Finding{
			Rule: VMForeignDisk, Key: key, Object: name, Blocks: true,
			Message: fmt.Sprintf("this update would delete VM %d (%s) with the disks in %s, which were added or detached in Proxmox", g.ID, name, finding.Some(slots)),
			Next:    "there, give each to another VM (Disk Action > Reassign Owner), or detach and remove it",
		})
	}
	if g.HAState != "" && !past.Purges {
		p.refuse(key, "VM %d (%s) is under Proxmox's HA manager, and cannot be deleted. Run `ha-manager remove vm:%[1]d` on a Proxmox host first", g.ID, name)
	}
	if p.need(p.pve.Replicated != nil); slices.Contains(p.pve.Replicated, g.ID) && !past.Purges {
		p.refuse(key, "VM %d (%s) has a replication job in Proxmox, and cannot be deleted. Remove that job first", g.ID, name)
	}
	switch {
	case !g.Config.Protected():
	case p.State.Blank(name):
		p.Unprotect = append(p.Unprotect, g.Guest)
	case !past.Protected:
		p.refuse(key, "VM %d (%s) is protected in Proxmox, and cannot be deleted. Run `qm set %[1]d --protection 0` on %[3]s first", g.ID, name, g.Host)
	}
}

// ownersHardware refuses the edits of a kept VM that would take away what its owner has added.
func (p *proxmoxCheck) ownersHardware(n Node, g *Guest) {
	if slots := g.Config.ForeignDisks(n.Identity.Serials()); len(slots) > 0 {
		f := Finding{
			Rule: VMForeignDisk, Severity: finding.Warning, Key: n.Key + ".disks", Object: n.Name,
			Message: fmt.Sprintf("VM %d (%s) has a disk that the stack does not list, in %s", g.ID, n.Name, finding.Some(slots)),
			Next:    "while it is attached, you cannot grow or add a disk of this node, replace it or remove it",
		}
		if f.Blocks = n.editsDisks(); f.Blocks {
			f.Next = "this edit would detach the disks that were added in Proxmox. Detach them yourself for this update, and attach them again after it"
		}
		p.report(f)
	}
	cards := g.Config.Cards()
	for i := range n.NICs {
		slot := fmt.Sprint("net", i+1)
		if mac, filled := cards[slot]; n.editsNICs() && filled && !strings.EqualFold(mac, n.Identity.CardMAC(i+1)) {
			p.refuse(fmt.Sprintf("%s.nics[%d]", n.Key, i), "needs the slot %s, where a card was added to %s in Proxmox. Remove that card there first", slot, n.Name)
		}
	}
	passed, ours := g.Config.Devices(), slices.Concat(n.PCI, n.USB, n.Earlier().PCI, n.Earlier().USB)
	for _, slot := range slices.Sorted(maps.Keys(passed)) {
		for _, kind := range n.editedDevices() {
			if strings.Contains(slot, kind) && !slices.Contains(ours, passed[slot]) {
				p.refuse(n.Key+"."+kind, "this edit would remove %s, which was added to %s in Proxmox. Add its mapping to this list, or remove it there first", slot, n.Name)
			}
		}
	}
}
