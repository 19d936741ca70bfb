package k3s

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/pki"
	"coldstart/lab/internal/systemd"
)

const (
	passwordFile = "/etc/rancher/node/password"
	serversFile  = agentDir + "/etc/servers"
	nodesPath    = "/api/v1/nodes/"
	leasesPath   = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
	heartbeat    = 3 * time.Second
)

// kubelet registers a node and keeps its Lease fresh. The lab's in-cluster half
// turns that into the node's readiness and its pods.
type kubelet struct {
	*node
	api *kube.Client
	// hosts are the servers to try. The first is the one in use.
	hosts []string
	// hardware is what was last reported of it.
	hardware map[string]string
}

func serveAgent(ctx context.Context, n *node) error {
	host, err := n.joinHost()
	if err != nil {
		return err
	}
	if err := n.startKubelet(ctx, host); err != nil {
		return err
	}
	systemd.Notify()
	<-ctx.Done()
	return context.Cause(ctx)
}

func (n *node) startKubelet(ctx context.Context, host string) error {
	object, err := n.object()
	if err != nil {
		return shutdown{err}
	}
	if err := n.tuneKernel(); err != nil {
		return err
	}
	answer, err := n.join(ctx, host)
	if err != nil {
		return err
	}
	k := &kubelet{node: n, api: kube.New("", pki.ClientConfig(answer.CA, answer.Kubelet), ""), hosts: []string{host}}
	k.api.Timeout = 4 * time.Second
	// A server's kubelet uses its own API server. An agent balances over all.
	if host != "127.0.0.1" {
		k.hosts = slices.Concat(answer.Servers, k.hosts)
	}
	if err := retry(ctx, "the node to register", k.withFailover(func(ctx context.Context) error { return k.register(ctx, object) })); err != nil {
		return err
	}
	go every(ctx, heartbeat, "Renewing the node's lease", k.withFailover(k.renew))
	return cmp.Or(startShim(), n.serveTLS(ctx, ":10250", agentDir+"/serving-kubelet", http.HandlerFunc(serveLogs)))
}

// join asks the configured server, then the ones it has seen before.
func (n *node) join(ctx context.Context, host string) (answer joinAnswer, err error) {
	password, err := remembered(passwordFile, rand.Text())
	if err != nil {
		return answer, err
	}
	known, _ := os.ReadFile(serversFile)
	err = retry(ctx, "the agent configuration", func(ctx context.Context) error {
		var first error
		for _, host := range append([]string{host}, strings.Fields(string(known))...) {
			supervisor, err := n.dialSupervisor(ctx, host)
			if err == nil {
				return supervisor.Post(ctx, "/join", joinRequest{Name: n.name, Password: password, Address: n.address}, &answer)
			}
			first = cmp.Or(first, err)
		}
		return first
	})
	if err != nil {
		return answer, err
	}
	// Unlike a server's certificates, these are new at every start.
	return answer, errors.Join(answer.Kubelet.Save(agentDir+"/client-kubelet"), answer.Kubelet.Save(agentDir+"/serving-kubelet"),
		writeFile(serversFile, []byte(strings.Join(answer.Servers, "\n"))))
}

func (k *kubelet) withFailover(work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		for range k.hosts {
			k.api.Host = "https://" + k.hosts[0] + ":6443"
			if err = work(ctx); err == nil {
				break
			}
			k.hosts = append(k.hosts[1:], k.hosts[0])
		}
		return err
	}
}

// register creates the Node. One that exists keeps its labels and taints.
func (k *kubelet) register(ctx context.Context, object *corev1.Node) error {
	err := k.api.Post(ctx, "/api/v1/nodes", object, nil)
	if apierrors.IsAlreadyExists(err) {
		return k.api.Patch(ctx, nodesPath+k.name+"/status", corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: object.Annotations}, Status: object.Status})
	}
	return err
}

func (k *kubelet) renew(ctx context.Context) error {
	if hardware := machine.Annotations(""); !maps.Equal(hardware, k.hardware) {
		if k.api.Patch(ctx, nodesPath+k.name+"/status", fields{"metadata": fields{"annotations": hardware}}) == nil { // or else at the next heartbeat
			k.hardware = hardware
		}
	}
	spec := coordinationv1.LeaseSpec{HolderIdentity: &k.name, LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NowMicro())}
	err := k.api.Patch(ctx, leasesPath+"/"+k.name, fields{"spec": spec})
	if apierrors.IsNotFound(err) {
		return k.api.Post(ctx, leasesPath, coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: k.name}, Spec: spec}, nil)
	}
	return err
}

// serveLogs answers kubectl logs for kube-vip, the one pod that is a process.
func serveLogs(w http.ResponseWriter, r *http.Request) {
	if !strings.HasPrefix(r.URL.Path, "/containerLogs/") || !strings.Contains(r.URL.Path, "kube-vip") {
		http.Error(w, "this pod is a stand-in, and has no process", http.StatusNotFound)
		return
	}
	http.ServeFile(w, r, logPath("kube-vip"))
}
