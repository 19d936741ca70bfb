package plan

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/record"
	"coldstart/internal/pve"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

const stackFile = `config:
  coldstart:proxmox: {endpoint: "https://pve.test:8006"}
  coldstart:network: {cidr: 192.0.2.0/24, gateway: 192.0.2.1, vip: 192.0.2.9, loadBalancerPool: 192.0.2.20-192.0.2.30}
  coldstart:servers:
    - {name: s1, address: 192.0.2.11, vmId: 111}
    - {name: s2, address: 192.0.2.12, vmId: 112, generation: 4}
    - {name: s3, address: 192.0.2.13, vmId: 113}
  coldstart:workers: [{name: w1, address: 192.0.2.14, vmId: 114}]
  coldstart:git: {url: "ssh://git@git.test/lab.git"}
  coldstart:platform: {domain: lab.test}
  coldstart:versions: {k3s: v1.35.4+k3s1, longhorn: 1.12.1, cilium: 1.20.5}
`

const day = 24 * time.Hour

var (
	now        = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	errSilence = errors.New("no route to host")
)

// cluster is a planner's input, with ways to damage it.
type cluster struct{ Input }

// healthy is a cluster that is as its stack file says, and has been observed to be.
func healthy(t *testing.T) *cluster {
	s, problems := settings.Parse("test", []byte(stackFile))
	require.NoError(t, problems.Err())
	c := &cluster{Input{Settings: s, Now: now}}
	c.State = State{Name: "c", Machines: map[string]record.Machine{}, Cluster: record.History{
		Founding: &record.Founding{VIP: s.Network.VIP, PodCIDR: s.Network.PodCIDR, ServiceCIDR: s.Network.ServiceCIDR},
		Nodes:    map[string]record.NodeHistory{}, Past: record.Snapshot{"c/flux-vars": {Data: tiers.Vars(s)}},
	}}
	c.Facts = &Facts{Machines: map[string]Report{}, Proxmox: &Proxmox{Free: map[int]bool{}, Replicated: []int{}, Hosts: []Host{{
		Host:     pve.Host{Name: "pve", Status: "online"},
		Storages: []pve.Storage{{Name: "local", Content: "import", Active: true}, {Name: "local-lvm", Content: "images", Active: true}},
		Bridges:  []pve.Bridge{{Name: "vmbr0"}, {Name: "vmbr1"}},
	}}}}
	var members []Member
	ready := map[string]bool{}
	for _, n := range Nodes(s) {
		if ready[n.Name] = true; n.IsServer() {
			members = append(members, Member{Node: n.Name, Address: n.Address})
		}
	}
	for _, n := range Nodes(s) {
		n.Identity.Incarnation = "FIRST"
		hardware := &record.Hardware{Drives: []record.Drive{{Interface: "scsi0", GiB: 40}, {Interface: "scsi1", GiB: 100}}}
		hardware.CPU.Cores, hardware.CPU.Type, hardware.Memory.MiB = n.Cores, n.CPUType, int(n.Memory)
		c.State.Machines[n.Name] = record.Machine{
			Identity: &n.Identity, Exists: true, ID: n.VMID, Incarnation: "FIRST", Host: n.Host, Hardware: hardware, HostKey: "key", Booted: true,
		}
		c.State.Cluster.Nodes[n.Name] = record.NodeHistory{
			Generation: n.Generation, Version: s.Versions.K3s, Attempted: s.Versions.K3s, Shape: n.shape(), ReservedMiB: int(n.ReservedMemory),
		}
		c.Facts.Proxmox.Guests = append(c.Facts.Proxmox.Guests, Guest{
			Guest: pve.Guest{ID: n.VMID, Name: n.Name, Host: n.Host}, Config: pve.Config{"scsi0": "lvm:a", "scsi1": "lvm:b,serial=data"},
		})
		report := Report{Login: LoggedIn, Version: s.Versions.K3s, Certificates: []Certificate{{NotAfter: now.Add(300 * day)}}}
		if n.IsServer() {
			report.Serving, report.Members, report.Ready, report.Health = true, members, ready, map[netip.Addr]Health{}
		}
		c.Facts.Machines[n.Name] = report
	}
	return c
}

func (c *cluster) w1() *settings.Node { return &c.Settings.Workers[0] }
func (c *cluster) vm() *Guest         { return c.Facts.Proxmox.Guest(114) }

func (c *cluster) removeW1() { c.Settings.Workers, c.Settings.Remove = nil, []string{"w1"} }

func (c *cluster) machine(name string, edit func(*record.Machine)) {
	m := c.State.Machines[name]
	edit(&m)
	c.State.Machines[name] = m
}

func (c *cluster) report(edit func(*Report), names ...string) {
	for _, name := range names {
		r := c.Facts.Machines[name]
		edit(&r)
		c.Facts.Machines[name] = r
	}
}

func (c *cluster) switchOff(names ...string) {
	c.report(func(r *Report) { *r = Report{Err: errSilence} }, names...)
}

// deleteVM does so in Proxmox, behind Pulumi's back.
func (c *cluster) deleteVM(name string) {
	c.switchOff(name)
	id := c.State.Machines[name].ID
	c.Facts.Proxmox.Guest(id).ID, c.Facts.Proxmox.Free[id] = 0, true
}

// verdict is an edit or a fault, and a part of its refusal. An empty one says that the update goes ahead.
type verdict struct {
	claim   string
	edit    func(*cluster)
	refusal string
}

func judge(t *testing.T, plan func(Input) Plan, verdicts []verdict) {
	for _, v := range verdicts {
		t.Run(v.claim, func(t *testing.T) {
			c := healthy(t)
			v.edit(c)
			if err := plan(c.Input).Err(); v.refusal == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, v.refusal)
			}
		})
	}
}
