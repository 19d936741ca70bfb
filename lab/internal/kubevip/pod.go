// Package kubevip runs kube-vip as its pod describes, and stands in for it in control-plane ARP
// mode. The stand-in takes the real Lease with its ServiceAccount's rights, and moves the real address.
package kubevip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// Role is kube-vip's name among the lab's programs. Under it, the lab's binary is the stand-in.
const Role = "kube-vip"

// The pod's credentials.
const (
	TokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token" //nolint:gosec // a path
	CAFile    = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
)

var unpublished = regexp.MustCompile(`\d{3}$`)

// CanPull reports whether the lab takes an image of kube-vip to exist. It cannot ask a registry,
// so it takes any but those with a patch number of 100 or more.
func CanPull(image string) bool { return !unpublished.MatchString(image) }

// Command runs program as the pod's first container. The kernel holds it to the pod's
// network, and to those of the two network capabilities that the pod has. A privileged pod gets no more.
func Command(pod corev1.PodSpec, program string) []string {
	c := pod.Containers[0]
	var command []string
	if !pod.HostNetwork {
		command = append(command, "unshare", "--net")
	}
	var asked corev1.Capabilities
	if s := c.SecurityContext; s != nil && s.Capabilities != nil {
		asked = *s.Capabilities
	}
	kept := "-all"
	for _, name := range []corev1.Capability{"NET_ADMIN", "NET_RAW"} {
		byDefault := name == "NET_RAW" && !slices.Contains(asked.Drop, "ALL") && !slices.Contains(asked.Drop, name)
		if byDefault || slices.Contains(asked.Add, name) {
			kept += ",+" + strings.ToLower(string(name))
		}
	}
	return slices.Concat(command, []string{"setpriv", "--inh-caps=-all", "--bounding-set=" + kept, program}, c.Args)
}

// Environment is what a kubelet would give the pod's first container. The API's
// Service address comes first, so that the manifest can override it.
func Environment(pod corev1.PodSpec, serviceAddress string) []string {
	env := []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "KUBERNETES_SERVICE_HOST=" + serviceAddress, "KUBERNETES_SERVICE_PORT=443"}
	for _, variable := range pod.Containers[0].Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "spec.nodeName" {
			variable.Value = pod.NodeName
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}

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
