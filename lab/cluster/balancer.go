package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"coldstart/lab/internal/proc"
)

const (
	accessPeriod = 500 * time.Millisecond
	// dialTimeout is short because the kernel accepts for a live server however busy it is.
	dialTimeout = 1500 * time.Millisecond
	// outageGrace is how long no server may answer before it counts as a power cut.
	outageGrace = 5 * time.Second
)

// balancer gives every client one loopback address that leads to a live server, as
// the kubernetes Service does. It does not use the VIP, which may be under test.
type balancer struct {
	ca     []byte
	access func() (Access, bool)
	probe  *http.Client

	mu      sync.Mutex
	server  string
	current context.Context // ends when server is given up, closing the connections to it
	abandon context.CancelFunc
}

func (a Access) tlsConfig() (*tls.Config, error) {
	certificate, err := tls.X509KeyPair(a.Cert, a.Key)
	if err != nil {
		return nil, fmt.Errorf("the administrator's certificate: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(a.CA)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}

func newBalancer(first Access, access func() (Access, bool)) (*balancer, error) {
	config, err := first.tlsConfig()
	if err != nil {
		return nil, err
	}
	config.ServerName = "127.0.0.1"
	transport := &http.Transport{TLSClientConfig: config, DisableKeepAlives: true, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext}
	return &balancer{ca: first.CA, access: access, probe: &http.Client{Transport: transport, Timeout: 5 * time.Second}}, nil
}

func answers(ctx context.Context, client *http.Client, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// choose moves to the first ready server, and reports whether there is one.
func (b *balancer) choose(ctx context.Context) bool {
	access, _ := b.access()
	for _, server := range access.Servers {
		if !answers(ctx, b.probe, "https://"+server+"/readyz") {
			continue
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.abandon != nil {
			b.abandon()
		}
		b.server = server
		b.current, b.abandon = context.WithCancel(context.WithoutCancel(ctx))
		return true
	}
	return false
}

// watch follows the servers, and returns why there is no longer a cluster to serve.
func (b *balancer) watch(ctx context.Context) error {
	defer func() { b.abandon() }()
	for round, seen := 0, time.Now(); ctx.Err() == nil; round++ {
		access, exists := b.access()
		if exists && !bytes.Equal(access.CA, b.ca) {
			return errors.New("the cluster was replaced")
		}
		alive := slices.Contains(access.Servers, b.server) && accepts(ctx, b.server)
		// A server cut off from etcd still accepts connections. Leave it only for one that is ready.
		if alive && round%10 == 9 && !answers(ctx, b.probe, "https://"+b.server+"/readyz") {
			b.choose(ctx)
		}
		if alive || b.choose(ctx) {
			seen = time.Now()
		} else if time.Since(seen) > outageGrace {
			return errors.New("no server answers")
		}
		proc.Sleep(ctx, accessPeriod)
	}
	return ctx.Err()
}

func accepts(ctx context.Context, address string) bool {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// listen returns the URL that clients use.
func (b *balancer) listen(ctx context.Context) (string, error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go b.forward(conn)
		}
	}()
	return "https://" + listener.Addr().String(), nil
}

func (b *balancer) forward(client net.Conn) {
	b.mu.Lock()
	address := b.server
	ctx, cancel := context.WithCancel(b.current)
	b.mu.Unlock()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	server, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		_, _ = io.Copy(server, client)
		cancel()
	}()
	_, _ = io.Copy(client, server)
}
