package k3s

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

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
