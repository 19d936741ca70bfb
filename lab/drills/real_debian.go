//go:build linux

package drills

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"golang.org/x/crypto/ssh"

	"coldstart/components/mocks"
	"coldstart/components/node"
	"coldstart/components/shell"
	"coldstart/components/step"
	"coldstart/lab/harness"
	"coldstart/lab/internal/debian"
	"coldstart/lab/internal/machine"
)

func init() {
	register(Drill{
		Name:  "real-debian",
		Claim: "on an emulated Debian 13, a node's steps pass twice, refuse disks that are too small, grow them, and outlast a reboot",
		Setup: &Setup{Set: lean, Prepare: prepareDebian, Deadline: 90 * time.Minute},
		Run:   realDebian,
	})
}

const debianImage = "debian"

var baselinePackages = regexp.MustCompile(`(?m)^packages=\(([^)]+)\)`)

func prepareDebian(ctx context.Context, host *harness.Host, o *harness.Options) (*harness.Host, error) {
	script, err := os.ReadFile(filepath.Join(o.Project, "components", "node", "baseline.sh"))
	list := baselinePackages.FindSubmatch(script)
	if list == nil {
		return nil, errors.Join(errors.New("components/node/baseline.sh has no packages=(...) list"), err)
	}
	image, err := debian.BuildImage(ctx, host.Box(), strings.Fields(string(list[1])))
	o.Inputs = map[string]string{debianImage: image}
	return host, err
}

// debianNode is an emulated machine, and the sizes that its stack asks for.
type debianNode struct {
	*debian.Machine
	project          string
	rootGiB, dataGiB int
}

func realDebian(ctx context.Context, l *harness.Lab) error {
	server, network := l.Settings.Servers[0], l.Settings.Network
	n := &debianNode{project: l.Project, rootGiB: 10, dataGiB: 4}
	var err error
	n.Machine, err = debian.New(ctx, debian.Config{
		Image: l.Inputs[debianImage], Logs: l.Logs(), Name: server.Name, User: l.Settings.SSH.User,
		Address: netip.PrefixFrom(server.Address, network.CIDR.Bits()), Gateway: network.Gateway, SearchDomain: "first.test",
		Disks: []machine.Disk{{Slot: 0, GiB: n.rootGiB}, {Slot: 1, Serial: "data", GiB: n.dataGiB}},
	})
	if err != nil {
		return err
	}
	for _, stage := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"the machine boots", n.Start},
		{"the steps prepare it", n.firstRun},
		{"a second run changes nothing", n.runAgain},
		{"disks below the wanted size are refused, then grown", n.grow},
		{"a reboot that repeats the first boot keeps all of it", n.reboot},
		{"a run after the reboot changes nothing", n.runAgain},
	} {
		start := time.Now()
		if err := stage.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", stage.name, err)
		}
		l.Progress.Notef("%5.0f s  %s", time.Since(start).Seconds(), stage.name)
	}
	return nil
}

// runStep sends the command and the input that the node component registers for one of its steps.
func (n *debianNode) runStep(ctx context.Context, name string) (stdout, stderr string, err error) {
	registered, err := mocks.Run(mocks.Options{}, func(ctx *pulumi.Context) error {
		_, err := node.NewNode(ctx, n.Name, node.Args{
			Name: n.Name, Address: n.Address.Addr(), Generation: 1, DNS: []netip.Addr{n.Gateway},
			SSH:     step.Host{Address: n.Address.Addr().String(), Port: 22, User: n.User},
			RootGiB: n.rootGiB, Disks: []node.Disk{{Name: "data", GiB: n.dataGiB}}, BootTimeout: 30 * time.Minute,
		})
		return err
	})
	if err != nil {
		return "", "", err
	}
	sent := registered.Get(n.Name + "/" + name)
	return n.Run(ctx, fmt.Sprint(sent.Input("create")), fmt.Sprint(sent.Input("stdin")))
}

// firstBoot pins the host key that the step prints, as the program does.
func (n *debianNode) firstBoot(ctx context.Context) error {
	key, complaint, err := n.runStep(ctx, "first-boot")
	if err != nil {
		return err
	}
	if strings.Contains(complaint, "cloud-init reports errors") {
		status, _ := n.shell(ctx, "cloud-init status --long; tail -n 30 /var/log/cloud-init-output.log")
		return fmt.Errorf("%s%s", complaint, status)
	}
	n.HostKey, _, _, _, err = ssh.ParseAuthorizedKey([]byte(key))
	return err
}

func (n *debianNode) baseline(ctx context.Context) error {
	_, _, err := n.runStep(ctx, "baseline")
	return err
}

func (n *debianNode) shell(ctx context.Context, script string) (string, error) {
	stdout, _, err := n.Run(ctx, "sudo -n bash -s", script)
	return stdout, err
}

// require runs shell commands, and names the first that fails.
func (n *debianNode) require(ctx context.Context, commands ...string) error {
	var script strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&script, "{ %s; } </dev/null || { echo %s >&2; exit 1; }\n", command, shell.Quote("this does not hold: "+command))
	}
	_, err := n.shell(ctx, script.String())
	return err
}

// isPrepared checks the running machine for all that the baseline promises.
func (n *debianNode) isPrepared(ctx context.Context) error {
	// A file system's own tables take less than a tenth of its disk.
	fills := func(path string, gib int) string {
		return fmt.Sprintf(`(( $(findmnt -bn -o SIZE %s) > %d ))`, path, int64(gib)<<30*9/10)
	}
	return n.require(ctx,
		"hash cryptsetup dmsetup iptables iscsiadm jq mount.nfs",
		"systemctl is-active iscsid",
		"ls -d /sys/module/{br_netfilter,dm_crypt,iscsi_tcp,overlay,tun,vhost_net}",
		"grep -x 1 /proc/sys/net/ipv4/ip_forward",
		"grep -x 8192 /proc/sys/fs/inotify/max_user_instances",
		fmt.Sprintf("[[ $(<%s) == 'nameserver %s' ]]", node.ResolvConf, n.Gateway),
		"getent hosts packages.test",
		"[[ $(findmnt -n -o SOURCE /) == /dev/sd?1 ]]",
		fills("/", n.rootGiB), fills("/var/mnt/data", n.dataGiB),
		"grep -x kept /var/mnt/data/witness",
	)
}

func (n *debianNode) firstRun(ctx context.Context) error {
	return steps(
		func() error { return n.firstBoot(ctx) },
		func() error { return n.require(ctx, "! hash iscsiadm", "[[ $(uname -n) == "+n.Name+" ]]") },
		func() error { return n.baseline(ctx) },
		func() error { return n.require(ctx, "echo kept >/var/mnt/data/witness") },
		func() error { return n.isPrepared(ctx) },
	)
}

func (n *debianNode) runAgain(ctx context.Context) error {
	const traces = `set -e; find /etc /var/lib/dpkg /var/lib/apt -type f -printf '%p %T@\n' | sha256sum
systemctl show --property InvocationID iscsid systemd-resolved; findmnt -n -o UUID /var/mnt/data`
	before, err := n.shell(ctx, traces)
	if err != nil {
		return err
	}
	if err := steps(func() error { return n.firstBoot(ctx) }, func() error { return n.baseline(ctx) }); err != nil {
		return err
	}
	after, err := n.shell(ctx, traces)
	if err == nil && after != before {
		err = fmt.Errorf("a file was written, a service restarted or the disk formatted. Before:\n%s\nAfter:\n%s", before, after)
	}
	return err
}

// grow asks for each size before the disk has it, as after an update that Proxmox refused.
func (n *debianNode) grow(ctx context.Context) error {
	refused := func(phrase string) error {
		_, message, err := n.runStep(ctx, "baseline")
		return harness.Refused(message, err)(phrase, "pulumi refresh")
	}
	n.rootGiB, n.dataGiB = 14, 8
	return steps(
		func() error { return refused("the root disk of " + n.Name + " has 10 GiB") },
		func() error { return n.Grow(0, n.rootGiB) },
		func() error { return refused("disk data (scsi1) of " + n.Name + " has 4 GiB") },
		func() error { return n.Grow(1, n.dataGiB) },
		func() error { return n.baseline(ctx) },
		func() error { return n.isPrepared(ctx) },
	)
}

// standInK3s is a service for a restore to stop.
const standInK3s = `mkdir -p /var/lib/coldstart
printf '[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/k3s.service
systemctl enable --now k3s`

// restoreStep runs one of the scripts with which a restore reboots a node.
func (n *debianNode) restoreStep(ctx context.Context, name string) error {
	script, errRead := os.ReadFile(filepath.Join(n.project, "components", "k3s", name))
	program, err := shell.Program(shell.Reboot+string(script), map[string]string{"RESTORE": "drill"})
	if err = errors.Join(errRead, err); err == nil {
		_, err = n.shell(ctx, program)
	}
	return err
}

// reboot has a restore's script reboot the machine, which starts as if on a Proxmox host with another
// search domain. That gives it a new instance id, and the pinned host key must still be its own.
func (n *debianNode) reboot(ctx context.Context) error {
	n.SearchDomain = "second.test"
	return steps(
		func() error {
			_, err := n.shell(ctx, standInK3s)
			return err
		},
		func() error { return n.restoreStep(ctx, "restore_stop.sh") },
		func() error { return n.AwaitOff(ctx) },
		func() error { return n.Start(ctx) },
		func() error { return n.restoreStep(ctx, "rebooted.sh") },
		func() error { return n.firstBoot(ctx) },
		func() error {
			return n.require(ctx, "(( $(ls /var/lib/cloud/instances | wc -l) == 2 ))", "! systemctl is-active k3s")
		},
		func() error { return n.isPrepared(ctx) },
	)
}
