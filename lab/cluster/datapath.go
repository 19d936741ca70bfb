package cluster

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"coldstart/lab/cluster/internal/kube"
	"coldstart/lab/internal/cilium"
	"coldstart/lab/internal/pki"
	"coldstart/lab/internal/proc"
)

// Datapath makes Cilium real: its agents and operators run, and each pod gets a network.
type Datapath struct {
	// Source is the folder of Cilium's module, which has the datapath's C code.
	Source string
	// PodCIDR is shared out among the nodes.
	PodCIDR netip.Prefix
}

// datapath is the part of a kubelet and a container runtime that Cilium sees.
type datapath struct {
	*session
	nodes    map[string]boot
	networks map[types.UID]*podNetwork
	// commands are fixed when a pod starts, as its configuration is.
	commands map[types.UID]command
}

type boot struct {
	*cilium.Node
	pid int
}

// podNetwork is one call of the CNI plugin. Its results may be read once it is done.
type podNetwork struct {
	node *cilium.Node
	done atomic.Bool
	pod  *cilium.Pod
	err  error
}

func newDatapath(s *session) *datapath {
	return &datapath{s, map[string]boot{}, map[types.UID]*podNetwork{}, map[types.UID]command{}}
}

// follow keeps up with the machines' power, and takes the network from pods that have ended.
func (d *datapath) follow(p *kube.Pass, pods []*corev1.Pod) {
	p.After(accessPeriod)
	access, _ := d.Access()
	for name, node := range d.nodes {
		if access.Machines[name] != node.pid {
			node.Close()
			delete(d.nodes, name)
		}
	}
	source := ""
	if d.Datapath != nil {
		source = d.Datapath.Source
	}
	for name, pid := range access.Machines {
		if _, known := d.nodes[name]; !known {
			if node, err := cilium.NewNode(p, name, pid, source); p.OK(err) {
				d.nodes[name] = boot{node, pid}
			}
		}
	}
	live := map[types.UID]*cilium.Node{}
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded {
			live[pod.UID] = d.nodes[pod.Spec.NodeName].Node
		}
	}
	maps.DeleteFunc(d.commands, func(uid types.UID, c command) bool { return live[uid] != c.node })
	for uid, network := range d.networks {
		if live[uid] != network.node && network.done.Load() {
			delete(d.networks, uid)
			if network.pod != nil {
				d.workers.Go(func() { network.pod.Remove(p) })
			}
		}
	}
}

// connect returns a pod's address, or why it has none yet.
func (d *datapath) connect(p *kube.Pass, pod *corev1.Pod, node *corev1.Node) (address, problem string) {
	if pod.Spec.HostNetwork {
		return nodeAddress(node), ""
	}
	network := d.networks[pod.UID]
	switch host := d.nodes[node.Name].Node; {
	case host == nil:
		return "", node.Name + " is off"
	case network == nil:
		network = &podNetwork{node: host}
		d.networks[pod.UID] = network
		d.workers.Go(func() {
			if network.pod, network.err = host.AddPod(p, pod); network.err != nil {
				d.log.Printf("pod %s/%s: %v", pod.Namespace, pod.Name, network.err)
				proc.Sleep(p, 2*time.Second)
			}
			network.done.Store(true)
			p.Wake()
		})
	}
	switch {
	case !network.done.Load():
		return "", "the CNI plugin has not answered yet"
	case network.err != nil:
		delete(d.networks, pod.UID)
		return "", "failed to set up the pod's network: " + network.err.Error()
	}
	for _, port := range listening(p, pod) {
		p.OK(network.pod.Listen(port))
	}
	return network.pod.Address.String(), ""
}

// listening are the ports that a pod declares, and those that Services send it.
func listening(p *kube.Pass, pod *corev1.Pod) (ports []cilium.Port) {
	add := func(protocol corev1.Protocol, number int32) {
		if number > 0 {
			ports = append(ports, cilium.Port{Protocol: strings.ToLower(string(protocol)), Number: uint16(number)})
		}
	}
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			add(port.Protocol, port.ContainerPort)
		}
	}
	for _, service := range kube.Services.All(p) {
		if service.Namespace == pod.Namespace && len(service.Spec.Selector) > 0 && hasLabels(pod.Labels, service.Spec.Selector) {
			for _, port := range service.Spec.Ports {
				add(port.Protocol, port.TargetPort.IntVal)
			}
		}
	}
	return ports
}

// command returns the agent or the operator behind a pod. It reads the chart's ConfigMap,
// and dials the API server that the pod's environment names.
func (d *datapath) command(p *kube.Pass, pod *corev1.Pod) (command, bool) {
	c, known := d.commands[pod.UID]
	node, config := d.nodes[pod.Spec.NodeName].Node, kube.ConfigMaps.Find(p, pod.Namespace, "cilium-config")
	switch {
	case known || node == nil || config == nil:
		return c, known
	case runs(pod, ciliumAgent) && d.Datapath == nil:
		c = command{path: "kube-proxy", readiness: "http://127.0.0.1:10256/healthz"}
	case runs(pod, ciliumAgent):
		c = command{path: cilium.Agent, readiness: "http://127.0.0.1:9879/healthz"}
	case runs(pod, ciliumOperatorImage) && d.Datapath != nil:
		c = command{path: cilium.Operator, readiness: "http://127.0.0.1:9234/healthz"}
	default:
		return c, false
	}
	c.name, c.node, c.user = c.path+"-"+pod.Spec.NodeName, node, identity(pod)
	c.server = "https://" + net.JoinHostPort(envValue(pod, "KUBERNETES_SERVICE_HOST"), envValue(pod, "KUBERNETES_SERVICE_PORT"))
	if d.Datapath == nil {
		c = d.kubeProxy(c, pod.Spec.NodeName)
		d.commands[pod.UID] = c
		return c, true
	}
	c.files = maps.Clone(config.Data)
	maps.Copy(c.files, cilium.Overrides)
	c.args = []string{"--config-dir=" + d.dataDir(c.name), "--k8s-kubeconfig-path=" + d.kubeconfig(c.name)}
	c.env = []string{
		"K8S_NODE_NAME=" + pod.Spec.NodeName, "CILIUM_K8S_NAMESPACE=" + pod.Namespace, "POD_UID=" + string(pod.UID),
		"PATH=" + cilium.ClangDir + ":/usr/sbin:/usr/bin:/sbin:/bin",
	}
	d.commands[pod.UID] = c
	return c, true
}

// reconcileHubbleCertificates stands in for the chart's certgen Job, whose Secrets Hubble's relay mounts.
func reconcileHubbleCertificates(p *kube.Pass) {
	for _, pod := range kube.Pods.All(p) {
		var config struct{ Certs []named }
		if !runs(pod, "certgen") || pod.Status.Phase != corev1.PodSucceeded || !p.OK(yaml.Unmarshal([]byte(envValue(pod, "CILIUM_CERTGEN_CONFIG")), &config)) {
			continue
		}
		for _, cert := range config.Certs {
			meta := metav1.ObjectMeta{Name: cert.Name, Namespace: cmp.Or(cert.Namespace, pod.Namespace)}
			if kube.Secrets.Find(p, meta.Namespace, meta.Name) != nil {
				continue
			}
			if pair, err := pki.NewCA(cert.Name); p.OK(err) {
				data := map[string][]byte{"ca.crt": pair.Cert, corev1.TLSCertKey: pair.Cert, corev1.TLSPrivateKeyKey: pair.Key}
				p.OK(kube.Secrets.CreateAs(p, identity(pod), &corev1.Secret{ObjectMeta: meta, Data: data}))
			}
		}
	}
}
