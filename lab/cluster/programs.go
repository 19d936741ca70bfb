package cluster

import (
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"coldstart/lab/cluster/internal/kube"
)

// command returns the real program behind a pod's image, if the lab has it. It gets the
// pod's arguments, environment and identity, then the flags it needs outside a cluster.
func (s *session) command(pod *corev1.Pod) (command, bool) {
	container := pod.Spec.Containers[0]
	c := command{
		name: imageName(container.Image), args: slices.Clone(container.Args),
		user: kube.ServiceAccount(pod.Namespace, pod.Spec.ServiceAccountName),
	}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			c.env = append(c.env, variable.Name+"="+variable.Value)
		case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
			c.env = append(c.env, variable.Name+"="+pod.Namespace)
		}
	}
	flux := func(health string) {
		c.args = append(c.args, "--events-addr=", "--enable-leader-election=false", "--metrics-addr=0", "--health-addr="+health)
		c.readiness = "http://" + health + "/readyz"
	}
	kyverno := func(metrics string) {
		c.args = append(c.args, "--kubeconfig="+s.kubeconfig(c.name), "--disableMetrics", "--metricsHost=127.0.0.1", "--metricsPort="+metrics, "--disableLogColor", "--controllerRuntimeMetricsAddress=0")
	}
	switch c.name {
	case "source-controller":
		c.path = c.name
		flux("127.0.0.1:19440")
		c.args = append(c.args, "--storage-path="+s.dataDir(c.name), "--storage-addr=127.0.0.1:19090", "--storage-adv-addr=127.0.0.1:19090")
	case "kustomize-controller":
		c.path = c.name
		flux("127.0.0.1:19441")
	case "kyverno":
		c.path = c.name
		kyverno("18000")
		webhook := net.JoinHostPort(s.Address.String(), "9443")
		c.args = append(c.args, "--serverIP="+webhook)
		c.readiness = "https://127.0.0.1:9443/health/readiness"
	case "background-controller":
		c.name, c.path = "kyverno-background-controller", "kyverno-background-controller"
		kyverno("18001")
	}
	return c, c.path != ""
}
