package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coldstart/lab/cluster/internal/kube"
	"coldstart/lab/internal/images"
)

const (
	ciliumAgent = "cilium"
	// kubeVip is run by the node itself, which also writes its pods' status and finishes their deletion.
	kubeVip = "kube-vip"
)

// kubelet stands in for every node's. It runs no containers: a pod is ready when nothing that
// it needs is missing, and the pods of real programs are ready when those programs are.
// Beside real kubelets, it judges only the pods that admission has made stand-ins.
type kubelet struct {
	*session
	processes map[string]*process
	datapath  *datapath
	// ended holds how the Jobs' pods that really ran have ended.
	ended map[types.UID]podState
}

func newKubelet(s *session) *kubelet {
	return &kubelet{session: s, processes: map[string]*process{}, datapath: newDatapath(s), ended: map[types.UID]podState{}}
}

// podState is the kubelet's verdict on a pod.
type podState struct {
	phase           corev1.PodPhase
	reason, message string // of a pod that is not ready
}

func (k *kubelet) reconcile(p *kube.Pass) {
	var crashing string
	if fault := kube.ConfigMaps.Find(p, metav1.NamespaceSystem, "lab-crashing-images"); fault != nil {
		crashing = fault.Data["image"]
	}
	networked := map[string]bool{}
	for _, agent := range readyPods(p, ciliumAgent) {
		networked[agent.Spec.NodeName] = true
	}
	wanted := map[string]bool{}
	pods := kube.Pods.All(p)
	// In a rollout the newest pod decides a real program's arguments.
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	if k.Datapath != nil || k.RealK3s {
		k.datapath.follow(p, pods)
	}
	if k.Datapath == nil && k.RealK3s {
		k.datapath.route(p)
	}
	for _, pod := range pods {
		if pod.Spec.NodeName == "" {
			continue
		}
		node := kube.Nodes.Find(p, "", pod.Spec.NodeName)
		switch {
		case node != nil && (!alive(node) || runs(pod, kubeVip)):
		case k.RealK3s && (node == nil || !awaitsVerdict(pod)):
		case node == nil || pod.DeletionTimestamp != nil:
			p.OK(kube.Pods.Delete(p, p.Client, pod.Namespace, pod.Name, metav1.DeleteOptions{
				GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
			}))
		case pod.Status.Phase == corev1.PodSucceeded, pod.Status.Phase == corev1.PodFailed:
		default:
			k.tend(p, pod, node, k.judge(p, pod, node, networked[node.Name], crashing), wanted)
		}
	}
	for name, process := range k.processes {
		if !wanted[name] {
			process.stop()
			delete(k.processes, name)
		}
	}
}

// tend gives a pod its network and its real program, which it adds to wanted, and reports how it is.
func (k *kubelet) tend(p *kube.Pass, pod *corev1.Pod, node *corev1.Node, state podState, wanted map[string]bool) {
	address := ""
	if k.Datapath != nil && !k.RealK3s && state.phase == corev1.PodRunning {
		var problem string
		if address, problem = k.datapath.connect(p, pod, node); problem != "" {
			state = podState{corev1.PodPending, "ContainerCreating", problem}
		}
	}
	c, isReal := k.command(pod)
	if !isReal {
		c, isReal = k.datapath.command(p, pod)
	}
	if k.runsRclone(pod) && state.reason == "" {
		c, state = k.runRclone(p, pod, state)
		isReal = true
	}
	if isReal && state == (podState{phase: corev1.PodRunning}) {
		if !wanted[c.name] {
			k.keepRunning(p, c)
		}
		wanted[c.name] = true
		if process := k.processes[c.name]; process == nil || !process.ready.Load() {
			state.message = "the real " + c.name + " is not serving yet; see " + c.name + ".log"
		}
	}
	if k.RealK3s {
		reportGate(p, pod, state)
	} else {
		report(p, pod, node, address, state)
	}
}

func (k *kubelet) keepRunning(p *kube.Pass, c command) {
	if current := k.processes[c.name]; current != nil {
		if reflect.DeepEqual(current.command, c) {
			return
		}
		current.stop()
		delete(k.processes, c.name)
	}
	if started, err := k.start(p, c, p.Wake); p.OK(err) {
		k.processes[c.name] = started
	}
}

func (k *kubelet) judge(p *kube.Pass, pod *corev1.Pod, node *corev1.Node, networked bool, crashing string) podState {
	// What a pod needs in order to start, it does not need in order to go on running.
	if pod.Status.Phase != corev1.PodRunning || k.RealK3s && gate(pod).Reason != string(corev1.PodRunning) {
		if !pod.Spec.HostNetwork && !networked {
			return podState{corev1.PodPending, "ContainerCreating", "network is not ready: no Cilium agent is ready on " + node.Name}
		}
		for _, ref := range references(pod) {
			if _, err := ref.read(p, pod.Namespace); err != nil {
				return podState{corev1.PodPending, "CreateContainerConfigError", err.Error()}
			}
		}
		for _, volume := range pod.Spec.Volumes {
			if source := volume.PersistentVolumeClaim; source != nil && !bound(p, pod.Namespace, source.ClaimName) {
				return podState{corev1.PodPending, "ContainerCreating", "claim " + source.ClaimName + " is not bound"}
			}
		}
	}
	for _, container := range containers(pod) {
		// Without a tag, it means every tag.
		if tag, same := strings.CutPrefix(images.Original(container.Image), crashing); same && (tag == "" || tag[0] == ':' || tag[0] == '@') {
			return podState{corev1.PodRunning, "CrashLoopBackOff", "back-off restarting failed container " + container.Name}
		}
	}
	if k.Datapath == nil && !podReady(pod) && gate(pod).Status != corev1.ConditionTrue && (runs(pod, ciliumAgent) || runs(pod, ciliumOperatorImage)) {
		if err := k.startCilium(p, pod, node); err != nil {
			p.After(time.Second)
			return podState{corev1.PodRunning, "CrashLoopBackOff", err.Error()}
		}
	}
	if pod.Spec.RestartPolicy != corev1.RestartPolicyAlways {
		return podState{phase: corev1.PodSucceeded}
	}
	return podState{phase: corev1.PodRunning}
}

func bound(p *kube.Pass, namespace, name string) bool {
	claim := kube.Claims.Find(p, namespace, name)
	return claim != nil && claim.Status.Phase == corev1.ClaimBound
}

// startCilium dials the API address in the pod's environment, which is all that Cilium has before it runs.
func (k *kubelet) startCilium(p *kube.Pass, pod *corev1.Pod, node *corev1.Node) error {
	host, port := envValue(pod, "KUBERNETES_SERVICE_HOST"), envValue(pod, "KUBERNETES_SERVICE_PORT")
	if host == "" {
		return errors.New("unable to contact k8s api-server: k8sServiceHost is not set, and nothing serves the kubernetes Service before Cilium")
	}
	config, err := k.access.tlsConfig()
	if err != nil {
		return err
	}
	config.ServerName = host
	if host == "127.0.0.1" || host == "localhost" {
		host = nodeAddress(node)
	}
	ctx, cancel := context.WithTimeout(p, 2*dialTimeout)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config, NetDialer: &net.Dialer{}}).DialContext(ctx, "tcp", net.JoinHostPort(host, port))
	if err != nil {
		return fmt.Errorf("unable to contact k8s api-server at %s:%s: %w", config.ServerName, port, err)
	}
	_ = conn.Close()
	if runs(pod, ciliumAgent) && !addressPools.Served(p) {
		return errors.New("waiting for the Cilium operator to register its CRDs")
	}
	return nil
}

func report(p *kube.Pass, pod *corev1.Pod, node *corev1.Node, address string, state podState) {
	ready := state == podState{phase: corev1.PodRunning}
	conditions := slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady || c.Type == corev1.ContainersReady
	})
	if pod.Status.Phase == state.phase && podReady(pod) == ready && strings.TrimPrefix(podProblem(pod), ": ") == state.message && (address == "" || address == pod.Status.PodIP) {
		return
	}
	now := metav1.Now()
	for _, kind := range []corev1.PodConditionType{corev1.PodReady, corev1.ContainersReady} {
		conditions = append(conditions, corev1.PodCondition{Type: kind, Status: truth(ready), Message: state.message, LastTransitionTime: now})
	}
	status := corev1.PodStatus{Phase: state.phase, Conditions: conditions, HostIP: nodeAddress(node), StartTime: pod.Status.StartTime}
	if address != "" {
		status.PodIP, status.PodIPs = address, []corev1.PodIP{{IP: address}}
	}
	if status.StartTime == nil {
		status.StartTime = &now
	}
	for _, container := range pod.Spec.Containers {
		s := corev1.ContainerStatus{Name: container.Name, Image: container.Image, Ready: ready}
		switch {
		case state.phase == corev1.PodSucceeded:
			s.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: now}
		case state.phase == corev1.PodFailed:
			s.State.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: state.reason, Message: state.message, FinishedAt: now}
		case state.reason != "":
			s.State.Waiting = &corev1.ContainerStateWaiting{Reason: state.reason, Message: state.message}
		default:
			s.State.Running = &corev1.ContainerStateRunning{StartedAt: now}
		}
		status.ContainerStatuses = append(status.ContainerStatuses, s)
	}
	// Keyed on the version seen, so a pass that outruns the watch does not write twice.
	p.Once("pod "+pod.Namespace+"/"+pod.Name, []string{pod.ResourceVersion, string(state.phase), state.message, address}, func() error {
		return kube.Pods.PatchStatus(p, p.Client, pod.Namespace, pod.Name, status)
	})
}

func truth(is bool) corev1.ConditionStatus {
	if is {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}
