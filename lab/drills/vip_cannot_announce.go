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
		Name:  "vip-cannot-announce",
		Claim: "with kube-vip on a missing interface, up stops at the probe, names the VIP and the cause, and installs no Cilium",
		Setup: &Setup{Set: with(lean, "kubeVip.interface=eth9", "timeouts.vip=15s")},
		Run:   vipCannotAnnounce,
	})
}

func vipCannotAnnounce(ctx context.Context, l *harness.Lab) error {
	err := harness.Refused(l.Up(ctx))("vip-answers", "the VIP "+l.Settings.Network.VIP.String(), "kubeVip.interface is eth9")
	if err != nil {
		return err
	}
	kubectl := func(args ...string) (string, error) {
		return l.Exec(l.Settings.Servers[0].Name, append([]string{"k3s", "kubectl", "--namespace=kube-system"}, args...)...)
	}
	// The failure must be kube-vip's own, and not only the probe's guess.
	logs, err := kubectl("logs", "daemonset/kube-vip")
	if err != nil || !strings.Contains(logs, "eth9 is not valid interface") {
		return fmt.Errorf("kube-vip's log does not blame the interface: %q (%w)", logs, err)
	}
	objects, err := kubectl("get", "daemonsets,deployments,secrets,customresourcedefinitions", "--output=name")
	if err != nil {
		return err
	}
	if strings.Contains(objects, "cilium") || !strings.Contains(objects, "daemonset.apps/kube-vip") {
		return fmt.Errorf("the cluster should hold kube-vip and nothing of Cilium, but holds:\n%s", objects)
	}
	return nil
}
