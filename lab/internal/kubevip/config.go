package kubevip

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"
)

// config is kube-vip's settings, which are case-sensitive variables.
type config struct {
	vip                    netip.Prefix
	link, node, api        string
	leases, leaseName      string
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
	seconds := func(name, fallback string) time.Duration {
		n, failed := strconv.Atoi(cmp.Or(env(name), fallback))
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, failed))
		}
		return time.Duration(n) * time.Second
	}
	c = config{
		link: env("vip_interface"), node: env("vip_nodename"),
		api:      "https://" + net.JoinHostPort(env("KUBERNETES_SERVICE_HOST"), env("KUBERNETES_SERVICE_PORT")),
		leases:   "/apis/coordination.k8s.io/v1/namespaces/" + cmp.Or(env("cp_namespace"), "kube-system") + "/leases",
		duration: seconds("vip_leaseduration", "15"), renew: seconds("vip_renewdeadline", "10"), retry: seconds("vip_retryperiod", "2"),
		leaseName: cmp.Or(env("vip_leasename"), "plndr-cp-lock"),
	}
	switch {
	case err != nil:
		return c, err
	case c.duration <= c.renew:
		return c, errors.New("leaseDuration must be greater than renewDeadline")
	case c.retry <= 0 || c.renew <= c.retry*12/10:
		return c, errors.New("renewDeadline must be greater than retryPeriod*JitterFactor")
	}
	c.vip, err = netip.ParsePrefix(env("address") + "/" + cmp.Or(env("vip_subnet"), "32"))
	return c, err
}
