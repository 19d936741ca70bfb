package harness

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"coldstart/lab/internal/network"
	"coldstart/lab/internal/pki"
	"coldstart/lab/internal/provider"
	"coldstart/lab/internal/sandbox"
	"coldstart/lab/mirror"
	"coldstart/lab/mirror/crds"
)

var (
	mirrorAddress  = network.Services.String() + ":8080"
	mirrorURL      = "http://" + mirrorAddress
	gitAddress     = network.Services.String() + ":2222"
	proxmoxAddress = network.Services.String() + ":8006"
	webhookAddress = network.Services.String() + ":8443"
)

const proxmoxCA = sandbox.Root + "/proxmox-ca"

// serve starts the mirror, the git server, the webhook and Proxmox's API on the router.
func (l *Lab) serve(ctx context.Context) error {
	ca, err := pki.NewCA("proxmox")
	if err != nil {
		return err
	}
	pair, issueErr := ca.Issue("proxmox", nil, []string{network.Services.String()})
	cert, err := pair.TLS()
	if err := cmp.Or(issueErr, err, ca.Save(proxmoxCA)); err != nil {
		return err
	}
	// With a pin or proxmox.insecure, the certificate is as untrusted as a real host's. A stack from init has a pool, and is told to pin.
	if p := l.Settings.Proxmox; !p.Insecure && (p.CA != "" || p.Pool != "") {
		err = l.EditStack("proxmox.ca=" + strconv.Quote(string(ca.Cert)))
	} else if !p.Insecure {
		err = cmp.Or(os.Setenv("SSL_CERT_FILE", proxmoxCA+".crt"), os.Setenv("CURL_CA_BUNDLE", proxmoxCA+".crt"))
	}
	if err != nil {
		return err
	}
	if l.RealK3s {
		if err := shareWebhook(ca.Cert); err != nil {
			return err
		}
	}
	web := func(handler http.Handler) *http.Server {
		return &http.Server{
			Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
			TLSConfig: &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS13},
		}
	}
	for address, serve := range map[string]func(net.Listener) error{
		mirrorAddress:  web(l.mirror()).Serve,
		proxmoxAddress: func(listener net.Listener) error { return web(l.Proxmox.Handler()).ServeTLS(listener, "", "") },
		webhookAddress: func(listener net.Listener) error {
			return web(http.HandlerFunc(l.Registry.Admit)).ServeTLS(listener, "", "")
		},
		gitAddress: func(listener net.Listener) error { return l.Git.Serve(ctx, listener) },
	} {
		listener, err := l.LAN.Router.Listen(address)
		if err != nil {
			return err
		}
		go func() {
			if err := serve(listener); err != nil && ctx.Err() == nil {
				l.Progress.Notef("the service on %s stopped: %v", address, err)
			}
		}()
	}
	return nil
}

func (l *Lab) mirror() http.Handler {
	// The charts follow the stack's versions.
	options := mirror.Options{
		Upstream: os.Getenv(provider.UpstreamVariable), Unused: append(crds.UnusedIn(os.DirFS(l.Dir+"/gitops")), l.Schemaless...),
		Versions: l.Settings.Versions, Overlay: l.Overlay, Helm: binDir + "/helm", Cilium: l.Inputs[ciliumSource],
	}
	current := mirror.New(options)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /"+k3sReleases+"/{version}/{file}", l.serveK3s)
	mux.Handle("GET /v2/", l.Registry)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		l.mu.Lock()
		_, image, _ := strings.Cut(l.Settings.Image.URL, ":/")
		if options.Versions != l.Settings.Versions {
			options.Versions = l.Settings.Versions
			current = mirror.New(options)
		}
		rest := current
		l.mu.Unlock()
		if l.ChartsOffline.Load() && (path.Base(r.URL.Path) == "index.yaml" || path.Ext(r.URL.Path) == ".tgz") {
			http.Error(w, "the chart repositories are offline", http.StatusServiceUnavailable)
			return
		}
		content := []byte("A stand-in for " + image)
		switch r.URL.Path {
		case image:
			_, _ = w.Write(content)
		case path.Dir(image) + "/SHA512SUMS":
			_, _ = fmt.Fprintf(w, "%x  other.qcow2\n%x  %s\n", sha512.Sum512(nil), sha512.Sum512(content), path.Base(image))
		case path.Dir(image) + "/SHA256SUMS":
			_, _ = fmt.Fprintf(w, "%x *%s\n", sha256.Sum256(content), path.Base(image))
		default:
			rest.ServeHTTP(w, r)
		}
	})
	return mux
}
