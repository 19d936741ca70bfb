package livecheck

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	preflight "coldstart/internal/plan"
	"coldstart/internal/pve"
	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

//go:embed membership.sh
var membershipScript string

// Network runs the checks against the stack's real addresses.
type Network struct{}

// Branch is the function of that name.
func (Network) Branch(ctx context.Context, s *settings.Settings) (Tree, error) { return Branch(ctx, s) }

// ImageChecksum is the function of that name.
func (Network) ImageChecksum(ctx context.Context, s *settings.Settings) (string, error) {
	return ImageChecksum(ctx, s)
}

// Facts asks the servers, Proxmox and the new addresses at once. Silence is
// an error only where the plan cannot be carried out safely without an answer.
func (Network) Facts(ctx context.Context, s *settings.Settings, memory preflight.Memory, plan preflight.Plan) (preflight.Facts, error) {
	var f preflight.Facts
	var errProxmox, errAddresses error
	var wg sync.WaitGroup
	wg.Go(func() { f.Servers = askServers(ctx, s, memory, plan) })
	wg.Go(func() {
		f.Inspections, f.Silent = Inspect(ctx, s, plan.Arrivals(memory)), askRemoved(ctx, s, memory, plan)
	})
	wg.Go(func() {
		if len(s.VMs()) == 0 && !memory.HasVMs() {
			return
		}
		if f.Guests, errProxmox = askProxmox(ctx, s, plan.NewIDs(memory), plan.DiskEdits()); errProxmox == nil {
			f.Mapped, errProxmox = askDevices(ctx, s, plan.DeviceEdits(), f.Guests)
		}
		if errProxmox == nil {
			f.Bridges, errProxmox = askCards(ctx, s, plan.CardEdits(), f.Guests)
		}
	})
	wg.Go(func() { f.Answering, errAddresses = Answering(ctx, s, plan.Claims(s, memory)) })
	wg.Wait()
	return f, errors.Join(errProxmox, errAddresses, requireAgent())
}

// requireAgent catches a stale socket, which the command plugin dials before every step, though it has a key.
func requireAgent() error {
	path := os.Getenv("SSH_AUTH_SOCK")
	if path == "" {
		return nil
	}
	conn, err := net.Dial("unix", path)
	if err != nil {
		return fmt.Errorf("SSH_AUTH_SOCK: no agent answers at %s, so Pulumi's command plugin would fail every step. Run `unset SSH_AUTH_SOCK`", path)
	}
	return conn.Close()
}

func askServers(ctx context.Context, s *settings.Settings, memory preflight.Memory, plan preflight.Plan) map[string]preflight.ServerStatus {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	answers := map[string]preflight.ServerStatus{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, n := range plan.Nodes {
		past := memory.Machines[n.Name]
		if past.Identity == nil || past.Identity.Role != preflight.Server || past.HostKey == "" {
			continue
		}
		n.Address = past.Identity.Address // a replacement may get another
		wg.Go(func() {
			status := askServer(ctx, s, n.Node, past.HostKey)
			mu.Lock()
			defer mu.Unlock()
			answers[n.Name] = status
		})
	}
	wg.Wait()
	return answers
}

func askServer(ctx context.Context, s *settings.Settings, n settings.Node, hostKey string) preflight.ServerStatus {
	shell, err := remote.Dial(ctx, s, n, hostKey)
	if err != nil { // the SSH client has no error type for a rejected key
		otherKey := strings.HasPrefix(err.Error(), "ssh.bastion") && s.BastionPrivateKey.IsSet()
		return preflight.ServerStatus{KeyRejected: strings.Contains(err.Error(), "unable to authenticate") && !otherKey}
	}
	defer shell.Close()
	printed, err := shell.Run(ctx, membershipScript, nil)
	status := preflight.ServerStatus{LoggedIn: true, Down: strings.TrimSpace(string(printed)) == "down"}
	var live preflight.Membership
	if err == nil && json.Unmarshal(printed, &live) == nil && len(live.Etcd) > 0 {
		status.Cluster = &live
	}
	return status
}

func proxmoxClient(s *settings.Settings) pve.Client {
	return pve.Client{Endpoint: s.Proxmox.Endpoint, Token: s.ProxmoxToken.Reveal(), Insecure: s.Proxmox.Insecure}
}

// askDevices returns the resource mappings, and notes in guests the devices that the kept VMs have.
func askDevices(ctx context.Context, s *settings.Settings, edits []preflight.Node, guests map[int]preflight.Guest) (map[string][]string, error) {
	if len(edits) == 0 {
		return nil, nil
	}
	client := proxmoxClient(s)
	mapped, err := client.Mappings(ctx)
	for _, n := range edits {
		if g, found := guests[n.VMID]; found && n.Current != nil && err == nil {
			var config pve.Config
			config, err = client.Config(ctx, pve.Guest{ID: n.VMID, Host: g.Host})
			g.Devices = config.Devices()
			guests[n.VMID] = g
		}
	}
	if err != nil {
		return nil, fmt.Errorf("proxmox.endpoint: cannot read the devices at %s; check it, proxmox.insecure and proxmoxToken: %w", s.Proxmox.Endpoint, err)
	}
	return mapped, nil
}

// askCards returns the hosts' bridges, and notes in guests the cards that the kept VMs have.
func askCards(ctx context.Context, s *settings.Settings, edits []preflight.Node, guests map[int]preflight.Guest) (map[string][]string, error) {
	client, bridges := proxmoxClient(s), map[string][]string{}
	for _, n := range edits {
		listed, err := client.Bridges(ctx, n.RunsOn())
		bridges[n.RunsOn()] = nil
		for _, bridge := range listed {
			bridges[n.RunsOn()] = append(bridges[n.RunsOn()], bridge.Name)
		}
		if g, found := guests[n.VMID]; found && n.Current != nil && err == nil {
			var config pve.Config
			config, err = client.Config(ctx, pve.Guest{ID: n.VMID, Host: g.Host})
			g.Cards = config.Cards()
			guests[n.VMID] = g
		}
		if err != nil {
			return nil, fmt.Errorf("%s.nics: cannot read the bridges and cards on %s; check that host, proxmox.endpoint and proxmoxToken: %w", n.Key, n.RunsOn(), err)
		}
	}
	return bridges, nil
}

func askProxmox(ctx context.Context, s *settings.Settings, newIDs, diskEdits []preflight.Node) (map[int]preflight.Guest, error) {
	client := proxmoxClient(s)
	failed := func(err error) (map[int]preflight.Guest, error) {
		return nil, fmt.Errorf("proxmox.endpoint: cannot read the VMs at %s; check it, proxmox.insecure and proxmoxToken: %w", s.Proxmox.Endpoint, err)
	}
	listed, err := client.Guests(ctx)
	if err != nil && len(newIDs)+len(diskEdits) == 0 {
		return nil, nil // an update that needs no answer goes on while Proxmox is down
	} else if err != nil {
		return failed(err)
	}
	if len(newIDs) > 0 {
		if err := client.RequireVersion(ctx); err != nil {
			return nil, err
		}
	}
	guests, byID := map[int]preflight.Guest{}, map[int]pve.Guest{}
	for _, g := range listed {
		guests[g.ID], byID[g.ID] = preflight.Guest{Name: g.Name, Host: g.Host}, g
	}
	for _, n := range newIDs {
		// The list leaves out what the token may not see, and the plugin would take such a VM for its own.
		if free, err := client.IDFree(ctx, n.VMID); err != nil {
			return failed(err)
		} else if !free {
			guests[n.VMID] = preflight.Guest{Name: byID[n.VMID].Name, Host: byID[n.VMID].Host}
		}
	}
	for _, n := range diskEdits {
		g, found := guests[n.VMID]
		if !found {
			continue
		}
		config, err := client.Config(ctx, byID[n.VMID])
		if err != nil {
			return failed(err)
		}
		var serials []string
		for _, disk := range n.Disks {
			serials = append(serials, disk.Name)
		}
		g.ForeignDisks = config.ForeignDisks(serials)
		guests[n.VMID] = g
	}
	return guests, nil
}
