package cluster

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/cluster/internal/kube"
)

const (
	// nodeGrace is how long the real node controller waits for a heartbeat. It is 50 s in a real cluster.
	nodeGrace = 20 * time.Second
	// leaseFresh is well inside nodeGrace, so that this loop never contradicts that controller.
	leaseFresh = nodeGrace / 2
)

func nodeCondition(node *corev1.Node, kind corev1.NodeConditionType) corev1.ConditionStatus {
	for _, c := range node.Status.Conditions {
		if c.Type == kind {
			return c.Status
		}
	}
	return corev1.ConditionUnknown
}

// alive means that the node's kubelet reports, whether or not it is ready.
func alive(node *corev1.Node) bool {
	return nodeCondition(node, corev1.NodeReady) != corev1.ConditionUnknown
}

func nodeReady(node *corev1.Node) bool {
	return node != nil && nodeCondition(node, corev1.NodeReady) == corev1.ConditionTrue
}

func nodeAddress(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}

// reconcileNodes reports the conditions of each node that renews its Lease.
func reconcileNodes(p *kube.Pass) {
	agents := map[string]bool{}
	for _, pod := range kube.Pods.All(p) {
		// An agent that is being replaced leaves its CNI configuration in place.
		starting := pod.Status.Phase == corev1.PodPending || pod.DeletionTimestamp != nil
		if runs(pod, ciliumAgent) && pod.Spec.NodeName != "" {
			agents[pod.Spec.NodeName] = podReady(pod) || starting && nodeReady(kube.Nodes.Find(p, "", pod.Spec.NodeName))
		}
	}
	installed := kube.DaemonSets.Find(p, metav1.NamespaceSystem, "cilium") != nil
	for _, node := range kube.Nodes.All(p) {
		lease := kube.Leases.Find(p, corev1.NamespaceNodeLease, node.Name)
		if lease == nil || lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > leaseFresh {
			continue
		}
		networked, hasAgent := agents[node.Name]
		if !hasAgent {
			networked = installed && nodeReady(node)
		}
		if nodeCondition(node, corev1.NodeReady) == truth(networked) {
			continue
		}
		now := metav1.Now()
		ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: truth(networked), Reason: "KubeletReady", LastHeartbeatTime: now, LastTransitionTime: now}
		if !networked {
			ready.Reason, ready.Message = "KubeletNotReady", "container runtime network not ready: cni plugin not initialized"
		}
		p.OK(kube.Nodes.PatchStatus(p, p.Client, "", node.Name, struct {
			Conditions []corev1.NodeCondition `json:"conditions"`
		}{[]corev1.NodeCondition{ready}}))
	}
}
