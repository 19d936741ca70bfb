// Package node turns a freshly booted machine into one that can run k3s,
// Cilium, Longhorn and KubeVirt.
package node

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/record"
	"coldstart/components/shell"
	"coldstart/components/step"
)

var (
	//go:embed firstboot.sh
	firstBootScript string
	//go:embed disks.sh
	diskFunctions string
	//go:embed baseline.sh
	baselineScript string
)

// ResolvConf is the resolver file that the baseline writes for pods. It has no
// search domain, which a wildcard record would turn against every lookup.
const ResolvConf = "/etc/rancher/k3s/resolv.conf"

// Disk is a data disk. The Nth is the VM's scsiN, with its name as serial number.
type Disk struct {
	Name string
	// GiB is its least size. The node is not ready while the real disk is smaller.
	GiB int
	// Tags say which Longhorn storage classes may use it.
	Tags []string
}

// Path is where the disk is mounted.
func (d Disk) Path() string { return "/var/mnt/" + d.Name }

// Args describe a Node.
type Args struct {
	// Name is the host name that cloud-init was given.
	Name    string
	Address netip.Addr
	// Generation changes when the machine is replaced, and with it the host key.
	Generation int
	// Incarnation tells the machine from an earlier one of the same name and generation. It may be empty.
	Incarnation string
	// SSH reaches the machine. Without a HostKey, the first one seen is trusted from then on.
	SSH step.Host
	DNS []netip.Addr
	// RootGiB is the least size of the system disk, whose file system is grown to fill it. Zero leaves that disk alone.
	RootGiB int
	Disks   []Disk
	// BlankDisks is what CountBlankDisks returned. When it rises, blank disks are formatted and given to Longhorn.
	BlankDisks int
	// Existing marks a machine that somebody else made. It must have no k3s yet. Nothing on it is
	// formatted: each of Disks is a folder, and its own resolver stays as it is.
	Existing *record.Identity
	// GuestAgent installs the QEMU guest agent.
	GuestAgent bool
	// GPUDrivers installs the drivers and firmware of Intel's and AMD's GPUs. They are loaded by the node's next k3s rollout.
	GPUDrivers bool
	// HoldUpgrades stops the image's daily upgrade of its packages, which drains nothing.
	HoldUpgrades bool
	// BootTimeout bounds the first boot, and installing packages. It defaults to 15 minutes.
	BootTimeout time.Duration
	// Past is what state.Read returned. Without it, a step that runs again is shown as a replacement.
	Past record.Snapshot
}

// Node is a prepared machine.
type Node struct {
	pulumi.ResourceState
	component.Parts

	Name        string
	Address     netip.Addr
	Generation  int
	DNS         []netip.Addr
	Disks       []Disk
	GPUDrivers  bool
	Incarnation string
	BlankDisks  int
	Existing    bool
	// Inventory is what shell.Inventory printed when the machine was last prepared. It is empty if an earlier release did that.
	Inventory pulumi.StringOutput
	// SSH reaches the machine and verifies its host key.
	SSH step.Host

	past record.Snapshot
}

// NewNode waits for the machine's first boot, records its host key and prepares it.
func NewNode(ctx *pulumi.Context, name string, args Args, opts ...pulumi.ResourceOption) (*Node, error) {
	if args.Name == "" || !args.Address.IsValid() || args.SSH.Address == "" || len(args.DNS) == 0 {
		return nil, errors.New(name + ": a node needs a name, an address, a resolver and a way in over SSH")
	}
	n := &Node{
		Name: args.Name, Address: args.Address, Generation: args.Generation, Incarnation: args.Incarnation, Existing: args.Existing != nil,
		DNS: args.DNS, Disks: args.Disks, BlankDisks: args.BlankDisks, GPUDrivers: args.GPUDrivers, SSH: args.SSH, past: args.Past,
	}
	children, err := component.Register(ctx, "Node", name, n, opts)
	if err != nil {
		return nil, err
	}

	meet := args.firstBoot
	if args.Existing != nil {
		meet = args.contact
		if err := noteWhatStays(ctx, name, n); err != nil {
			return nil, err
		}
	}
	hostKey, met, err := meet(ctx, name, children)
	if err != nil {
		return nil, err
	}
	n.SSH.HostKey = hostKey

	var dns, disks []string
	sizes := fmt.Sprint(args.RootGiB)
	for _, addr := range args.DNS {
		dns = append(dns, addr.String())
	}
	for i, d := range args.Disks {
		disks = append(disks, fmt.Sprintf("scsi%d %s %s %d", i+1, d.Name, d.Path(), d.GiB))
		sizes += fmt.Sprintf(" %s:%d", d.Name, d.GiB)
	}
	triggers := step.Values{"generation": step.Number(args.Generation), "disks": pulumi.String(sizes), "dns": pulumi.String(fmt.Sprint(dns))}
	for name, on := range map[string]bool{"agent": args.GuestAgent, "drivers": args.GPUDrivers, "holdUpgrades": args.HoldUpgrades, "existing": n.Existing} {
		if on {
			triggers[name] = step.Flag(true)
		}
	}
	if args.BlankDisks > 0 {
		triggers["blankDisks"] = step.Number(args.BlankDisks)
	}
	baseline, err := step.Run(ctx, name+"/baseline", n.SSH, step.Step{
		Script: diskFunctions + shell.Inventory + baselineScript,
		Vars: step.Values{
			"NAME": pulumi.String(args.Name), "DNS": step.Lines(dns), "RESOLV_CONF": pulumi.String(ResolvConf),
			"ROOT_GIB": step.Number(args.RootGiB), "DISKS": step.Lines(disks), "TIMEOUT": step.Seconds(args.bootTimeout()),
			"GUEST_AGENT": step.Flag(args.GuestAgent), "EXISTING": step.Flag(n.Existing), "UNINSTALL": pulumi.String(uninstallScript),
			"HOLD_UPGRADES": step.Flag(args.HoldUpgrades), "GPU_DRIVERS": step.Flag(args.GPUDrivers),
		},
		Triggers: triggers,
		// A node with an earlier revision may lack the kubelet's kernel settings, or have file systems that are smaller than its disks.
		Revision: 2,
	}, children.After(met)...)
	if err != nil {
		return nil, err
	}
	n.Inventory = baseline.Stdout
	return n, ctx.RegisterResourceOutputs(n, pulumi.Map{"hostKey": hostKey})
}

func (a Args) bootTimeout() time.Duration { return cmp.Or(a.BootTimeout, 15*time.Minute) }

func (a Args) firstBoot(ctx *pulumi.Context, name string, children component.Children) (hostKey pulumi.StringOutput, booted pulumi.Resource, err error) {
	booting := a.SSH
	booting.Patience = a.bootTimeout()
	ran, err := step.Run(ctx, name+"/first-boot", booting, step.Step{
		Script:   firstBootScript,
		Vars:     step.Values{"NAME": pulumi.String(a.Name), "ADDRESS": pulumi.String(a.Address.String()), "TIMEOUT": step.Seconds(a.bootTimeout())},
		Triggers: step.Values{"generation": step.Number(a.Generation)},
		Query:    true, Past: a.Past,
		Unreachable: "If its console in Proxmox shows that it has booted, check the node's vlan, bridge and address, network.gateway, and the way there " +
			"from this machine (ssh.host, ssh.port, ssh.bastion). Correct that, and pulumi up " +
			"makes the VM again. If it is only slow, raise timeouts.boot",
	}, children.With()...)
	if err != nil {
		return hostKey, nil, err
	}
	return ran.Stdout, ran, nil
}
