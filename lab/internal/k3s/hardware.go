package k3s

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/internal/machine"
)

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

// allocatable is what the kubelet's reservations leave of a node's capacity.
func allocatable(capacity corev1.ResourceList, kubeletFlags []string) (corev1.ResourceList, error) {
	left := capacity.DeepCopy()
	for _, flag := range kubeletFlags {
		name, reservations, _ := strings.Cut(flag, "=")
		if name != "--system-reserved" && name != "--kube-reserved" {
			continue
		}
		for reservation := range strings.SplitSeq(reservations, ",") {
			key, value, _ := strings.Cut(reservation, "=")
			amount, err := resource.ParseQuantity(value)
			rest := left[corev1.ResourceName(key)]
			if rest.Sub(amount); err != nil || rest.Sign() < 0 {
				return nil, fmt.Errorf("kubelet exited: invalid Node Allocatable configuration: %s", reservation)
			}
			left[corev1.ResourceName(key)] = rest
		}
	}
	return left, nil
}

// sysctlDir is where the lab's sysctl keeps the values that were set since the machine booted.
const sysctlDir = "/run/sysctl/"

// tuneKernel sets the sysctls that a kubelet needs. With protect-kernel-defaults it only demands them.
// A kernel boots with 0 for each, whatever the host of the lab has.
func (n *node) tuneKernel() error {
	for _, setting := range []string{"vm.overcommit_memory=1", "vm.panic_on_oom=0", "kernel.panic=10", "kernel.panic_on_oops=1"} {
		key, want, _ := strings.Cut(setting, "=")
		text, _ := os.ReadFile(sysctlDir + key)
		if got := cmp.Or(strings.TrimSpace(string(text)), "0"); got != want && n.config.on("protect-kernel-defaults") {
			return kubeletRefusal{fmt.Errorf("invalid kernel flag: %s, expected value: %s, actual value: %s", strings.ReplaceAll(key, ".", "/"), want, got)}
		}
		if err := writeFile(sysctlDir+key, []byte(want+"\n")); err != nil {
			return err
		}
	}
	return nil
}
