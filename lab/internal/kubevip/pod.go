// Package kubevip stands in for kube-vip in control-plane ARP mode. It takes the
// real Lease with its ServiceAccount's rights, and moves the real address.
package kubevip

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Role is the name under which the lab's binary acts as kube-vip.
const Role = "kube-vip"

// The pod's credentials.
const (
	TokenFile = "/run/secrets/kubernetes.io/serviceaccount/token" //nolint:gosec // a path
	CAFile    = "/run/secrets/kubernetes.io/serviceaccount/ca.crt"
)

// These tell the stand-in what its pod may do, where a kernel would enforce it.
const (
	hostNetworkVariable = "LAB_HOST_NETWORK"
	privilegedVariable  = "LAB_NET_ADMIN_AND_RAW"
)

// Environment is what a kubelet would give the pod's first container. The API's
// Service address comes first, so that the manifest can override it.
func Environment(pod corev1.PodSpec, node, serviceAddress string) []string {
	c := pod.Containers[0]
	allowed := false
	if s := c.SecurityContext; s != nil {
		allowed = s.Privileged != nil && *s.Privileged ||
			s.Capabilities != nil && slices.Contains(s.Capabilities.Add, "NET_ADMIN") && slices.Contains(s.Capabilities.Add, "NET_RAW")
	}
	env := []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "KUBERNETES_SERVICE_HOST=" + serviceAddress, "KUBERNETES_SERVICE_PORT=443"}
	for _, variable := range c.Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "spec.nodeName" {
			variable.Value = node
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return append(env, fmt.Sprint(hostNetworkVariable, "=", pod.HostNetwork), fmt.Sprint(privilegedVariable, "=", allowed), "LAB_IMAGE="+c.Image)
}

// Selects reports whether a DaemonSet's pod would be placed on a node.
func Selects(pod corev1.PodSpec, node *corev1.Node) bool {
	for key, want := range pod.NodeSelector {
		if got, ok := node.Labels[key]; !ok || got != want {
			return false
		}
	}
	if a := pod.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		if !slices.ContainsFunc(a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
			return !slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return !meets(node.Labels, r) })
		}) {
			return false
		}
	}
	return !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return !tolerates(pod, taint) })
}

func meets(labels map[string]string, r corev1.NodeSelectorRequirement) bool {
	value, exists := labels[r.Key]
	switch r.Operator {
	case corev1.NodeSelectorOpExists:
		return exists
	case corev1.NodeSelectorOpDoesNotExist:
		return !exists
	case corev1.NodeSelectorOpIn:
		return exists && slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !exists || !slices.Contains(r.Values, value)
	default:
		return false
	}
}

func tolerates(pod corev1.PodSpec, taint corev1.Taint) bool {
	// Every DaemonSet gets these. They leave out not-ready:NoSchedule, which each node has until the CNI runs.
	given := []corev1.Toleration{
		{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
		{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
		{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists},
		{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectPreferNoSchedule},
	}
	return slices.ContainsFunc(append(given, pod.Tolerations...), func(t corev1.Toleration) bool {
		return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) &&
			(t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
	})
}
