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
		Claim: "through a bastion: a failing command leaks no token, a worker joins, and a changed host key is refused",
		Setup: &Setup{Converged: true, Set: with(lean,
			"ssh.bastion={host: bastion.lab.test, port: 2200, user: jump}", "ssh.bastion.hostKey="+anyHostKey,
			"servers[0].ssh=", "servers[1].ssh=", "servers[2].ssh=")},
		Run: func(ctx context.Context, l *harness.Lab) error {
			for _, part := range []func(context.Context, *harness.Lab) error{nodesAreUnroutable, failureLeaksNothing, workerJoins, changedHostKeyIsRefused} {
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
	return harness.Refused(l.Up(ctx))(bastionWorker+"/baseline", "host key mismatch")
}
