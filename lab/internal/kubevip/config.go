package kubevip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// config is kube-vip's settings, which are case-sensitive variables.
type config struct {
	vip                    netip.Prefix
	link, node, api        string
	namespace, leaseName   string
	duration, renew, retry time.Duration
}

func parseConfig(args []string, env func(string) string) (c config, err error) {
	if len(args) == 0 || args[0] != "manager" {
		return c, errors.New("no command given: kube-vip runs as `kube-vip manager`")
	}
	for _, name := range []string{"cp_enable", "vip_arp", "vip_leaderelection"} {
		if on, _ := strconv.ParseBool(env(name)); !on {
			return c, fmt.Errorf("%s is not true, so nothing would announce the control plane's address", name)
		}
	}
	host, err := os.Hostname()
	seconds := func(name, fallback string) time.Duration {
		n, failed := strconv.Atoi(cmp.Or(env(name), fallback))
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, failed))
		}
		return time.Duration(n) * time.Second
	}
	c = config{
		link: env("vip_interface"), node: cmp.Or(env("vip_nodename"), host),
		api:       "https://" + net.JoinHostPort(env("KUBERNETES_SERVICE_HOST"), env("KUBERNETES_SERVICE_PORT")),
		namespace: cmp.Or(env("cp_namespace"), "kube-system"), leaseName: cmp.Or(env("vip_leasename"), "plndr-cp-lock"),
		duration: seconds("vip_leaseduration", "15"), renew: seconds("vip_renewdeadline", "10"), retry: seconds("vip_retryperiod", "2"),
	}
	if err != nil {
		return c, err
	}
	c.vip, err = netip.ParsePrefix(env("address") + "/" + cmp.Or(env("vip_subnet"), "32"))
	return c, err
}

// elector is client-go's leader election, as kube-vip sets it up. It refuses lease times that do not fit together.
func (c config) elector(api *rest.Config, lead func(context.Context)) (*leaderelection.LeaderElector, error) {
	client, err := coordination.NewForConfig(api)
	if err != nil {
		return nil, err
	}
	return leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			Client: client, LeaseMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: c.leaseName},
			LockConfig: resourcelock.ResourceLockConfig{Identity: c.node},
		},
		LeaseDuration: c.duration, RenewDeadline: c.renew, RetryPeriod: c.retry, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: lead, OnStoppedLeading: func() {}},
	})
}
