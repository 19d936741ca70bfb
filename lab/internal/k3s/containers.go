package k3s

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coldstart/lab/internal/kubevip"
	"coldstart/lab/internal/proc"
)

const (
	shimName = "containerd-shim-runc-v2"
	// vipState survives a restart of k3s, as the container does, but not of the machine.
	vipState   = "/run/k3s/kube-vip.json"
	systemPods = "/api/v1/namespaces/kube-system/pods"
	// settling keeps a process that is about to fail on its settings from counting as ready.
	settling = 900 * time.Millisecond
)

// ContainersCommand prints a line for each container process of the node on which it runs.
// A line is never repeated by a later process.
var ContainersCommand = []string{"bash", "-c", `for p in /proc/[0-9]*; do
  IFS= read -rd '' name <"$p/cmdline" || continue
  [[ $name != *` + shimName + `* && $name != *kube-vip ]] || echo "${name##*/} started at tick $(cut -d' ' -f22 "$p/stat")"
done 2>/dev/null; true`}

// startShim keeps one idle process in place of the node's containers. Like them, it outlives k3s, and its lock keeps a second from starting.
func startShim() error {
	return exec.Command("setsid", "--fork", "flock", "--nonblock", "--no-fork", "/run/k3s-shim.lock",
		"bash", "-c", `exec -a "$0" sleep infinity`, shimName+"-"+rand.Text()[:8]).Run()
}

// container is the kube-vip process that was last started.
type container struct {
	Pod      types.UID
	PID      int
	Started  time.Time
	Restarts int32
	// Last is how the run before ended.
	Last *corev1.ContainerStateTerminated
}

func (c container) running() bool {
	command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", c.PID))
	return strings.Contains(string(command), kubevip.Role)
}

// runVIP is the kubelet of the one pod that is a process: this node's kube-vip, real or not.
func (s *server) runVIP(ctx context.Context) error {
	var list corev1.PodList
	if err := s.admin.Get(ctx, systemPods+"?resourceVersion=0&fieldSelector=spec.nodeName="+s.name, &list); err != nil {
		return err
	}
	var c container
	_ = readJSON(vipState, &c)
	pods := slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return !strings.Contains(p.Spec.Containers[0].Image, kubevip.Role) })
	live := slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.DeletionTimestamp == nil })
	if c.running() && (live < 0 || pods[live].UID != c.Pod) {
		return syscall.Kill(c.PID, syscall.SIGTERM)
	}
	var err error
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			// As with a real kubelet, the object goes only after its process.
			err = errors.Join(err, s.admin.Do(ctx, http.MethodDelete, systemPods+"/"+pod.Name+"?gracePeriodSeconds=0", nil, nil))
		}
	}
	if err != nil || live < 0 {
		return err
	}
	pod := &pods[live]
	switch backOff := min(time.Second<<min(c.Restarts, 4), 10*time.Second); {
	case !kubevip.CanPull(pod.Spec.Containers[0].Image):
		c = container{}
	case pod.UID != c.Pod:
		c, err = s.startVIP(ctx, pod, container{Pod: pod.UID})
	case !c.running() && time.Since(c.Started) > backOff:
		c, err = s.startVIP(ctx, pod, container{Pod: pod.UID, Restarts: c.Restarts + 1, Last: s.vipEnding(pod)})
	}
	if err != nil {
		return err
	}
	return s.reportVIP(ctx, pod, c)
}

// vipEnding describes the last exit. A kubelet quotes the log only after a failure, and kube-vip
// exits with 0 on most errors.
func (s *server) vipEnding(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	end := &corev1.ContainerStateTerminated{Reason: "Completed", ExitCode: s.vipExit.Swap(0)}
	if end.ExitCode != 0 {
		end.Reason = "Error"
		if pod.Spec.Containers[0].TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
			output, _ := os.ReadFile(logPath(kubevip.Role))
			end.Message = proc.Tail(string(output), 3)
		}
	}
	return end
}

// startVIP runs kube-vip with its ServiceAccount's token, so that RBAC applies.
func (s *server) startVIP(ctx context.Context, pod *corev1.Pod, c container) (container, error) {
	var issued struct{ Status struct{ Token string } }
	path := fmt.Sprintf("/api/v1/namespaces/%s/serviceaccounts/%s/token", pod.Namespace, pod.Spec.ServiceAccountName)
	if err := s.admin.Post(ctx, path, json.RawMessage(`{"spec": {"expirationSeconds": 604800}}`), &issued); err != nil {
		return c, err
	}
	if err := errors.Join(writeFile(kubevip.TokenFile, []byte(issued.Status.Token)), writeFile(kubevip.CAFile, s.bootstrap.Authorities["server-ca"].Cert)); err != nil {
		return c, err
	}
	args := kubevip.Command(pod.Spec, program(kubevip.Role))
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.SysProcAttr = kubevip.Environment(pod.Spec, s.serviceAddress()), &syscall.SysProcAttr{Setsid: true}
	if err := startLogged(cmd, kubevip.Role); err != nil {
		return c, err
	}
	go func() {
		_ = cmd.Wait()
		s.vipExit.Store(int32(cmd.ProcessState.ExitCode())) //nolint:gosec // a byte, or -1
	}()
	c.PID, c.Started = cmd.Process.Pid, time.Now()
	saved, err := json.Marshal(c)
	return c, cmp.Or(err, writeFile(vipState, saved))
}

// reportVIP writes the process's state to its pod.
func (s *server) reportVIP(ctx context.Context, pod *corev1.Pod, c container) error {
	spec := pod.Spec.Containers[0]
	status := corev1.ContainerStatus{
		Name: spec.Name, Image: spec.Image, RestartCount: c.Restarts, Ready: c.running() && time.Since(c.Started) > settling,
		LastTerminationState: corev1.ContainerState{Terminated: c.Last},
	}
	ready := corev1.ConditionFalse
	switch {
	case status.Ready:
		ready, status.State.Running = corev1.ConditionTrue, &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(c.Started)}
	case !kubevip.CanPull(spec.Image):
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: fmt.Sprintf("failed to pull image %q: not found", spec.Image)}
	case c.Last == nil:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	default:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "back-off restarting failed container " + spec.Name}
	}
	old := pod.Status.ContainerStatuses
	marked := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == ready })
	if marked && len(old) == 1 && old[0].RestartCount == status.RestartCount && reflect.DeepEqual(old[0].State.Waiting, status.State.Waiting) {
		return nil
	}
	now := metav1.Now()
	return s.admin.Patch(ctx, systemPods+"/"+pod.Name+"/status", map[string]corev1.PodStatus{"status": {
		Phase: corev1.PodRunning, HostIP: s.address, PodIP: s.address, ContainerStatuses: []corev1.ContainerStatus{status},
		Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp},
			{Type: corev1.ContainersReady, Status: ready, LastTransitionTime: now},
			{Type: corev1.PodReady, Status: ready, LastTransitionTime: now},
		},
	}})
}
