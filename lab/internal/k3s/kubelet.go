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
	nodesPath    = "/api/v1/nodes/"
	leasesPath   = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
	heartbeat    = 3 * time.Second
)

// kubelet registers a node and keeps its Lease fresh. The lab's in-cluster half
// turns that into the node's readiness and its pods.
type kubelet struct {
	*node
	object corev1.Node
	api    *kube.Client
	// hosts are the servers to try. The first is the one in use.
	hosts []string
	// hardware is what was last reported of it.
	hardware map[string]string
}

func serveAgent(ctx context.Context, n *node) error {
	if n.config.text("server") == "" {
		return errors.New("--server is required")
	}
	if err := n.startKubelet(ctx, n.config.serverHost()); err != nil {
		return err
	}
	systemd.Notify()
	<-ctx.Done()
	return context.Cause(ctx)
}

func (n *node) startKubelet(ctx context.Context, host string) error {
	k := &kubelet{node: n, hosts: []string{host}}
	err := inOrder(ctx, k.describe, k.tuneKernel, retrying("the agent configuration", k.join), retrying("the node to register", k.withFailover(k.register)))
	if err != nil {
		return err
	}
	go every(ctx, heartbeat, "Renewing the node's lease", k.withFailover(k.renew))
	return cmp.Or(startShim(), n.serveTLS(ctx, ":10250", agentDir+"/serving-kubelet", http.HandlerFunc(serveLogs)))
}

// join asks the configured server, or if that is silent the ones that it has seen before.
func (k *kubelet) join(ctx context.Context) error {
	known, _ := os.ReadFile(serversFile)
	supervisor, silent := k.dialSupervisor(ctx, k.hosts[0])
	for host := range strings.FieldsSeq(string(known)) {
		if supervisor == nil {
			supervisor, _ = k.dialSupervisor(ctx, host)
		}
	}
	password, err := remembered(passwordFile, rand.Text())
	if err != nil || supervisor == nil {
		return cmp.Or(err, silent)
	}
	var answer joinAnswer
	if err := supervisor.Post(ctx, "/join", joinRequest{Name: k.name, Password: password, Address: k.address}, &answer); err != nil {
		return err
	}
	k.api = kube.New("", pki.ClientConfig(answer.CA, answer.Kubelet), "")
	k.api.Timeout = 4 * time.Second
	// A server's kubelet uses its own API server. An agent balances over all.
	if k.hosts[0] != "127.0.0.1" {
		k.hosts = slices.Concat(answer.Servers, k.hosts)
	}
	// Unlike a server's certificates, these are new at every start.
	return errors.Join(answer.Kubelet.Save(agentDir+"/client-kubelet"), answer.Kubelet.Save(agentDir+"/serving-kubelet"),
		writeFile(serversFile, []byte(strings.Join(answer.Servers, "\n"))))
}

func (k *kubelet) withFailover(work step) step {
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
func (k *kubelet) register(ctx context.Context) error {
	err := k.api.Post(ctx, "/api/v1/nodes", k.object, nil)
	if apierrors.IsAlreadyExists(err) {
		return k.api.Patch(ctx, nodesPath+k.name+"/status", corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: k.object.Annotations}, Status: k.object.Status})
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

// describe makes the Node from the hardware and the config.
func (k *kubelet) describe(context.Context) error {
	var hardware machine.Hardware
	args := Config{}
	err := cmp.Or(readJSON(machine.HardwareFile, &hardware), args.addFlags(k.config.flags("kubelet-arg")))
	pods, podsErr := resource.ParseQuantity(cmp.Or(args.text("max-pods"), "110"))
	if podsErr != nil {
		return shutdown{fmt.Errorf("kubelet exited: invalid argument for --max-pods: %w", podsErr)}
	}
	taints, taintsErr := nodeTaints(k.config.list("node-taint"))
	labels := map[string]string{corev1.LabelHostname: k.name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH}
	machineID, _ := os.ReadFile("/etc/machine-id")
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(int64(hardware.Cores), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(int64(hardware.MemoryMiB)<<20, resource.BinarySI),
		corev1.ResourceEphemeralStorage: resource.MustParse("20Gi"),
		corev1.ResourcePods:             pods,
	}
	offered, reservedErr := allocatable(capacity, args)
	if err = cmp.Or(err, taintsErr, reservedErr); err != nil {
		return shutdown{err}
	}
	k.object = corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: k.name, Labels: labels, Annotations: machine.Annotations("")},
		Spec:       corev1.NodeSpec{Taints: taints},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: offered,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: k.address}, {Type: corev1.NodeHostName, Address: k.name}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 10250}},
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion: k.version, OperatingSystem: "linux", Architecture: runtime.GOARCH,
				MachineID: strings.TrimSpace(string(machineID)), BootID: hardware.BootID,
			},
		},
	}
	return nil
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

// allocatable is what the kubelet's reservations leave of a node's capacity.
func allocatable(capacity corev1.ResourceList, args Config) (corev1.ResourceList, error) {
	left := capacity.DeepCopy()
	for _, reservation := range append(args.list("system-reserved"), args.list("kube-reserved")...) {
		key, value, _ := strings.Cut(reservation, "=")
		amount, err := resource.ParseQuantity(value)
		rest := left[corev1.ResourceName(key)]
		if rest.Sub(amount); err != nil || rest.Sign() < 0 {
			return nil, fmt.Errorf("kubelet exited: invalid Node Allocatable configuration: %s", reservation)
		}
		left[corev1.ResourceName(key)] = rest
	}
	return left, nil
}

// sysctlDir is where the lab's sysctl keeps the values that were set since the machine booted.
const sysctlDir = "/run/sysctl/"

// tuneKernel sets the sysctls that a kubelet needs. With protect-kernel-defaults it only demands them.
// A kernel boots with 0 for each, whatever the host of the lab has.
func (k *kubelet) tuneKernel(context.Context) error {
	for _, setting := range []string{"vm.overcommit_memory=1", "vm.panic_on_oom=0", "kernel.panic=10", "kernel.panic_on_oops=1"} {
		key, want, _ := strings.Cut(setting, "=")
		text, _ := os.ReadFile(sysctlDir + key)
		if got := cmp.Or(strings.TrimSpace(string(text)), "0"); got != want && k.config.on("protect-kernel-defaults") {
			return kubeletRefusal{fmt.Errorf("invalid kernel flag: %s, expected value: %s, actual value: %s", strings.ReplaceAll(key, ".", "/"), want, got)}
		}
		if err := writeFile(sysctlDir+key, []byte(want+"\n")); err != nil {
			return err
		}
	}
	return nil
}
