// Package kubevip runs kube-vip as its pod describes, and stands in for it in control-plane ARP
// mode. The stand-in takes the real Lease with its ServiceAccount's rights, and moves the real address.
package kubevip

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Role is kube-vip's name among the lab's programs. Under it, the lab's binary is the stand-in.
const Role = "kube-vip"

// The pod's credentials.
const (
	TokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token" //nolint:gosec // a path
	CAFile    = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
)

var unpublished = regexp.MustCompile(`\d{3}$`)

// CanPull reports whether the lab takes an image of kube-vip to exist. It cannot ask a registry,
// so it takes any but those with a patch number of 100 or more.
func CanPull(image string) bool { return !unpublished.MatchString(image) }

// Command runs program as the pod's first container. The kernel holds it to the pod's
// network, and to those of the two network capabilities that the pod has.
func Command(pod corev1.PodSpec, program string) []string {
	c := pod.Containers[0]
	var command []string
	if !pod.HostNetwork {
		command = append(command, "unshare", "--net")
	}
	var asked corev1.Capabilities
	if s := c.SecurityContext; s != nil && s.Capabilities != nil {
		asked = *s.Capabilities
	}
	privileged := c.SecurityContext != nil && c.SecurityContext.Privileged != nil && *c.SecurityContext.Privileged
	kept := "-all"
	for _, name := range []corev1.Capability{"NET_ADMIN", "NET_RAW"} {
		byDefault := name == "NET_RAW" && !slices.Contains(asked.Drop, "ALL") && !slices.Contains(asked.Drop, name)
		if privileged || byDefault || slices.Contains(asked.Add, name) {
			kept += ",+" + strings.ToLower(string(name))
		}
	}
	return slices.Concat(command, []string{"setpriv", "--inh-caps=-all", "--bounding-set=" + kept, program}, c.Args)
}

// Environment is what a kubelet would give the pod's first container. The API's
// Service address comes first, so that the manifest can override it.
func Environment(pod corev1.PodSpec, serviceAddress string) []string {
	env := []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "KUBERNETES_SERVICE_HOST=" + serviceAddress, "KUBERNETES_SERVICE_PORT=443"}
	for _, variable := range pod.Containers[0].Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "spec.nodeName" {
			variable.Value = pod.NodeName
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}
