package probe

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/preflight"
	"coldstart/stacks/settings"
)

// Proxmox is what the API shows to the stack's token.
type Proxmox struct {
	// Err is set when the API refused the token or did not answer. Nothing else is known then.
	Err error
	// Unread are the further questions that got no answer.
	Unread []error
	Hosts  []Host
	// Granted maps each ACL path that could be read to the token's privileges there.
	Granted map[string][]string
	// Guests are those that the token may see. It is nil if they could not be listed.
	Guests []Guest
	// TakenIDs are the ids of new nodes that some guest has, seen or not.
	TakenIDs []int
}

// Host is a Proxmox node.
type Host struct {
	Name   string `json:"node"`
	Status string `json:"status"`
	// Storages and Bridges are nil if they were not read.
	Storages []Storage `json:"-"`
	Bridges  []Bridge  `json:"-"`
}

// Offline is true only when Proxmox says so: it also has the status "unknown".
func (h Host) Offline() bool { return h.Status == "offline" }

// Storage is a datastore, as one host sees it.
type Storage struct {
	Name string `json:"storage"`
	// Content is a list with commas, such as "iso,import".
	Content string `json:"content"`
	Active  Flag   `json:"active"`
}

// Flag is Proxmox's boolean, which is usually a number.
type Flag bool

// UnmarshalJSON implements json.Unmarshaler.
func (f *Flag) UnmarshalJSON(text []byte) error {
	*f = Flag(slices.Contains([]string{"1", "true"}, strings.Trim(string(text), `"`)))
	return nil
}

// Bridge is something that a VM can be plugged into.
type Bridge struct {
	Name string `json:"iface"`
	// Type is bridge, OVSBridge or vnet.
	Type string `json:"type"`
	// Address is the host's own address on it, if it has one.
	Address string `json:"address"`
}

// Guest is a VM or a container.
type Guest struct {
	ID     int    `json:"vmid"`
	Name   string `json:"name"`
	Host   string `json:"node"`
	Type   string `json:"type"`
	Status string `json:"status"`
	// Addresses are the static ones in its configuration. They are read only for
	// guests that share a host with the stack.
	Addresses []netip.Addr `json:"-"`
}

// Host returns the host of that name, or nil.
func (p *Proxmox) Host(name string) *Host {
	if i := slices.IndexFunc(p.Hosts, func(h Host) bool { return h.Name == name }); i >= 0 {
		return &p.Hosts[i]
	}
	return nil
}

// Guest returns the guest with that id, or nil.
func (p *Proxmox) Guest(id int) *Guest {
	if i := slices.IndexFunc(p.Guests, func(g Guest) bool { return g.ID == id }); i >= 0 {
		return &p.Guests[i]
	}
	return nil
}

// Lacks reports whether the token is known not to have a privilege on a path.
func (p *Proxmox) Lacks(path, privilege string) bool {
	granted, known := p.Granted[path]
	return known && !slices.Contains(granted, privilege)
}

// ask returns the data of one answer.
func ask[T any](ctx context.Context, get getter, path string) (T, error) {
	var answer struct{ Data *T }
	body, err := get(ctx, path)
	if err == nil && (json.Unmarshal(body, &answer) != nil || answer.Data == nil) {
		err = errors.New("its answer is not that of a Proxmox API")
	}
	if err != nil {
		return *new(T), fmt.Errorf("GET %s: %w", path, err)
	}
	return *answer.Data, nil
}

func (p prober) proxmox(ctx context.Context, newNodes []preflight.Node, withNeighbours bool) *Proxmox {
	s := p.stack.Settings
	get, done := p.https(strings.TrimSuffix(s.Proxmox.Endpoint, "/")+"/api2/json",
		&tls.Config{InsecureSkipVerify: s.Proxmox.Insecure}, http.Header{"Authorization": {"PVEAPIToken=" + s.ProxmoxToken.Reveal()}})
	defer done()
	// One deadline over all questions, so that a slow API does not cost one for each.
	ctx, cancel := p.within(ctx, 6)
	defer cancel()

	found := &Proxmox{}
	if found.Hosts, found.Err = ask[[]Host](ctx, get, "/nodes"); found.Err != nil {
		return found
	}
	var errGuests error
	found.Guests, errGuests = ask[[]Guest](ctx, get, "/cluster/resources?type=vm")
	found.Unread = slices.Concat([]error{errGuests},
		found.readPrivileges(ctx, get, s), found.readIDs(ctx, get, newNodes), found.readHosts(ctx, get, s))
	if withNeighbours {
		found.readNeighbours(ctx, get, s)
	}
	found.Unread = slices.DeleteFunc(found.Unread, func(err error) bool { return err == nil })
	return found
}

func usedHosts(s *settings.Settings) []string {
	var hosts []string
	for _, n := range s.Nodes() {
		hosts = append(hosts, n.Host)
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}

// readPrivileges asks path by path, which leaves inheritance, pools and privilege separation to Proxmox.
func (p *Proxmox) readPrivileges(ctx context.Context, get getter, s *settings.Settings) []error {
	var paths []string
	for _, need := range Needs(s) {
		paths = append(paths, need.Path)
	}
	for _, host := range usedHosts(s) {
		paths = append(paths, NodePath(host))
	}
	type answer struct {
		// The flag says whether a privilege propagates. One that does not still holds on the path itself.
		privileges map[string]Flag
		err        error
	}
	p.Granted = map[string][]string{}
	var errs []error
	for i, a := range each(paths, func(path string) answer {
		byPath, err := ask[map[string]map[string]Flag](ctx, get, "/access/permissions?path="+url.QueryEscape(path))
		return answer{byPath[path], err}
	}) {
		if errs = append(errs, a.err); a.err == nil {
			p.Granted[paths[i]] = slices.Sorted(maps.Keys(a.privileges))
		}
	}
	return errs
}

// readIDs uses nextid, which also knows the guests that the token may not see.
func (p *Proxmox) readIDs(ctx context.Context, get getter, nodes []preflight.Node) []error {
	errs := each(nodes, func(n preflight.Node) error {
		_, err := ask[json.Number](ctx, get, fmt.Sprint("/cluster/nextid?vmid=", n.VMID))
		return err
	})
	for i, n := range nodes {
		if HasStatus(errs[i], http.StatusBadRequest) || p.Guest(n.VMID) != nil {
			p.TakenIDs, errs[i] = append(p.TakenIDs, n.VMID), nil
		}
	}
	return errs
}

func (p *Proxmox) readHosts(ctx context.Context, get getter, s *settings.Settings) []error {
	return each(usedHosts(s), func(name string) (err error) {
		host := p.Host(name)
		if host == nil || host.Offline() {
			return nil
		}
		path := "/nodes/" + url.PathEscape(name)
		if host.Storages, err = ask[[]Storage](ctx, get, path+"/storage"); err == nil {
			host.Bridges, err = ask[[]Bridge](ctx, get, path+"/network?type=any_bridge")
		}
		return err
	})
}

// staticAddress matches in a container's netN and in a VM's ipconfigN.
var staticAddress = regexp.MustCompile(`"(?:net|ipconfig)\d+"\s*:\s*"(?:[^"]*,)?ip=([0-9.]+)`)

// readNeighbours finds the addresses of the other guests on the stack's hosts.
func (p *Proxmox) readNeighbours(ctx context.Context, get getter, s *settings.Settings) {
	var neighbours []*Guest
	hosts := usedHosts(s)
	for i, g := range p.Guests {
		ours := slices.ContainsFunc(s.Nodes(), func(n settings.Node) bool { return n.VMID == g.ID })
		if !ours && g.Status == "running" && slices.Contains(hosts, g.Host) {
			neighbours = append(neighbours, &p.Guests[i])
		}
	}
	p.Unread = append(p.Unread, each(neighbours, func(g *Guest) error {
		config, err := ask[json.RawMessage](ctx, get, fmt.Sprintf("/nodes/%s/%s/%d/config", url.PathEscape(g.Host), url.PathEscape(g.Type), g.ID))
		for _, match := range staticAddress.FindAllSubmatch(config, -1) {
			if address, err := netip.ParseAddr(string(match[1])); err == nil {
				g.Addresses = append(g.Addresses, address)
			}
		}
		return err
	})...)
}
