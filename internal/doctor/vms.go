package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"coldstart/internal/doctor/probe"
	"coldstart/internal/live"
	preflight "coldstart/internal/plan"
	"coldstart/internal/remote"
)

// builtVM returns the VM that an update has made for a node, if Proxmox shows it and the next update keeps it.
func (e *evaluation) builtVM(n preflight.Node) *probe.Guest {
	past := e.Memory.Machines[n.Name]
	if !past.Exists || past.Identity == nil || past.Identity.Generation != n.Generation {
		return nil
	}
	return e.Proxmox.Guest(past.Identity.ID)
}

// vmHost reports a VM that has been migrated, and returns whether it has.
func (e *evaluation) vmHost(n preflight.Node, vm *probe.Guest) (moved bool) {
	past := e.Memory.Machines[n.Name]
	setHost := fmt.Sprintf("set %s.host to %s", n.Key, vm.Host)
	refresh := "run `" + live.RefreshCommand(n.Name+"/vm") + "`"
	switch known := cmp.Or(past.Host, past.Identity.Host); {
	case vm.Host != known:
		next := refresh + "; the VM cannot be changed or deleted until then"
		if vm.Host != n.Host {
			next += ". If it is to stay there, " + setHost
		}
		e.warn(VMMoved, n.Name, fmt.Sprintf("the VM of %s is on %s, and Pulumi's state has it on %s", n.Name, vm.Host, known), next)
	case vm.Host != n.Host && n.Host == past.Identity.Host: // any other host is an edit, which the rule on settings judges
		e.warn(VMMoved, n.Name, fmt.Sprintf("the VM of %s is on %s, and a replacement would be made on %s", n.Name, vm.Host, n.Host),
			setHost+", or migrate the VM back and "+refresh)
	default:
		return false
	}
	return true
}

// vmConfig reports what in a VM's configuration would do harm later.
func (e *evaluation) vmConfig(n preflight.Node, vm *probe.Guest) {
	if vm.Config == nil {
		return
	}
	var serials []string
	for _, disk := range n.Disks {
		serials = append(serials, disk.Name)
	}
	if slots := vm.Config.ForeignDisks(serials); len(slots) > 0 {
		e.warn(VMForeignDisk, n.Name, fmt.Sprintf("VM %d (%s) has a disk that the stack does not list, in %s", vm.ID, n.Name, some(slots)),
			"detach it in Proxmox before you grow or add a disk of this node, which is refused until then. Replacing or removing the node deletes the disk")
	}
	for _, slot := range vm.Config.PhysicalDrives() {
		e.warn(VMPhysicalCD, n.Name, fmt.Sprintf("VM %d (%s) uses its host's CD drive, so Proxmox cannot migrate it", vm.ID, n.Name),
			fmt.Sprintf("run `pulumi up` or, on %s, `qm set %d --%s none,media=cdrom`", vm.Host, vm.ID, slot))
	}
	own, err := remote.PublicKey(e.s.SSHPrivateKey.Reveal())
	if err != nil { // the rule on settings reports that
		return
	}
	if keys := vm.Config.SSHKeys(); len(keys) > 0 && !slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(key, own) }) {
		e.warn(CloudInitKey, "sshPrivateKey", "Proxmox holds an earlier SSH key for cloud-init, which authorises it again whenever a node's first boot is repeated",
			"run `coldstart rotate ssh --stack "+e.s.Stack+"`")
	}
}
