package settings

import (
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// VMs returns the nodes that are made in Proxmox.
func (s *Settings) VMs() []Node {
	return slices.DeleteFunc(s.Nodes(), func(n Node) bool { return n.Existing })
}

// vmKeys mean nothing for an existing machine.
var vmKeys = []string{"vmId", "host", "cpuType", "datastore", "rootDisk", "bridge", "vlan", "usb", "mac", "mtu", "nics", "guestAgent"}

func (v *validator) vm(key string, n *Node, taken claims) {
	if !v.Has(key + ".vmId") {
		v.reject(key+".vmId", "is missing; set it to a free Proxmox VM id, or say `existing: true` of a machine that is there already")
	}
	v.between(key+".vmId", n.VMID, 100, 999_999_999)
	v.claim(taken, key, "vmId", n.VMID)
	v.cardAddresses(key, n, taken)
	if n.HostKey != "" {
		v.errorf(key+".hostKey", "is only for an existing machine, since a VM makes its own at its first boot; remove it")
	}
}

// existing refuses the keys of a VM that the node has itself, and drops those that it inherits.
func (v *validator) existing(key string, n *Node) {
	for _, name := range vmKeys {
		if v.Has(key + "." + name) {
			v.errorf(key+"."+name, "is for a VM that coldstart makes, and %s is an existing machine; remove one of the two keys", n.Name)
		}
	}
	n.Host, n.CPUType, n.Datastore, n.Bridge, n.VLAN, n.RootDisk = "", "", "", "", 0, 0
	n.USB, n.NICs, n.MTU, n.GuestAgent = nil, nil, 0, false
	for i := range n.Disks {
		n.Disks[i].Datastore = ""
	}
	if n.HostKey == "" {
		return
	}
	// This also reads ssh-keyscan's form, taking the leading host name for an option.
	if public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(n.HostKey)); err == nil && public.Type() == ssh.KeyAlgoED25519 {
		n.HostKey = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public)))
	} else {
		v.errorf(key+".hostKey", "is not an Ed25519 public key; set it to the line in /etc/ssh/ssh_host_ed25519_key.pub on %s", n.Name)
	}
}
