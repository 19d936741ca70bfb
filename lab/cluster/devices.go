package cluster

import (
	"cmp"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"coldstart/lab/cluster/internal/kube"
	nodekube "coldstart/lab/internal/kube"
)

// reconcileDevices does what generic-device-plugin and the kubelet do together: a node
// offers each device in the plugin's arguments as often as its path matches something there.
func reconcileDevices(p *kube.Pass) {
	for _, pod := range readyPods(p, "generic-device-plugin") {
		node := kube.Nodes.Find(p, "", pod.Spec.NodeName)
		if node == nil {
			continue
		}
		offered, err := offeredDevices(pod.Spec.Containers[0].Args, strings.Fields(node.Annotations[nodekube.DevicesAnnotation]))
		if !p.OK(err) {
			continue
		}
		p.Once("devices of "+string(node.UID), offered, func() error {
			return kube.Nodes.PatchStatus(p, p.Client, "", node.Name, map[string]corev1.ResourceList{"capacity": offered, "allocatable": offered})
		})
	}
}

// offeredDevices knows only groups of one path.
func offeredDevices(args, files []string) (corev1.ResourceList, error) {
	domain, counts := "squat.ai", map[string]int64{}
	for _, arg := range args {
		var device struct {
			Name   string `json:"name"`
			Groups []struct {
				Count int64 `json:"count"`
				Paths [1]struct {
					Path      string `json:"path"`
					MountPath string `json:"mountPath"`
				} `json:"paths"`
			} `json:"groups"`
		}
		switch flag, value, _ := strings.Cut(arg, "="); flag {
		case "--domain":
			domain = value
		case "--device":
			if err := yaml.UnmarshalStrict([]byte(value), &device); err != nil {
				return nil, err
			}
			counts[device.Name] = 0
		}
		for _, group := range device.Groups {
			for _, file := range files {
				if matches, _ := path.Match(group.Paths[0].Path, file); matches {
					counts[device.Name] += cmp.Or(group.Count, 1)
				}
			}
		}
	}
	offered := corev1.ResourceList{}
	for name, count := range counts {
		offered[corev1.ResourceName(domain+"/"+name)] = *resource.NewQuantity(count, resource.DecimalSI)
	}
	return offered, nil
}
