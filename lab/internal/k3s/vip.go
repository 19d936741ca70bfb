//go:build linux

package k3s

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/kubevip"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/sandbox"
)

// vipState survives a restart of k3s, as the pod does, but not of the machine.
const vipState = "/run/k3s/kube-vip.json"

// vipRunner keeps kube-vip running while a DaemonSet asks for it on this node.
type vipRunner struct {
	*kubelet
	api *kube.Client
}

// container is the kube-vip process that was last started.
type container struct {
	PID       int
	Args, Env []string
	Started   time.Time
	Restarts  int32
	// LastError is the end of the log of the run before.
	LastError string
}

func (c container) running() bool {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", c.PID))
	return strings.HasPrefix(string(name), kubevip.Role)
}

func (r *vipRunner) sync(ctx context.Context) error {
	var sets appsv1.DaemonSetList
	var self corev1.Node
	err := cmp.Or(r.api.Get(ctx, "/apis/apps/v1/namespaces/kube-system/daemonsets?resourceVersion=0", &sets),
		r.api.Get(ctx, "/api/v1/nodes/"+r.name+"?resourceVersion=0", &self))
	if err != nil {
		return err
	}
	var now container
	saved, _ := os.ReadFile(vipState)
	_ = json.Unmarshal(saved, &now)
	i := slices.IndexFunc(sets.Items, func(set appsv1.DaemonSet) bool {
		return strings.Contains(set.Spec.Template.Spec.Containers[0].Image, "kube-vip") && kubevip.Selects(set.Spec.Template.Spec, &self)
	})
	var want container
	if i >= 0 {
		want.Args, want.Env = sets.Items[i].Spec.Template.Spec.Containers[0].Args, kubevip.Environment(sets.Items[i].Spec.Template.Spec, r.name, r.serviceAddress())
	}
	same := slices.Equal(now.Args, want.Args) && slices.Equal(now.Env, want.Env)
	switch backOff := min(time.Second<<min(now.Restarts, 4), 10*time.Second); {
	case now.running() && !same:
		return syscall.Kill(now.PID, syscall.SIGTERM)
	case i < 0:
		return nil
	case !same:
		now, err = r.start(ctx, &sets.Items[i], want)
	case !now.running() && time.Since(now.Started) > backOff:
		want.Restarts, want.LastError = now.Restarts+1, lastVipLine()
		now, err = r.start(ctx, &sets.Items[i], want)
	}
	if err != nil {
		return err
	}
	return r.report(ctx, &sets.Items[i], now)
}

func (r *vipRunner) serviceAddress() string {
	_, services, _ := net.ParseCIDR(r.config.critical()["service-cidr"])
	services.IP[len(services.IP)-1]++
	return services.IP.String()
}

func lastVipLine() string {
	output, _ := os.ReadFile(logPath("kube-vip"))
	return proc.Tail(string(output), 1)
}

// start runs kube-vip with its ServiceAccount's token, so that RBAC applies.
func (r *vipRunner) start(ctx context.Context, set *appsv1.DaemonSet, c container) (container, error) {
	var issued struct{ Status struct{ Token string } }
	path := fmt.Sprintf("/api/v1/namespaces/%s/serviceaccounts/%s/token", set.Namespace, cmp.Or(set.Spec.Template.Spec.ServiceAccountName, "default"))
	if err := r.api.Post(ctx, path, json.RawMessage(`{"spec": {"expirationSeconds": 604800}}`), &issued); err != nil {
		return c, err
	}
	output, err := proc.OpenLog(logPath("kube-vip"))
	if err != nil {
		return c, err
	}
	defer output.Close()
	if err := errors.Join(writeFile(kubevip.TokenFile, []byte(issued.Status.Token)), writeFile(kubevip.CAFile, r.ca)); err != nil {
		return c, err
	}
	cmd := &exec.Cmd{Path: sandbox.Self, Args: append([]string{kubevip.Role}, c.Args...), Env: c.Env, Stdout: output, Stderr: output}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return c, err
	}
	go func() { _ = cmd.Wait() }()
	c.PID, c.Started = cmd.Process.Pid, time.Now()
	saved, err := json.Marshal(c)
	return c, cmp.Or(err, writeFile(vipState, saved))
}

// report writes the process's state to this node's pod of the DaemonSet.
func (r *vipRunner) report(ctx context.Context, set *appsv1.DaemonSet, c container) error {
	var pods corev1.PodList
	base := "/api/v1/namespaces/" + set.Namespace + "/pods"
	err := r.api.Get(ctx, base+"?resourceVersion=0&fieldSelector=spec.nodeName="+r.name+"&labelSelector="+metav1.FormatLabelSelector(set.Spec.Selector), &pods)
	spec := set.Spec.Template.Spec.Containers[0]
	// A process that is about to fail on its settings must not count as ready.
	status := corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, RestartCount: c.Restarts, Ready: c.running() && time.Since(c.Started) > 900*time.Millisecond}
	ready := corev1.ConditionFalse
	switch {
	case status.Ready:
		ready, status.State.Running = corev1.ConditionTrue, &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(c.Started)}
	case c.running() && c.LastError == "":
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	case c.running():
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: c.LastError}
	default:
		c.LastError = lastVipLine()
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: c.LastError}
	}
	if c.LastError != "" {
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", Message: c.LastError}
	}
	for _, pod := range pods.Items {
		old := pod.Status.ContainerStatuses
		marked := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == ready })
		if marked && len(old) == 1 && old[0].RestartCount == status.RestartCount && reflect.DeepEqual(old[0].State.Waiting, status.State.Waiting) {
			continue
		}
		now := metav1.Now()
		err = errors.Join(err, r.api.Patch(ctx, base+"/"+pod.Name+"/status", map[string]corev1.PodStatus{"status": {
			Phase: corev1.PodRunning, HostIP: r.address, PodIP: r.address, ContainerStatuses: []corev1.ContainerStatus{status},
			Conditions: []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp},
				{Type: corev1.ContainersReady, Status: ready, LastTransitionTime: now},
				{Type: corev1.PodReady, Status: ready, LastTransitionTime: now},
			},
		}}))
	}
	return err
}
