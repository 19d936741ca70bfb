package stacks

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"golang.org/x/crypto/ssh"

	"coldstart/components/k3s"
	"coldstart/components/node"
	"coldstart/components/proxmox"
	"coldstart/components/state"
	"coldstart/components/step"
	"coldstart/components/vm"
	preflight "coldstart/internal/plan"
	"coldstart/internal/settings"
)

// imageID differs for another image, so that the old file stays until no new VM needs it.
func (u update) imageID() string {
	sum := sha256.Sum256([]byte(u.s.Image.URL + " " + u.s.Image.Checksum + " " + u.s.Image.Datastore))
	return fmt.Sprintf("%x", sum[:4])
}

func (u update) imageName(host string) string {
	return u.name + "/image-" + host + "-" + u.imageID()
}

// hypervisor is Proxmox, with the cloud image on each host that the stack names. A stack with no VM has neither.
type hypervisor struct {
	provider *proxmox.Provider
	images   map[string]*vm.Image
	// passed marks that the preflight has passed, which every machine follows.
	passed pulumi.Resource
}

func (u update) newProxmox(ctx *pulumi.Context) (h hypervisor, err error) {
	vms, token := u.s.VMs(), u.s.ProxmoxToken
	if !token.IsSet() { // the plugin wants one of the right form, even for a preview
		token = settings.NewSecret("unset@pve!unset=00000000-0000-0000-0000-000000000000")
	}
	if len(vms) > 0 {
		h.provider, err = proxmox.NewProvider(ctx, u.name+"/proxmox", proxmox.ProviderArgs{
			Endpoint: u.s.Proxmox.Endpoint, APIToken: secret(token), Insecure: u.s.Proxmox.Insecure,
		})
	}
	mark := &pulumi.ResourceState{}
	if err = cmp.Or(err, ctx.RegisterComponentResource("coldstart:index:Preflight", u.name, mark)); err != nil {
		return h, err
	}
	h.passed, err = state.Remember(ctx, u.name+"/preflight", "passed", pulumi.Parent(mark))
	h.images = map[string]*vm.Image{}
	for _, n := range vms {
		if err == nil && h.images[n.Host] == nil {
			h.images[n.Host], err = vm.NewImage(ctx, u.imageName(n.Host), vm.ImageArgs{
				Proxmox: h.provider, Host: n.Host, Datastore: u.s.Image.Datastore,
				// Stacks and hosts may share one storage.
				FileName: fmt.Sprintf("%s-%s-%s-%s.qcow2", settings.Project, u.s.Stack, n.Host, u.imageID()),
				URL:      u.s.Mirrors.Image.URL(u.s.Image.URL), Checksum: cmp.Or(u.s.Image.Checksum, u.imageChecksum),
				Timeout: u.s.Timeouts.Boot,
			}, dependsOn(h.passed))
		}
	}
	return h, cmp.Or(err, ctx.RegisterResourceOutputs(mark, pulumi.Map{}))
}

// machines are the nodes that have been registered, by name.
type machines map[string]k3s.Member

func (all machines) members(of []settings.Node) (members []k3s.Member) {
	for _, n := range of {
		if m, registered := all[n.Name]; registered {
			members = append(members, m)
		}
	}
	return members
}

func (all machines) nodes(of []settings.Node) (nodes []*node.Node) {
	for _, m := range all.members(of) {
		nodes = append(nodes, m.Node)
	}
	return nodes
}

// leavesFirst is true of a node that must leave the cluster before it gets its blank VM.
func (u update) leavesFirst(n preflight.Node) bool { return u.hasMembers() && u.plan.Replaces(n.Name) }

func (u update) kept() []preflight.Node {
	return slices.DeleteFunc(slices.Clone(u.plan.Nodes), u.leavesFirst)
}

func (u update) rebuilt() []preflight.Node {
	return slices.DeleteFunc(slices.Clone(u.plan.Nodes), func(n preflight.Node) bool { return !u.leavesFirst(n) })
}

// newMachines registers each node's VM, unless it is an existing machine, and its baseline, and returns them together with earlier.
func (u update) newMachines(ctx *pulumi.Context, h hypervisor, nodes []preflight.Node, earlier machines, opts ...pulumi.ResourceOption) (machines, error) {
	keys, err := u.publicKeys()
	if err != nil {
		return nil, err
	}
	hasBulk := slices.ContainsFunc(u.plan.Nodes, func(n preflight.Node) bool {
		return slices.ContainsFunc(n.Disks, func(disk settings.Disk) bool { return disk.Class == settings.DiskBulk })
	})
	all, queues := machines{}, map[string][]pulumi.Resource{}
	maps.Copy(all, earlier)
	for _, n := range nodes {
		name, options := u.name+"/"+n.Name, slices.Clone(opts)
		if n.Existing {
			prepared, err := node.NewNode(ctx, name, u.node(n, hasBulk), append(options, dependsOn(h.passed))...)
			if err != nil {
				return nil, err
			}
			all[n.Name] = member(n, prepared, nil)
			continue
		}
		args := vm.Args{
			Identity: n.Identity, Proxmox: h.provider, Image: h.images[n.Host],
			Cores: n.Cores, MemoryMiB: int(n.Memory), CPUType: n.CPUType, DNS: u.s.Network.DNS, PublicKeys: keys,
			Tags: []string{settings.Project, u.s.Stack, n.Identity.Role}, Protect: n.Protect, RestartTimeout: u.s.Timeouts.Join,
		}
		// Too many imports onto one datastore time out on Proxmox's lock, and hosts may share a datastore.
		if ahead := len(queues[n.Datastore]) - u.s.Rollout.ParallelVMs; n.Current == nil && ahead >= 0 {
			options = append(options, dependsOn(queues[n.Datastore][ahead]))
		} else if n.Current != nil {
			args.CurrentHost, args.Current = n.Current.Host, n.Current.Hardware
			args.Earlier = n.Earlier()
		}
		machine, err := vm.NewVirtualMachine(ctx, name, args, options...)
		if err != nil {
			return nil, err
		}
		if n.Current == nil {
			queues[n.Datastore] = append(queues[n.Datastore], machine)
		}
		prepared, err := node.NewNode(ctx, name, u.node(n, hasBulk), dependsOn(machine))
		if err != nil {
			return nil, err
		}
		all[n.Name] = member(n, prepared, machine)
	}
	return all, nil
}

func (u update) node(n preflight.Node, stackHasBulk bool) node.Args {
	args := node.Args{
		Name: n.Name, Address: n.Address, Generation: n.Generation, Incarnation: n.Identity.Incarnation, SSH: u.ssh(n.Node), DNS: u.s.Network.DNS,
		RootGiB: int(n.RootDisk), Disks: dataDisks(n.Disks, stackHasBulk), GuestAgent: n.GuestAgent, BootTimeout: u.s.Timeouts.Boot, Past: u.past,
	}
	if n.Existing {
		args.Existing = &n.Identity
	} else {
		args.HoldUpgrades, args.GPUDrivers = !u.s.OS.UnattendedUpgrades, n.NeedsGPUDrivers()
	}
	return args
}

func member(n preflight.Node, prepared *node.Node, machine k3s.Machine) k3s.Member {
	return k3s.Member{Node: prepared, Machine: machine, Labels: n.NodeLabels(n.RunsOn()), Taints: n.Taints, ReservedMiB: int(n.ReservedMemory)}
}

// stopRemoved stops k3s on the existing machines that are removed, and that answer.
func (u update) stopRemoved(ctx *pulumi.Context, left pulumi.Resource) (err error) {
	for _, removed := range slices.Compact(slices.Sorted(slices.Values(u.s.Remove))) {
		name := u.name + "/" + removed + "/stop"
		switch past, known := u.memory.Machines[removed]; {
		case !known && u.past.HasStep(name):
			_, err = node.Stop(ctx, name, u.past, nil, u.ssh(settings.Node{}))
		case past.IsExisting() && !slices.Contains(u.plan.Silent, removed):
			_, err = node.Stop(ctx, name, u.past, past.Identity, u.ssh(preflight.Unlisted(past)), left)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func dataDisks(disks []settings.Disk, stackHasBulk bool) []node.Disk {
	var all []node.Disk
	for _, disk := range disks {
		tags := []string{disk.Class}
		if !stackHasBulk { // or the bulk class could place no volume
			tags = append(tags, settings.DiskBulk)
		}
		all = append(all, node.Disk{Name: disk.Name, GiB: int(disk.Size), Tags: tags})
	}
	return all
}

func (u update) publicKeys() ([]string, error) {
	if u.s.SSHPrivateKey.Reveal() == "" {
		return []string{}, nil
	}
	signer, err := ssh.ParsePrivateKey([]byte(u.s.SSHPrivateKey.Reveal()))
	if err != nil {
		return nil, errors.New("sshPrivateKey: cannot be read")
	}
	return []string{strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))}, nil
}

func (u update) ssh(n settings.Node) step.Host {
	host := step.Host{User: u.s.SSH.User, PrivateKey: secret(u.s.SSHPrivateKey), Patience: 30 * time.Second}
	host.Address, host.Port = n.SSH.Address(n.Address, settings.SSHPort)
	if n.HostKey != "" {
		host.HostKey = pulumi.String(n.HostKey)
	}
	if b := u.s.SSH.Bastion; b.Host != "" {
		host.Via = &step.Host{Address: b.Host, Port: b.Port, User: b.User, PrivateKey: host.PrivateKey, HostKey: pulumi.String(b.HostKey)}
		if u.s.BastionPrivateKey.IsSet() {
			host.Via.PrivateKey = secret(u.s.BastionPrivateKey)
		}
	}
	return host
}
