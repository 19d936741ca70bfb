//go:build linux

package drills

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"coldstart/lab/harness"
	"coldstart/lab/internal/cilium"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{
		Name:  "real-cilium-cold",
		Claim: "one up converges on real Cilium; when the first server dies, a new Service works if Cilium dials the VIP, and stays dead if it dials that server",
		Setup: ciliumLab, Last: true,
		Run: realCiliumCold,
	})
	register(Drill{
		Name:  "real-cilium-no-vip",
		Claim: "with the kube-vip step taken away, the real agents never become ready",
		Setup: &Setup{RealCilium: true, Set: with(lean, "timeouts.network=75s")},
		Run:   realCiliumNoVIP,
	})
}

func realCiliumCold(ctx context.Context, l *harness.Lab) error {
	servers := l.Settings.Servers
	first := servers[0]
	if err := cmp.Or(runPod(ctx, l, "default", "server", servers[1].Name), runPod(ctx, l, "default", "client", servers[2].Name)); err != nil {
		return err
	}
	took, err := newServiceAfterLoss(ctx, l, "through-vip", 3*time.Minute)
	if err != nil || took == 0 {
		return cmp.Or(err, fmt.Errorf("with Cilium dialling the VIP, a Service made after %s died never worked", first.Name))
	}
	l.Progress.Notef("dialling the VIP: a new Service worked %.0f s after the first server died", took.Seconds())

	if err := bringBack(ctx, l, first.Name); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"set", "env", "daemonset/cilium", "KUBERNETES_SERVICE_HOST=" + first.Address.String()},
		{"rollout", "status", "daemonset/cilium", "--timeout=6m"},
	} {
		if _, err := l.Kubectl(ctx, append(args, "--namespace=kube-system")...); err != nil {
			return err
		}
	}
	patience := max(2*took, time.Minute)
	if took, err = newServiceAfterLoss(ctx, l, "through-first", patience); err != nil || took != 0 {
		return cmp.Or(err, fmt.Errorf("a new Service worked although Cilium dials %s, which is dead", first.Name))
	}
	l.Progress.Notef("dialling the first server: a new Service was still unreachable after %.0f s", patience.Seconds())
	return nil
}

// newServiceAfterLoss kills the first server while it holds the VIP, and then makes a Service
// for a pod that runs elsewhere. It returns when that worked, counted from the kill, or 0.
func newServiceAfterLoss(ctx context.Context, l *harness.Lab, name string, patience time.Duration) (time.Duration, error) {
	servers := l.Settings.Servers
	server, serverErr := readyPod(ctx, l, "default", "run=server")
	client, clientErr := readyPod(ctx, l, "default", "run=client")
	if err := cmp.Or(serverErr, clientErr, moveVIP(ctx, l, servers[0].Name)); err != nil {
		return 0, err
	}
	killed := time.Now()
	if err := l.Kill(servers[0].Name); err != nil {
		return 0, err
	}
	var address netip.Addr
	err := proc.Wait(ctx, "a Service with an endpoint, after the failover", 2*time.Minute, func() (err error) {
		if err := l.Ping(ctx); err != nil {
			return err
		}
		if address, _, err = serviceAddresses(ctx, l, "default", name); err != nil {
			_, exposeErr := l.Kubectl(ctx, "expose", "pod", "server", "--name", name, "--namespace=default")
			return cmp.Or(exposeErr, err)
		}
		endpoints, err := l.Kubectl(ctx, "get", "endpointslices", "--namespace=default", "--selector=kubernetes.io/service-name="+name)
		if err == nil && !strings.Contains(endpoints, server.Status.PodIP) {
			err = fmt.Errorf("its endpoints are %s", endpoints)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	if _, unreachable := answered(ctx, client.network, "tcp", netip.AddrPortFrom(address, 80), patience); unreachable == nil {
		return time.Since(killed), nil
	}
	// What makes this outage silent is that all that was set up before goes on working.
	_, err = answered(ctx, client.network, "tcp", netip.AddrPortFrom(server.address(), 80), 10*time.Second)
	return 0, err
}

func realCiliumNoVIP(ctx context.Context, l *harness.Lab) error {
	for _, script := range []string{"place.sh", "probe.sh"} {
		if err := os.WriteFile(filepath.Join(l.Dir, "components", "kubevip", script), []byte("true\n"), 0o644); err != nil {
			return err
		}
	}
	if err := harness.Refused(l.Up(ctx))("the cluster's network is not healthy"); err != nil {
		return err
	}
	vip := l.Settings.Network.VIP.String()
	for _, server := range l.Settings.Servers {
		log, err := os.ReadFile(filepath.Join(l.ClusterDir(), cilium.Agent+"-"+server.Name+".log"))
		if err != nil || !bytes.Contains(log, []byte("Unable to contact k8s api-server")) || !bytes.Contains(log, []byte(vip)) {
			return cmp.Or(err, fmt.Errorf("the agent on %s does not say that it cannot reach %s", server.Name, vip))
		}
	}
	ready, err := l.Exec(l.Settings.Servers[0].Name, "k3s", "kubectl", "get", "daemonset/cilium", "--namespace=kube-system",
		"--output=jsonpath={.status.numberReady}/{.status.desiredNumberScheduled}")
	if want := fmt.Sprint("0/", len(l.Settings.Servers)); err == nil && ready != want {
		err = fmt.Errorf("%s agents are ready, and %s should be", ready, want)
	}
	return err
}
