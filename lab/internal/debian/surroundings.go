package debian

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/net/dns/dnsmessage"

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
	return errors.Join(err, proc.Run("genisoimage", "-quiet", "-iso-level", "3", "-J", "-R", "-V", "cidata", "-o", dir+".iso", dir))
}

// repositoryName is where the image's apt looks. It is a name, so that apt
// works only while the machine's resolver does.
const repositoryName = "packages.test."

// serve runs the package repository and a resolver on the sandbox's loopback
// interface, which QEMU shows to the machine as its gateway.
func serve(ctx context.Context, image string, gateway netip.Addr) error {
	web, webErr := net.Listen("tcp4", "127.0.0.1:80")
	dns, dnsErr := net.ListenPacket("udp4", "127.0.0.1:53")
	if err := errors.Join(webErr, dnsErr); err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = errors.Join(web.Close(), dns.Close()) })
	server := &http.Server{Handler: http.FileServer(http.Dir(filepath.Join(image, "packages"))), ReadHeaderTimeout: time.Hour}
	go func() { _ = server.Serve(web) }()
	go func() {
		for query := make([]byte, 4096); ; {
			n, from, err := dns.ReadFrom(query)
			if err != nil {
				return
			}
			if reply, err := resolve(query[:n], gateway); err == nil {
				_, _ = dns.WriteTo(reply, from)
			}
		}
	}()
	return nil
}

// resolve answers a DNS query. It knows only the repository.
func resolve(query []byte, repository netip.Addr) ([]byte, error) {
	var m dnsmessage.Message
	if err := m.Unpack(query); err != nil {
		return nil, err
	}
	m.Response, m.RecursionAvailable = true, true
	for _, q := range m.Questions {
		if q.Name.String() != repositoryName {
			m.RCode = dnsmessage.RCodeNameError
		} else if q.Type == dnsmessage.TypeA {
			m.Answers = append(m.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: repository.As4()},
			})
		}
	}
	return m.Pack()
}
