package k3s

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/pki"
	"coldstart/lab/internal/systemd"
)

const (
	passwordFile = "/etc/rancher/node/password"
	serversFile  = agentDir + "/etc/servers"
	leasesPath   = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
	heartbeat    = 3 * time.Second
)

// kubelet registers a node and keeps its Lease fresh. The lab's in-cluster half
// turns that into the node's readiness and its pods.
type kubelet struct {
	*node
	// apis are the servers to try. The first is the one in use.
	apis []*kube.Client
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
	// A server's kubelet uses its own API server. An agent balances over all.
	k, hosts := &kubelet{node: n}, []string{host}
	if host != "127.0.0.1" {
		hosts = slices.Concat(answer.Servers, hosts)
	}
	for _, host := range hosts {
		api := kube.New("https://"+host+":6443", pki.ClientConfig(answer.CA, answer.Kubelet), "")
		api.Timeout = 4 * time.Second
		k.apis = append(k.apis, api)
	}
	if err := retry(ctx, "the node to register", k.withFailover(func(ctx context.Context, api *kube.Client) error { return k.register(ctx, api, object) })); err != nil {
		return err
	}
	go every(ctx, heartbeat, "Renewing the node's lease", k.withFailover(k.renew))
	return cmp.Or(startShim(), n.serveTLS(ctx, ":10250", agentDir+"/serving-kubelet", http.HandlerFunc(serveLogs)))
}

// join asks the configured server, then the ones it has seen before.
func (n *node) join(ctx context.Context, host string) (answer joinAnswer, err error) {
	secret, err := os.ReadFile(passwordFile)
	if err != nil {
		secret = []byte(rand.Text())
		if err := writeFile(passwordFile, secret); err != nil {
			return answer, err
		}
	}
	known, _ := os.ReadFile(serversFile)
	err = retry(ctx, "the agent configuration", func(ctx context.Context) error {
		var first error
		for _, host := range append([]string{host}, strings.Fields(string(known))...) {
			supervisor, err := n.dialSupervisor(ctx, host)
			if err == nil {
				return supervisor.Post(ctx, "/join", joinRequest{Name: n.name, Password: string(secret), Address: n.address}, &answer)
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

func (k *kubelet) withFailover(work func(context.Context, *kube.Client) error) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		for range k.apis {
			if err = work(ctx, k.apis[0]); err == nil {
				break
			}
			k.apis = append(k.apis[1:], k.apis[0])
		}
		return err
	}
}

// object is the Node as the config describes it.
func (n *node) object() (*corev1.Node, error) {
	var hardware machine.Hardware
	err := readJSON(machine.HardwareFile, &hardware)
	if err != nil {
		return nil, err
	}
	taints, taintsErr := nodeTaints(n.config.list("node-taint"))
	labels := map[string]string{corev1.LabelHostname: n.name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH}
	machineID, _ := os.ReadFile("/etc/machine-id")
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(int64(hardware.Cores), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(int64(hardware.MemoryMiB)<<20, resource.BinarySI),
		corev1.ResourceEphemeralStorage: resource.MustParse("20Gi"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	for _, flag := range n.config.flags("kubelet-arg") {
		if most, given := strings.CutPrefix(flag, "--max-pods="); given {
			if capacity[corev1.ResourcePods], err = resource.ParseQuantity(most); err != nil {
				return nil, fmt.Errorf("kubelet exited: invalid argument for --max-pods: %w", err)
			}
		}
	}
	offered, reservedErr := allocatable(capacity, n.config.flags("kubelet-arg"))
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: labels, Annotations: machine.Annotations("")},
		Spec:       corev1.NodeSpec{Taints: taints},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: offered,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.address}, {Type: corev1.NodeHostName, Address: n.name}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 10250}},
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion: n.version, OperatingSystem: "linux", Architecture: runtime.GOARCH,
				MachineID: strings.TrimSpace(string(machineID)), BootID: hardware.BootID,
			},
		},
	}, errors.Join(taintsErr, reservedErr)
}

func nodeTaints(specs []string) (taints []corev1.Taint, err error) {
	for _, spec := range specs {
		pair, effect, _ := strings.Cut(spec, ":")
		key, value, _ := strings.Cut(pair, "=")
		if !slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect) {
			return nil, fmt.Errorf("kubelet exited: invalid taint spec: %s", spec)
		}
		taints = append(taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	return taints, nil
}

// register creates the Node. One that exists keeps its labels and taints.
func (k *kubelet) register(ctx context.Context, api *kube.Client, object *corev1.Node) error {
	err := api.Post(ctx, "/api/v1/nodes", object, nil)
	if apierrors.IsAlreadyExists(err) {
		return api.Patch(ctx, "/api/v1/nodes/"+k.name+"/status", corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: object.Annotations}, Status: object.Status})
	}
	return err
}

func (k *kubelet) renew(ctx context.Context, api *kube.Client) error {
	if hardware := machine.Annotations(""); !maps.Equal(hardware, k.hardware) {
		patch := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: hardware}}
		if api.Patch(ctx, "/api/v1/nodes/"+k.name+"/status", patch) == nil { // or else at the next heartbeat
			k.hardware = hardware
		}
	}
	spec := coordinationv1.LeaseSpec{HolderIdentity: &k.name, LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NowMicro())}
	err := api.Patch(ctx, leasesPath+"/"+k.name, map[string]coordinationv1.LeaseSpec{"spec": spec})
	if apierrors.IsNotFound(err) {
		return api.Post(ctx, leasesPath, coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: k.name}, Spec: spec}, nil)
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
