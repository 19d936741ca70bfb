package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/cluster/internal/kube"
	"coldstart/lab/internal/cilium"
	"coldstart/lab/internal/images"
	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/network"
)

// This file is what the stand-ins need in order to work beside real kubelets.

// gate returns the condition through which the lab reports on a stand-in that a real kubelet runs.
func gate(pod *corev1.Pod) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == images.Gate }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

// awaitsVerdict reports whether a pod is a stand-in whose idle containers have started.
func awaitsVerdict(pod *corev1.Pod) bool {
	return images.StandsIn(pod) && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways &&
		pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
}

// reportGate is report for a real kubelet, which makes the pod's readiness follow the gate.
func reportGate(p *kube.Pass, pod *corev1.Pod, state podState) {
	now := corev1.PodCondition{
		Type: images.Gate, Status: truth(state == podState{phase: corev1.PodRunning}),
		Reason: string(state.phase), Message: state.message, LastTransitionTime: metav1.Now(),
	}
	if was := gate(pod); was.Status == now.Status && was.Reason == now.Reason && was.Message == now.Message {
		return
	}
	others := slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(c corev1.PodCondition) bool { return c.Type == images.Gate })
	p.Once("pod "+pod.Namespace+"/"+pod.Name, []string{pod.ResourceVersion, now.Reason, now.Message}, func() error {
		// The version keeps this from undoing what the kubelet has written since.
		return kube.Pods.Patch(p, p.Client, pod.Namespace, pod.Name, struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Status   corev1.PodStatus  `json:"status"`
		}{metav1.ObjectMeta{ResourceVersion: pod.ResourceVersion}, corev1.PodStatus{Conditions: append([]corev1.PodCondition{now}, others...)}}, "status")
	})
}

// describeNodes tells the stand-ins of Longhorn and of the device plugin what each machine has.
func (s *session) describeNodes(p *kube.Pass) {
	p.After(time.Second)
	access, _ := s.Access()
	for _, node := range kube.Nodes.All(p) {
		if pid := access.Machines[node.Name]; pid != 0 {
			annotations := machine.Annotations(fmt.Sprintf("/proc/%d/root", pid))
			p.Once("hardware of "+string(node.UID), annotations, func() error {
				return kube.Nodes.Patch(p, p.Client, "", node.Name, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}})
			})
		}
	}
}

// kubeProxy is the program behind an agent of Cilium's stand-in. It serves Services, and enforces no policy.
func (d *datapath) kubeProxy(c command, node string) command {
	c.args = []string{
		"--kubeconfig=" + d.kubeconfig(c.name), "--hostname-override=" + node, "--proxy-mode=nftables", "--masquerade-all",
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0",
	}
	c.user = "system:kube-proxy"
	return c
}

const bridgeConfig = `{"cniVersion": "1.0.0", "name": "stand-in", "plugins": [{"type": "bridge", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "dataDir": "/run/cni", "ranges": [[{"subnet": %q}]]}}]}`

// route gives pods a network on each node where Cilium's stand-in is ready: a bridge, and routes to the other nodes' pods.
func (d *datapath) route(p *kube.Pass) {
	for _, agent := range readyPods(p, ciliumAgent) {
		node, host := kube.Nodes.Find(p, "", agent.Spec.NodeName), d.nodes[agent.Spec.NodeName]
		if node == nil || host.Node == nil || node.Spec.PodCIDR == "" {
			continue
		}
		var routes []string
		for _, other := range kube.Nodes.All(p) {
			if other.Name != node.Name && other.Spec.PodCIDR != "" && nodeAddress(other) != "" {
				routes = append(routes, fmt.Sprintf("route replace %s via %s", other.Spec.PodCIDR, nodeAddress(other)))
			}
		}
		slices.Sort(routes)
		p.Once(fmt.Sprint("pod network of ", node.Name, host.pid), append(routes, node.Spec.PodCIDR), func() error {
			config := filepath.Join(host.Root, cilium.ConfigDir, "05-cilium.conflist")
			return cmp.Or(host.Network.IP(routes...),
				host.Network.NFT(fmt.Sprintf("table ip pods { chain out { type nat hook postrouting priority srcnat; ip saddr %s oifname %s masquerade; }; }",
					node.Spec.PodCIDR, network.Interface)),
				os.MkdirAll(filepath.Dir(config), 0o755), os.WriteFile(config, fmt.Appendf(nil, bridgeConfig, node.Spec.PodCIDR), 0o644))
		})
	}
}

// dialArtifacts connects to source-controller's pod from its own node, which no network policy keeps out.
func (s *session) dialArtifacts(ctx context.Context, p *kube.Pass) (net.Conn, error) {
	pod := running(p, "source-controller")
	if pod == nil {
		return nil, errors.New("no pod of source-controller is ready")
	}
	access, _ := s.Access()
	node, err := network.Of(access.Machines[pod.Spec.NodeName])
	if err != nil {
		return nil, err
	}
	defer node.Close()
	return node.DialContext(ctx, "tcp", net.JoinHostPort(pod.Status.PodIP, "9090"))
}

// folderFor makes a volume a folder that every node has, since no CSI driver runs. Like a new file system, it belongs to root.
func folderFor(volume *corev1.PersistentVolume) error {
	path := filepath.Join(machine.Volumes, volume.Name)
	volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: path}}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpExists}},
	}}}}
	return os.MkdirAll(filepath.Join(path, "lost+found"), 0o755)
}
