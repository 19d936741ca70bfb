package doctor

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"coldstart/internal/observe"
)

// Place is where something that a recovery needs is kept.
type Place struct {
	// Key is the setting that names it, or "state".
	Key  string
	What string
	// Host is a name or an address, or empty for this machine. It never holds credentials.
	Host      string
	Addresses []netip.Addr
	// Err is set if the addresses are not known.
	Err error
}

func (p Place) private() bool { return slices.ContainsFunc(p.Addresses, netip.Addr.IsPrivate) }

func places(ctx context.Context, stack *observe.Stack) []Place {
	s := stack.Settings
	var places []Place
	add := func(key, what, location string) {
		if host := hostOf(location); host != "" && !isPlaceholder(s, key) {
			places = append(places, Place{Key: key, What: what, Host: host})
		}
	}
	add("git.url", "the git repository", s.Git.URL)
	if s.Etcd.S3.Bucket != "" {
		add("etcd.s3.endpoint", "the store of etcd snapshots", s.Etcd.S3.Endpoint)
	}
	if s.Platform.Backups.Enabled {
		add("platform.backups.endpoint", "the store of volume backups", s.Platform.Backups.Endpoint)
	}
	backend, err := stack.CLI.Backend(ctx)
	if host, elsewhere := backendHost(backend, os.Getenv); err != nil || !elsewhere {
		places = append(places, Place{Key: "state", What: "Pulumi's state", Host: host, Err: err})
	}
	return observe.Each(places, func(place Place) Place {
		if place.Err == nil {
			place.Addresses, place.Err = resolve(ctx, stack, place.Host)
		}
		return place
	})
}

// hostOf takes a URL, or a bare host and port.
func hostOf(location string) string {
	if !strings.Contains(location, "://") {
		location = "//" + location
	}
	u, err := url.Parse(location)
	if err != nil {
		return ""
	}
	return strings.ToLower(u.Hostname())
}

// backendHost returns the server behind a state backend, which is "" for files
// on this machine. inCloud is true for a bucket at a cloud provider.
func backendHost(backend string, getenv func(string) string) (host string, inCloud bool) {
	scheme, _, _ := strings.Cut(backend, "://")
	switch scheme {
	case "file":
		return "", false
	case "gs", "azblob":
		return "", true
	case "s3":
		_, query, _ := strings.Cut(backend, "?")
		options, _ := url.ParseQuery(query) // it keeps the pairs that it can read
		backend = cmp.Or(options.Get("endpoint"), getenv("AWS_ENDPOINT_URL_S3"), getenv("AWS_ENDPOINT_URL"))
		if backend == "" {
			return "", true
		}
	}
	return hostOf(backend), false
}

func resolve(ctx context.Context, stack *observe.Stack, host string) ([]netip.Addr, error) {
	if host == "" {
		return ownAddresses()
	}
	ctx, cancel := stack.Within(ctx, 1)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i := range addresses {
		addresses[i] = addresses[i].Unmap()
	}
	if slices.ContainsFunc(addresses, netip.Addr.IsLoopback) {
		return ownAddresses()
	}
	return addresses, observe.Explain(ctx, err)
}

func ownAddresses() ([]netip.Addr, error) {
	all, err := net.InterfaceAddrs()
	var addresses []netip.Addr
	for _, a := range all {
		if own, err := netip.ParsePrefix(a.String()); err == nil && own.Addr().IsGlobalUnicast() {
			addresses = append(addresses, own.Addr())
		}
	}
	return addresses, err
}
