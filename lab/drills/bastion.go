//go:build linux

package drills

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"coldstart/lab/harness"
	"coldstart/lab/internal/k3s"
)

const (
	bastionWorker = "k3s-dev-w1"
	// anyHostKey makes the stack valid. The lab replaces it with its own bastion's.
	anyHostKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
)

func init() {
	register(Drill{
		Name:  "bastion",
		Claim: "through a bastion: coldstart ssh and kubeconfig get in, a failing command leaks no token, a worker joins, and a changed host key is refused",
		Setup: &Setup{Converged: true, Set: with(lean,
			"ssh.bastion={host: bastion.lab.test, port: 2200, user: jump}", "ssh.bastion.hostKey="+anyHostKey,
			"servers[0].ssh=", "servers[1].ssh=", "servers[2].ssh=")},
		Run: func(ctx context.Context, l *harness.Lab) error {
			for _, part := range []func(context.Context, *harness.Lab) error{nodesAreUnroutable, sshGetsIn, kubeconfigGetsIn, failureLeaksNothing, workerJoins, changedHostKeyIsRefused} {
				if err := part(ctx, l); err != nil {
					return err
				}
			}
			return nil
		},
	})
}

// nodesAreUnroutable shows that the bastion is the only way in.
func nodesAreUnroutable(_ context.Context, l *harness.Lab) error {
	_, err := net.DialTimeout("tcp", netip.AddrPortFrom(l.Settings.Servers[0].Address, 22).String(), time.Second)
	if !errors.Is(err, syscall.ENETUNREACH) {
		return fmt.Errorf("a direct connection to a node should find no route, but gave: %w", err)
	}
	return nil
}

func sshGetsIn(ctx context.Context, l *harness.Lab) error {
	for _, server := range l.Settings.Servers {
		said, err := l.Coldstart(ctx, "ssh", server.Name, "--stack", l.Stack, "sudo", "-n", "uname", "-n")
		if err != nil || strings.TrimSpace(said) != server.Name {
			return errors.Join(err, fmt.Errorf("coldstart ssh %s reached %q", server.Name, said))
		}
	}
	_, err := l.Coldstart(ctx, "ssh", l.Settings.Servers[0].Name, "--stack", l.Stack, "exit 7")
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 7 {
		return errors.Join(err, errors.New("coldstart ssh did not pass on the command's exit status"))
	}
	return nil
}

// kubeconfigGetsIn shows that kubectl goes through the tunnel, with a file that holds no key and does not outlast it.
func kubeconfigGetsIn(ctx context.Context, l *harness.Lab) error {
	const script = `echo "$KUBECONFIG" && ! grep -q client-key "$KUBECONFIG" && kubectl config view && kubectl get nodes -o name`
	said, err := l.Coldstart(ctx, "kubeconfig", "--stack", l.Stack, "sh", "-c", script)
	if err != nil {
		return err
	}
	if !strings.Contains(said, "server: https://127.0.0.1:") || strings.Count(said, "node/") != len(l.Settings.Nodes()) {
		return fmt.Errorf("kubectl did not list the nodes through a tunnel:\n%s", said)
	}
	file, _, _ := strings.Cut(said, "\n")
	if _, err := os.Stat(file); !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s was left behind", file)
	}
	return nil
}

// failureLeaksNothing adds a worker whose k3s fails after printing its config,
// token included, to the journal that the failing step then quotes.
func failureLeaksNothing(ctx context.Context, l *harness.Lab) error {
	const fault = `[ "$1" != agent ] || [ -e /etc/mended ] || { grep token: /etc/rancher/k3s/config.yaml; exit 1; }`
	version := l.Settings.Versions.K3s
	l.ServeK3s(version, bytes.Replace(k3s.Binary(version), []byte("\n"), []byte("\n"+fault+"\n"), 1))
	err := l.EditStack("workers=[{name: "+bastionWorker+", address: 192.168.1.70, vmId: 170}]", "timeouts.join=10s")
	if err != nil {
		return err
	}
	if err := harness.Refused(l.Up(ctx))("is not serving on "+bastionWorker, "token: ", "[secret]"); err != nil {
		return err
	}
	// The journal's copy is this drill's doing. Any other is a leak.
	_, err = l.Exec(bastionWorker, "sh", "-c", "touch /etc/mended && sleep 1 && : >/var/log/journal/k3s-agent.service.log")
	return cmp.Or(err, leaks(l))
}

func workerJoins(ctx context.Context, l *harness.Lab) error {
	if err := l.EditStack("timeouts.join="); err != nil {
		return err
	}
	if _, err := l.Up(ctx); err != nil {
		return err
	}
	if _, err := l.Kubectl(ctx, "wait", "--for=condition=Ready", "--timeout=10s", "node/"+bastionWorker); err != nil {
		return err
	}
	_, err := l.CheckEtcd()
	return err
}

func changedHostKeyIsRefused(ctx context.Context, l *harness.Lab) error {
	worker, err := l.Node(bastionWorker)
	if err != nil {
		return err
	}
	worker.Shutdown()
	// A larger disk makes the next up visit the worker.
	if err := cmp.Or(worker.NewHostKey(), worker.Start(), l.AwaitSSH(worker.Address()), l.EditStack("workers[0].rootDisk=50GB")); err != nil {
		return err
	}
	if _, err := l.Coldstart(ctx, "ssh", bastionWorker, "--stack", l.Stack, "true"); err == nil || !strings.Contains(err.Error(), "another host key") {
		return errors.Join(err, errors.New("coldstart ssh did not refuse the changed host key"))
	}
	return harness.Refused(l.Up(ctx))(bastionWorker+"/baseline", "host key mismatch")
}
