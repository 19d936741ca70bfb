//go:build linux

package drills

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"coldstart/internal/observe"
	"coldstart/internal/settings"
	"coldstart/lab/harness"
	"coldstart/lab/internal/machine"
)

func init() {
	register(Drill{Name: "os-upgrade", Setup: &Setup{Stack: dayTwo.Stack, Converged: true, Set: dayTwo.Set}, Run: intact(osUpgrade),
		Claim: "every node reboots, never two servers together, and one that does not come back stops the roll; the owner's keys, k3s options and registry login reach each node"})
}

// publishKernel gives a node's apt a security update. The first refresh of the lists may meet a lock.
const publishKernel = `echo linux-image-6.12.99-amd64 6.12.99-1 Debian-Security:13/stable-security >/var/lib/archive; apt-get update || apt-get update`

// askNodes returns what a shell command prints on each of the nodes that are running.
func askNodes(l *harness.Lab, script string) map[string]string {
	said := map[string]string{}
	for _, name := range nodeNames(l) {
		if out, err := l.Exec(name, "bash", "-c", script); err == nil {
			said[name] = out
		}
	}
	return said
}

// onAllNodes requires a shell command to succeed on every node.
func onAllNodes(l *harness.Lab, script string) func() error {
	return func() (err error) {
		for _, name := range nodeNames(l) {
			if _, failed := l.Exec(name, "bash", "-c", script); failed != nil {
				err = errors.Join(err, fmt.Errorf("on %s, this does not hold: %s: %w", name, script, failed))
			}
		}
		return err
	}
}

// renewedOn returns a check that, of the running nodes, exactly the named ones now print something else for script.
func renewedOn(l *harness.Lab, script string) func(names ...string) func() error {
	before := askNodes(l, script)
	return func(names ...string) func() error {
		return func() (err error) {
			for name, now := range askNodes(l, script) {
				if renewed := now != before[name]; renewed != slices.Contains(names, name) {
					err = errors.Join(err, fmt.Errorf("on %s, `%s` printed %s and now prints %s; it should differ on %q alone", name, script, before[name], now, names))
				}
			}
			return err
		}
	}
}

func osUpgrade(ctx context.Context, l *harness.Lab) error {
	first, victim := serversByName(l)[0], serversByName(l)[1]
	guest, errGuest := l.Node(victim.Name)
	stack, errStack := observe.Open(ctx, l.Dir, l.Stack)
	leaver, leaverPublic, errLeaver := machine.NewKey()
	owner, ownerPublic, errOwner := machine.NewKey()
	if err := errors.Join(errGuest, errStack, errLeaver, errOwner); err != nil {
		return err
	}
	fstab, err := os.ReadFile(guest.Path("etc/fstab"))
	if err != nil {
		return err
	}
	logsIn := func(key string, nodes ...settings.Node) func() error {
		return func() (err error) {
			visitor := *stack.Settings
			visitor.SSHPrivateKey = settings.NewSecret(key)
			for _, n := range nodes {
				_, failed := (observe.Reader{Settings: &visitor, State: stack.State, Network: stack.Network, Timeout: stack.Timeout}).Run(ctx, n, "true", nil)
				err = errors.Join(err, failed)
			}
			return err
		}
	}
	revoked := func(key string) func() error {
		return func() (err error) {
			for _, n := range l.Settings.Nodes() {
				err = errors.Join(err, refusedWith(logsIn(key, n), "unable to authenticate")())
			}
			return err
		}
	}
	doctorFinds := func(want map[string]string) func() error {
		return func() error {
			return doctorCall{ignore: []string{"recovery-kit", "shared-fate", "unfinished-update"}}.comesToFind(ctx, l, want)
		}
	}
	password, rebooted := "marker-"+rand.Text(), renewedOn(l, "cat "+machine.HardwareFile)

	roll := func() error {
		return steps(
			// A disk that is gone leaves a real machine in emergency mode at its next boot.
			func() error {
				return os.WriteFile(guest.Path("etc/fstab"), fmt.Appendln(slices.Clone(fstab), "/dev/sdz /mnt ext4 defaults 0 2"), 0o644)
			},
			func() error {
				return l.EditStack("os.generation=2", "timeouts.join=60s", fmt.Sprintf("ssh.authorizedKeys=[%s, %s]", leaverPublic, ownerPublic))
			},
			func() error {
				return harness.Refused(l.Up(ctx))(victim.Name+"/back-from-reboot: cannot log in", "Open the console", "deadline exceeded")
			},
			rebooted(first.Name),
			logsIn(leaver, first, l.Settings.Workers[0]),

			func() error {
				return cmp.Or(os.WriteFile(guest.Path("etc/fstab"), fstab, 0o644), l.Kill(victim.Name), l.PowerOn(victim.Name))
			},
			func() error {
				return l.SetSecrets(ctx, map[string]string{"registryCredentials": "registry.test me " + password})
			},
			func() error {
				l.Mark("the registry's password", password)
				return apply(ctx, l, "timeouts.join=", "ssh.authorizedKeys=["+ownerPublic+"]",
					"k3s={nodeConfig: {kubelet-arg: [max-pods=200]}, serverConfig: {kube-apiserver-arg: [audit-log-maxage=7]}}")
			},
		)
	}
	return steps(
		onAllNodes(l, `grep -q 'Unattended-Upgrade "0"' /etc/apt/apt.conf.d/99coldstart`),
		onAllNodes(l, publishKernel),
		doctorFinds(map[string]string{"security-updates os.generation": "linux-image-6.12.99-amd64"}),
		func() error { return available(ctx, l, roll) },
		onAllNodes(l, "test -e /boot/vmlinuz-6.12.99-amd64"),
		rebooted(nodeNames(l)...),
		logsIn(owner, l.Settings.Nodes()...),
		revoked(leaver),
		onAllNodes(l, `cd /etc/rancher/k3s && [[ $(stat -c %a registries.yaml) == 600 ]] && grep -q 'password: marker-' registries.yaml`),
		func() error { return optionsApply(ctx, l) },
		doctorFinds(nil),

		// Neither the last key's revocation nor a lower generation restarts anything.
		func() error {
			restarted := renewedOn(l, "systemctl show --property InvocationID k3s k3s-agent")
			return steps(func() error { return apply(ctx, l, "ssh.authorizedKeys=", "os=") }, restarted())
		},
		revoked(owner),
		logsIn(stack.Settings.SSHPrivateKey.Reveal(), l.Settings.Nodes()...),
	)
}

// optionsApply requires the owner's flags on the real API servers, and on the kubelets beside our own.
func optionsApply(ctx context.Context, l *harness.Lab) error {
	nodes, err := l.Kubectl(ctx, "get", "nodes", "-o", `jsonpath={range .items[*]}{.status.capacity.pods} {.status.capacity.memory} {.status.allocatable.memory}{"\n"}{end}`)
	for line := range strings.Lines(strings.TrimSpace(nodes)) {
		if f := strings.Fields(line); len(f) != 3 || f[0] != "200" || f[1] == f[2] {
			err = errors.Join(err, fmt.Errorf("a node should have room for 200 pods and some memory reserved, and has: %s", line))
		}
	}
	if flagged := askNodes(l, "grep -qs 'audit-log-maxage=[7]' /proc/[0-9]*/cmdline"); len(flagged) != len(l.Settings.Servers) {
		err = errors.Join(err, fmt.Errorf("the API server has the owner's flag on %v, not on every server", flagged))
	}
	return err
}
