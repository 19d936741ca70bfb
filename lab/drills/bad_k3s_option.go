//go:build linux

package drills

import (
	"context"
	"errors"
	"time"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{
		Name:  "bad-k3s-option",
		Claim: "up names a k3s option that fails at the first start, and mends the cluster once it is corrected, also when it has stopped every server at a boot",
		Setup: &Setup{Set: lean},
		Run:   badK3sOption,
	})
}

const auditPolicy = "/etc/audit-policy.yaml"

func apiServerFlag(flag string) string {
	return "k3s.serverConfig={kube-apiserver-arg: [" + flag + "]}"
}

// onEach is a step that runs a shell command on the nodes, one after the other.
func onEach(l *harness.Lab, names []string, command string) func() error {
	return func() error {
		for _, name := range names {
			if _, err := l.Exec(name, "sh", "-c", command); err != nil {
				return err
			}
		}
		return nil
	}
}

func badK3sOption(ctx context.Context, l *harness.Lab) error {
	servers := serverNames(l)
	return steps(
		func() error { return l.EditStack(apiServerFlag("audit-log-maxge=7"), "timeouts.join=40s") },
		func() error {
			return harness.Refused(l.Up(ctx))("not serving on "+servers[0], "unknown flag: --audit-log-maxge")
		},

		// The correction is an option that works until its file is gone.
		onEach(l, servers, `echo '{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]}' >`+auditPolicy),
		func() error { return l.EditStack(apiServerFlag("audit-policy-file="+auditPolicy), "timeouts.join=3m") },
		func() error { return l.Converge(ctx) },
		func() error { return intact(optionFailsAtBoot)(ctx, l) },
	)
}

func optionFailsAtBoot(ctx context.Context, l *harness.Lab) error {
	servers := serverNames(l)
	return steps(
		onEach(l, servers, "rm "+auditPolicy+" && sync"),
		func() error { return l.Kill(servers...) },
		func() error { return l.PowerOn(servers...) },
		func() error {
			return proc.Wait(ctx, "k3s to miss its audit policy", 2*time.Minute,
				onEach(l, servers[:1], "journalctl -u k3s --no-pager | grep -q 'loading audit policy file'"))
		},
		func() error {
			if l.Ping(ctx) == nil {
				return errors.New("the API answers without its audit policy")
			}
			return apply(ctx, l, "k3s.serverConfig=")
		},
	)
}
