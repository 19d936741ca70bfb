//go:build linux

package drills

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coldstart/lab/harness"
	"coldstart/lab/internal/cilium"
	"coldstart/lab/internal/echo"
	"coldstart/lab/internal/network"
	"coldstart/lab/internal/proc"
)

// ciliumLab is the whole dev stack on real Cilium, with a VPN gateway, after one pulumi up from cold.
var ciliumLab = &Setup{RealCilium: true, Converged: true, Set: []string{"platform.vpn={node: k3s-dev-3, address: 192.168.1.70}"}}

// silence is how long a call waits before it takes its packets for dropped.
const silence = 2 * time.Second

// pod is a ready pod, and the way into its network.
type pod struct {
	corev1.Pod
	network *network.Namespace
}

func (p pod) address() netip.Addr {
	address, _ := netip.ParseAddr(p.Status.PodIP)
	return address
}

// readyPod waits for a ready pod with the labels, on a node that is running.
func readyPod(ctx context.Context, l *harness.Lab, namespace, selector string) (found pod, err error) {
	err = proc.Wait(ctx, "a ready pod of "+selector+" in "+namespace, 3*time.Minute, func() error {
		var list corev1.PodList
		err := l.Get(ctx, "/api/v1/namespaces/"+namespace+"/pods?labelSelector="+url.QueryEscape(selector), &list)
		for _, found.Pod = range list.Items {
			if statuses := found.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].Ready && found.DeletionTimestamp == nil {
				if found.network, err = cilium.PodNetwork(namespace, found.Name); err == nil {
					return nil
				}
			}
		}
		return errors.Join(err, errors.New("there is none"))
	})
	return found, err
}

// runPod starts a pod that has a label run with its name. It does not wait.
func runPod(ctx context.Context, l *harness.Lab, namespace, name, node string, args ...string) error {
	place, err := json.Marshal(map[string]map[string]string{"spec": {"nodeName": node}})
	if err == nil {
		_, err = l.Kubectl(ctx, append([]string{"run", name, "--namespace", namespace, "--image=listener:1", "--port=80", "--overrides", string(place)}, args...)...)
	}
	return err
}

// appLabels are what admission asks of a pod in an app's namespace, as an argument for runPod.
func appLabels(l *harness.Lab, name, egress string) string {
	return fmt.Sprintf("--labels=run=%s,%s/egress-class=%s,%[2]s/auth-mode=none", name, l.Settings.Platform.LabelPrefix, egress)
}

// serviceAddresses returns a Service's cluster address, and the one that a pool has given it.
func serviceAddresses(ctx context.Context, l *harness.Lab, namespace, name string) (inside, outside netip.Addr, err error) {
	var service corev1.Service
	err = l.Get(ctx, "/api/v1/namespaces/"+namespace+"/services/"+name, &service)
	inside, _ = netip.ParseAddr(service.Spec.ClusterIP)
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		outside, _ = netip.ParseAddr(ingress.IP)
	}
	return inside, outside, err
}

// answered waits until a listener answers a call.
func answered(ctx context.Context, from *network.Namespace, protocol string, to netip.AddrPort, limit time.Duration) (answer echo.Answer, err error) {
	err = proc.Wait(ctx, "an answer from "+to.String(), limit, func() error {
		answer, err = echo.Call(ctx, from, protocol, to, time.Second)
		return err
	})
	return answer, err
}

// connects tells a call that got through from one that was dropped. A refusal is neither, and so an error.
func connects(ctx context.Context, from *network.Namespace, protocol string, to netip.AddrPort) (_ bool, err error) {
	if protocol == "udp" {
		_, err = echo.Call(ctx, from, protocol, to, silence)
	} else {
		// Not every server is a listener of ours: the API speaks only when spoken to.
		brief, cancel := context.WithTimeout(ctx, silence)
		defer cancel()
		var conn net.Conn
		if conn, err = from.DialContext(brief, protocol, to.String()); err == nil {
			err = conn.Close()
		}
	}
	if timeout, is := errors.AsType[net.Error](err); is && timeout.Timeout() {
		return false, ctx.Err()
	}
	return err == nil, err
}

// announcer is the node that answers for a Service's address on the LAN.
func announcer(ctx context.Context, l *harness.Lab, namespace, service string) (string, error) {
	holder, err := l.Kubectl(ctx, "get", "lease", "-n", "kube-system", "cilium-l2announce-"+namespace+"."+service, "-o", "jsonpath={.spec.holderIdentity}")
	return strings.TrimSpace(holder), err
}

// bringBack starts a node, and waits until it is Ready with a new Cilium agent.
func bringBack(ctx context.Context, l *harness.Lab, node string) error {
	if err := l.PowerOn(node); err != nil {
		return err
	}
	return proc.Wait(ctx, "Cilium on "+node, 4*time.Minute, func() error {
		if _, err := l.Exec(node, "curl", "--fail", "--silent", "--max-time", "2", "http://127.0.0.1:9879/healthz"); err != nil {
			return err
		}
		_, err := l.Kubectl(ctx, "wait", "node/"+node, "--for=condition=Ready", "--timeout=5s")
		return err
	})
}
