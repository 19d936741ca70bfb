//go:build linux

package drills

import (
	"context"
	"fmt"
	"strings"

	"coldstart/lab/harness"
)

func init() {
	register(Drill{
		Name:  "bad-kube-vip",
		Claim: "up fails on a kube-vip image that cannot be pulled, though other servers keep the VIP, and setting the version back mends it",
		Setup: &Setup{Set: lean, Converged: true},
		Run:   intact(badKubeVip),
	})
}

func badKubeVip(ctx context.Context, l *harness.Lab) error {
	good := l.Settings.Versions.KubeVip
	return steps(
		func() error { return l.EditStack("versions.kubeVip=v1.2.999", "timeouts.vip=45s") },
		// A kubelet says ErrImagePull and ImagePullBackOff in turn.
		func() error { return harness.Refused(l.Up(ctx))("vip-answers", "ImagePull", "versions.kubeVip") },
		func() error { return apply(ctx, l, "versions.kubeVip="+good, "timeouts.vip=") },
		func() error {
			pods, err := l.Kubectl(ctx, "get", "pods", "-n", "kube-system", "-l", "app.kubernetes.io/name=kube-vip", "-o",
				`jsonpath={range .items[*]}{.spec.containers[0].image},{.status.containerStatuses[0].ready} {end}`)
			if err == nil && strings.Count(pods, ":"+good+",true") != len(l.Settings.Servers) {
				err = fmt.Errorf("up has ended, and kube-vip %s is not ready on every server: %s", good, pods)
			}
			return err
		},
	)
}
