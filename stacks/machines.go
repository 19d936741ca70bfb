package stacks

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"golang.org/x/crypto/ssh"

	"coldstart/components/k3s"
	"coldstart/components/node"
	"coldstart/components/step"
	"coldstart/components/vm"
	"coldstart/internal/preflight"
	"coldstart/stacks/settings"
)

// imageID differs for another image, so that the old file stays until no new VM needs it.
func (d *deployment) imageID() string {
	sum := sha256.Sum256([]byte(d.s.Image.URL + " " + d.s.Image.Checksum + " " + d.s.Image.Datastore))
	return fmt.Sprintf("%x", sum[:4])
}

func (d *deployment) imageName(host string) string {
	return d.name + "/image-" + host + "-" + d.imageID()
}

func (d *deployment) downloadImages() error {
	for _, n := range d.plan.Nodes {
		if d.images[n.Host] != nil {
			continue
		}
		image, err := vm.NewImage(d.ctx, d.imageName(n.Host), vm.ImageArgs{
			Proxmox: d.proxmox, Host: n.Host, Datastore: d.s.Image.Datastore,
			// Stacks and hosts may share one storage.
			FileName: fmt.Sprintf("%s-%s-%s-%s.qcow2", settings.Project, d.s.Stack, n.Host, d.imageID()),
			URL:      d.s.Mirrors.Image.URL(d.s.Image.URL), Checksum: cmp.Or(d.s.Image.Checksum, d.imageChecksum),
			Timeout: d.s.Timeouts.Boot,
		}, after(d.preflight))
		if err != nil {
			return err
		}
		d.images[n.Host] = image
	}
	return nil
}

// buildMachines builds or keeps every VM but those being replaced.
func (d *deployment) buildMachines() error {
	return d.machines(func(n preflight.Node) bool { return !d.leavesFirst(n) })
}

// rebuildReplacedMachines deletes a VM only once its node has left the cluster.
func (d *deployment) rebuildReplacedMachines() error { return d.machines(d.leavesFirst, d.departed) }

func (d *deployment) leavesFirst(n preflight.Node) bool {
	return d.plan.Replaces(n.Name) && d.memory.Cluster.Founding != nil && !d.restoring()
}

func (d *deployment) machines(want func(preflight.Node) bool, first ...pulumi.Resource) error {
	keys, err := d.publicKeys()
	if err != nil {
		return err
	}
	hasBulk := slices.ContainsFunc(d.plan.Nodes, func(n preflight.Node) bool {
		return slices.ContainsFunc(n.Disks, func(disk settings.Disk) bool { return disk.Class == settings.DiskBulk })
	})
	for _, n := range d.plan.Nodes {
		if !want(n) {
			continue
		}
		name := d.name + "/" + n.Name
		machine, err := d.createVM(name, n, keys, first)
		if err != nil {
			return err
		}
		prepared, err := node.NewNode(d.ctx, name, node.Args{
			Name: n.Name, Address: n.Address, Generation: n.Generation, SSH: d.ssh(n.Node), DNS: d.s.Network.DNS,
			RootGiB: int(n.RootDisk), Disks: dataDisks(n.Disks, hasBulk), BootTimeout: d.s.Timeouts.Boot,
		}, after(machine))
		if err != nil {
			return err
		}
		d.members[n.Name] = k3s.Member{Node: prepared, Machine: machine, Labels: n.Labels, Taints: n.Taints}
	}
	return nil
}

func (d *deployment) createVM(name string, n preflight.Node, keys []string, first []pulumi.Resource) (*vm.VirtualMachine, error) {
	// Too many imports onto one datastore time out on Proxmox's lock.
	lane := n.Host + "/" + n.Datastore
	creating := !d.memory.Machines[n.Name].Exists || d.plan.Replaces(n.Name)
	if ahead := len(d.lanes[lane]) - d.s.Rollout.ParallelVMs; creating && ahead >= 0 {
		first = append(slices.Clone(first), d.lanes[lane][ahead])
	}
	machine, err := vm.NewVirtualMachine(d.ctx, name, vm.Args{
		Identity: n.Identity, Proxmox: d.proxmox, Image: d.images[n.Host],
		Cores: n.Cores, MemoryMiB: int(n.Memory), CPUType: n.CPUType, DNS: d.s.Network.DNS, PublicKeys: keys,
		Tags: []string{settings.Project, d.s.Stack, n.Identity.Role}, Protect: n.Protect, RestartTimeout: d.s.Timeouts.Join,
	}, after(first...))
	if creating {
		d.lanes[lane] = append(d.lanes[lane], machine)
	}
	return machine, err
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

func (d *deployment) publicKeys() ([]string, error) {
	if d.s.SSHPrivateKey.Reveal() == "" {
		return []string{}, nil
	}
	signer, err := ssh.ParsePrivateKey([]byte(d.s.SSHPrivateKey.Reveal()))
	if err != nil {
		return nil, errors.New("sshPrivateKey: cannot be read")
	}
	return []string{strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))}, nil
}

func (d *deployment) ssh(n settings.Node) step.Host {
	host := step.Host{User: d.s.SSH.User, PrivateKey: d.secret(d.s.SSHPrivateKey), Patience: 30 * time.Second}
	host.Address, host.Port = n.SSH.Address(n.Address, settings.SSHPort)
	if b := d.s.SSH.Bastion; b.Host != "" {
		host.Via = &step.Host{Address: b.Host, Port: b.Port, User: b.User, PrivateKey: host.PrivateKey, HostKey: pulumi.String(b.HostKey)}
		if d.s.BastionPrivateKey.IsSet() {
			host.Via.PrivateKey = d.secret(d.s.BastionPrivateKey)
		}
	}
	return host
}
