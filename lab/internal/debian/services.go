package debian

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// repositoryName is where the image's apt looks. It is a name, so that apt
// works only while the machine's resolver does.
const repositoryName = "packages.test."

// serve runs the package repository and a resolver on the sandbox's loopback
// interface, which QEMU shows to the machine as its gateway.
func serve(ctx context.Context, image string, gateway netip.Addr) error {
	web, err := net.Listen("tcp4", "127.0.0.1:80")
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = web.Close() })
	server := &http.Server{Handler: http.FileServer(http.Dir(filepath.Join(image, "packages"))), ReadHeaderTimeout: time.Hour}
	go func() { _ = server.Serve(web) }()

	dns, err := net.ListenPacket("udp4", "127.0.0.1:53")
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = dns.Close() })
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
