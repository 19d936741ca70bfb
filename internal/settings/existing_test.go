package settings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"coldstart/internal/settings"
)

func TestExistingMachines(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDtqJ7zOtqQtYqOo0CpvDXNlMhV3HeJDpjrASKGLWdop"
	nuc := func(keys string) string { return "workers: [{name: nuc, address: 192.168.2.14, " + keys + "}]" }
	for _, written := range []string{key, " " + key + " root@nuc ", "192.168.2.14 " + key} {
		s := mustParse(t, stackWith(t, "    protect: true", "    disks: [{name: data, size: 1GB, datastore: tank}]\n  coldstart:"+nuc(`existing: "true", hostKey: "`+written+`"`)))
		assert.Equal(t, key, s.Workers[0].HostKey)
		assert.Equal(t, s.Servers, s.VMs())
		assert.Equal(t, []string{"", "tank"}, []string{s.Workers[0].Disks[0].Datastore, s.Servers[0].Disks[0].Datastore})
	}
	refuses(t, map[string]string{
		nuc("cores: 2"):                         "workers[0].vmId: is missing; set it to a free Proxmox VM id, or say `existing: true`",
		nuc("existing: true, vmId: 214"):        "workers[0].vmId: is for a VM",
		nuc("existing: true, usb: [zigbee]"):    "workers[0].usb: is for a VM",
		nuc("existing: true, hostKey: SHA256x"): "workers[0].hostKey: is not an Ed25519 public key",
		nuc("vmId: 214, hostKey: " + key):       "workers[0].hostKey: is only for an existing machine",
	})
	_, problems := settings.Parse("test", stackWith(t, "  coldstart:proxmox:\n    endpoint: https://pve.test:8006\n", ""))
	assert.ErrorContains(t, problems.Err(), "proxmox.endpoint: is missing")
}
