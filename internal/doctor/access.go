package doctor

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"coldstart/internal/finding"
	"coldstart/internal/kube"
	"coldstart/internal/plan"
)

// expiryNotice is inside the time in which an update renews a certificate.
const expiryNotice = 60 * 24 * time.Hour

// holders returns the nodes that have the VIP on an interface.
func (e *evaluation) holders() []string {
	holders := []string{}
	for _, n := range e.s.Nodes() {
		if slices.Contains(e.Machines[n.Name].Addresses, e.State.Cluster.Founding.VIP) {
			holders = append(holders, n.Name)
		}
	}
	return holders
}

func (e *evaluation) vip() {
	vip, holders := e.State.Cluster.Founding.VIP, e.holders()
	stuck, next := e.kubeVipFault()
	// A server that runs but cannot be asked may be the holder.
	unseen := e.failed(plan.SSHAccess)
	switch works := e.Kubeconfig != nil && e.Kubeconfig.Err == nil; {
	case e.failed(EtcdQuorum, EtcdSplit): // the VIP follows a lease in etcd
	case len(holders) > 1:
		e.fail(VIPHolder, "network.vip", fmt.Sprintf("%s all hold the VIP %s", finding.Some(holders), vip),
			"see which one should with `kubectl -n kube-system get lease plndr-cp-lock`, and delete the kube-vip pods of the others")
	case len(holders) == 1 || works || unseen:
		if stuck != "" {
			e.warn(VIPHolder, "network.vip", "one server fewer can take over the VIP: "+stuck, next)
		}
	case stuck != "":
		e.fail(VIPHolder, "network.vip", fmt.Sprintf("no server holds the VIP %s: %s", vip, stuck), next)
	case len(e.down) > 0:
		e.fail(VIPHolder, "network.vip", fmt.Sprintf("no server holds the VIP %s", vip),
			fmt.Sprintf("a lost holder keeps its lease for %s; if it has been longer, %s", e.s.KubeVip.LeaseDuration, next))
	default:
		e.fail(VIPHolder, "network.vip", fmt.Sprintf("no server holds the VIP %s", vip), next)
	}
}

// kubeVipFault says what keeps kube-vip from running on a working server, if anything does, and where to look.
// The commands are for a server, because the kubeconfig dials the VIP.
func (e *evaluation) kubeVipFault() (fault, next string) {
	const kubectl = "sudo k3s kubectl"
	for _, pod := range e.Cluster.KubeVip {
		if state := podFault(pod); state != "" && !e.down[pod.Spec.NodeName] {
			next = "on a server, " + podAdvice(kubectl, pod)
			if strings.Contains(state, "Image") {
				next = "correct versions.kubeVip or mirrors.registries, and run `pulumi up`. For more, " + next
			}
			return fmt.Sprintf("kube-vip on %s is %s", pod.Spec.NodeName, state), next
		}
	}
	switch pods := e.Cluster.KubeVip; {
	case len(pods) == 0:
		return "", "on a server, see `" + kubectl + " -n kube-system describe daemonset kube-vip`"
	case !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.Status.Phase == "Running" }):
		return "", "on a server, " + podAdvice(kubectl, pods[0])
	}
	return "", "on a server, read `" + kubectl + " -n kube-system logs --prefix --ignore-errors --tail=50 -l app.kubernetes.io/name=kube-vip`"
}

func (e *evaluation) renewKubeconfig() string {
	return fmt.Sprintf("set api.kubeconfigGeneration to %d, run `pulumi up`, and export it again with `pulumi stack output kubeconfig --show-secrets`",
		e.s.API.KubeconfigGeneration+1)
}

func (e *evaluation) certificates() {
	if k := e.Kubeconfig; k != nil && !k.Client.NotAfter.IsZero() {
		e.expiry("api.kubeconfigGeneration", k.Client.Name, k.Client.NotAfter, "run `pulumi up`, which issues a new one, and save any copy of the kubeconfig again")
	}
	for _, n := range plan.Nodes(e.s) {
		seen := e.Machines[n.Name]
		e.certificateNames(n, seen.Served)
		// A node's certificates are issued and renewed together, so the first to expire speaks for all.
		if c := seen.FirstToEnd(false); c != nil {
			e.expiry(n.Name, c.Name+" on "+n.Name, c.NotAfter, "run `pulumi up`, which restarts k3s there and so renews them all")
		}
		if c := seen.FirstToEnd(true); c != nil && n.IsServer() {
			e.expiry("k3s", "the cluster's certificate authority", c.NotAfter,
				"prepare and load new certificates as https://docs.k3s.io/cli/certificate describes under rotate-ca, and restart k3s on each node, servers first. Then "+e.renewKubeconfig())
		}
	}
	for _, c := range e.Cluster.Certificates {
		// These live for as little as days, so what counts is a renewal that is overdue.
		if due := c.Status.RenewalTime; !due.IsZero() && e.Now.Sub(due) > 24*time.Hour {
			e.expiry(c.Namespace+"/"+c.Name, fmt.Sprintf("Certificate %s/%s was not renewed, and", c.Namespace, c.Name), c.Status.NotAfter,
				fmt.Sprintf("see why with `kubectl -n %s describe certificate,certificaterequest,challenge`", c.Namespace))
		}
	}
}

func (e *evaluation) expiry(object, what string, notAfter time.Time, next string) {
	switch left, day := notAfter.Sub(e.Now), notAfter.UTC().Format(time.DateOnly); {
	case left < 0:
		e.fail(CertificateExpiry, object, fmt.Sprintf("%s expired on %s", what, day), next)
	case left < expiryNotice:
		e.warn(CertificateExpiry, object, fmt.Sprintf("%s expires on %s, in %s", what, day, finding.Count(int(left.Hours()/24), "day")), next)
	}
}

// certificateNames asks for no other server's name: adding a server restarts none of the rest.
func (e *evaluation) certificateNames(n plan.Node, served *plan.Certificate) {
	if served == nil {
		return
	}
	own := n.Address
	if built := e.State.Machines[n.Name].Identity; built != nil {
		own = built.Address
	}
	missing := slices.DeleteFunc([]string{e.State.Cluster.Founding.VIP.String(), own.String(), "127.0.0.1"},
		func(name string) bool { return slices.Contains(served.Hosts, name) })
	if len(missing) > 0 {
		e.fail(CertificateNames, n.Name, fmt.Sprintf("the API's certificate on %s does not name %s, so clients that dial that reject it", n.Name, strings.Join(missing, " or ")),
			"put that back under tls-san in /etc/rancher/k3s/config.yaml on it and restart k3s, or "+n.Replacement())
	}
}

func (e *evaluation) api() {
	k, cluster := e.Kubeconfig, e.Cluster
	if len(cluster.Unread) > 0 {
		e.unsure(APIAccess, "api", "at the Kubernetes API, "+plan.Unread(cluster.Unread), "run this again; if it lasts, read `sudo journalctl -u k3s` on a server")
	}
	if e.failed(EtcdQuorum) {
		return
	}
	if cluster.Err != nil {
		e.fail(APIAccess, "api", "the Kubernetes API does not answer, so Cilium and Flux were not examined: "+plan.Excerpt(cluster.Err.Error()),
			"read `sudo journalctl -u k3s` on a server")
		return
	}
	if k == nil || k.Err == nil || e.failed(EtcdSplit, VIPHolder, CertificateNames) || !k.Client.NotAfter.IsZero() && k.Client.NotAfter.Before(e.Now) {
		return
	}
	next := "check the way to the VIP from this machine: api.host, api.port and any firewall"
	var untrusted *tls.CertificateVerificationError
	switch {
	case errors.Is(k.Err, kube.ErrUnreadable) || apierrors.IsUnauthorized(k.Err):
		next = e.renewKubeconfig()
	case errors.As(k.Err, &untrusted):
		next = "check that no other machine answers there. If none does, " + e.renewKubeconfig()
	}
	e.fail(APIAccess, "api", fmt.Sprintf("the API answers on a server, but not to the kubeconfig at %s: %s", k.Server, plan.Excerpt(k.Err.Error())), next)
}
