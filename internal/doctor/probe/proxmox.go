package probe

import (
	"context"
	"errors"
	"slices"

	preflight "coldstart/internal/plan"
	"coldstart/internal/pve"
	"coldstart/internal/settings"
)

// Proxmox is what the API shows to the stack's token.
type Proxmox struct {
	// Err is set when the API refused the token or did not answer. Nothing else is known then.
	Err error
	// TooOld is set when the project cannot work with this version of Proxmox.
	TooOld *pve.VersionError
	// Unread are the further questions that got no answer.
	Unread []error
	Hosts  []Host
	// Granted maps each ACL path that could be read to the token's privileges there.
	Granted map[string][]string
	// Guests are those that the token may see. It is nil if they could not be listed.
	Guests []Guest
	// TakenIDs are the ids of new nodes that some guest has, seen or not.
	TakenIDs []int
	// Mapped is what pve.Client.Mappings returns. It is nil if that was not read.
	Mapped map[string][]string
}

// Host is a Proxmox node.
type Host struct {
	pve.Host
	// Storages and Bridges are nil if they were not read.
	Storages []pve.Storage
	Bridges  []pve.Bridge
}

// Guest is a VM or a container.
type Guest struct {
	pve.Guest
	// Config is read for the stack's own VMs and, when it matters, for the running guests that share a host with them.
	Config pve.Config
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

func (p prober) proxmox(ctx context.Context, newNodes []preflight.Node, withNeighbours bool) *Proxmox {
	s := p.stack.Settings
	api := p.stack.Proxmox()
	api.Timeout = p.timeout
	// One deadline over all questions, so that a slow API does not cost one for each.
	ctx, cancel := p.within(ctx, 6)
	defer cancel()

	hosts, err := api.Hosts(ctx)
	if err != nil {
		return &Proxmox{Err: err}
	}
	found := &Proxmox{}
	for _, host := range hosts {
		found.Hosts = append(found.Hosts, Host{Host: host})
	}
	found.Unread = slices.Concat([]error{found.readVersion(ctx, api), found.readGuests(ctx, api), found.readMappings(ctx, api, s)},
		found.readPrivileges(ctx, api, s), found.readIDs(ctx, api, newNodes), found.readHosts(ctx, api, s), found.readConfigs(ctx, api, s, withNeighbours))
	found.Unread = slices.DeleteFunc(found.Unread, func(err error) bool { return err == nil })
	return found
}

func usedHosts(s *settings.Settings) []string {
	var hosts []string
	for _, n := range s.VMs() {
		hosts = append(hosts, n.Host)
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}

func (p *Proxmox) readVersion(ctx context.Context, api pve.Client) error {
	err := api.RequireVersion(ctx)
	if old, is := errors.AsType[pve.VersionError](err); is {
		p.TooOld, err = &old, nil
	}
	return err
}

func (p *Proxmox) readGuests(ctx context.Context, api pve.Client) error {
	guests, err := api.Guests(ctx)
	if err != nil {
		return err
	}
	p.Guests = make([]Guest, len(guests))
	for i, g := range guests {
		p.Guests[i].Guest = g
	}
	return nil
}

func (p *Proxmox) readMappings(ctx context.Context, api pve.Client, s *settings.Settings) (err error) {
	if len(s.Devices()) > 0 {
		p.Mapped, err = api.Mappings(ctx)
	}
	return err
}

func (p *Proxmox) readPrivileges(ctx context.Context, api pve.Client, s *settings.Settings) []error {
	var paths []string
	for _, need := range Needs(s) {
		paths = append(paths, need.Path)
	}
	for _, host := range usedHosts(s) {
		paths = append(paths, NodePath(host))
	}
	type answer struct {
		privileges []string
		err        error
	}
	p.Granted = map[string][]string{}
	var errs []error
	for i, a := range each(paths, func(path string) (a answer) {
		a.privileges, a.err = api.Privileges(ctx, path)
		return a
	}) {
		if errs = append(errs, a.err); a.err == nil {
			p.Granted[paths[i]] = a.privileges
		}
	}
	return errs
}

func (p *Proxmox) readIDs(ctx context.Context, api pve.Client, nodes []preflight.Node) (errs []error) {
	for _, n := range nodes {
		free, err := api.IDFree(ctx, n.VMID)
		if p.Guest(n.VMID) != nil || err == nil && !free {
			p.TakenIDs, err = append(p.TakenIDs, n.VMID), nil
		}
		errs = append(errs, err)
	}
	return errs
}

func (p *Proxmox) readHosts(ctx context.Context, api pve.Client, s *settings.Settings) []error {
	return each(usedHosts(s), func(name string) (err error) {
		host := p.Host(name)
		if host == nil || host.Offline() {
			return nil
		}
		if host.Storages, err = api.Storages(ctx, name); err == nil {
			host.Bridges, err = api.Bridges(ctx, name)
		}
		return err
	})
}

func (p *Proxmox) readConfigs(ctx context.Context, api pve.Client, s *settings.Settings, withNeighbours bool) []error {
	var wanted []*Guest
	hosts := usedHosts(s)
	for i, g := range p.Guests {
		ours := slices.ContainsFunc(s.VMs(), func(n settings.Node) bool { return n.VMID == g.ID })
		neighbour := withNeighbours && g.Status == "running" && slices.Contains(hosts, g.Host)
		if host := p.Host(g.Host); (ours || neighbour) && host != nil && !host.Offline() {
			wanted = append(wanted, &p.Guests[i])
		}
	}
	return each(wanted, func(g *Guest) (err error) {
		g.Config, err = api.Config(ctx, g.Guest)
		return err
	})
}
