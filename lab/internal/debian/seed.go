package debian

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"coldstart/lab/internal/proc"
)

// writeSeed makes the NoCloud disc, with the keys that qemu-server writes for a
// Linux guest. As there, the instance id is a hash of the other two files, so
// that any change to them is a first boot again.
func (m *Machine) writeSeed() error {
	user := fmt.Sprintf(`#cloud-config
hostname: %[1]s
fqdn: %[1]s
manage_etc_hosts: true
user: %s
users: [default]
ssh_authorized_keys: [%q]
chpasswd: {expire: false}
package_upgrade: true
`, m.Name, m.User, m.publicKey)
	network := fmt.Sprintf(`version: 1
config:
  - type: physical
    name: eth0
    mac_address: %q
    subnets: [{type: static, address: %s, netmask: %s, gateway: %s}]
  - {type: nameserver, address: [%[4]s], search: [%s]}
`, macAddress, m.Address.Addr(), net.IP(net.CIDRMask(m.Address.Bits(), 32)), m.Gateway, m.SearchDomain)
	meta := fmt.Sprintf("instance-id: %.20x\n", sha256.Sum256([]byte(user+network)))

	dir := filepath.Join(m.dir, "seed")
	err := os.MkdirAll(dir, 0o755)
	for name, text := range map[string]string{"user-data": user, "network-config": network, "meta-data": meta, "vendor-data": ""} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	if err != nil {
		return err
	}
	return proc.Run("genisoimage", "-quiet", "-iso-level", "3", "-J", "-R", "-V", "cidata", "-o", dir+".iso", dir)
}
