package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"coldstart/components/fluxspec"
	"coldstart/internal/kube"
	"coldstart/internal/plan"
)

// lastFailure returns Flux's reason and message, if the tier's last attempt failed.
// A retry replaces both with a progress note for as long as the tier's timeout,
// so a stuck tier seems busy for most of the time.
func (e *evaluation) lastFailure(k kube.Object) (reason, message string) {
	if ready := k.Ready(); ready.Status == "False" {
		return cmp.Or(ready.Reason, "Failed"), ready.Message
	}
	if len(k.Status.History) == 0 || !strings.HasSuffix(k.Status.History[0].LastReconciledStatus, "Failed") {
		return "", ""
	}
	reason = k.Status.History[0].LastReconciledStatus
	latest := corev1.Event{Message: "it is trying again after " + reason}
	for _, event := range e.Cluster.Warnings {
		if event.InvolvedObject.Name == k.Name && !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = event
		}
	}
	return reason, latest.Message
}

// supersededAt returns when the commit arrived that has replaced the one on which the tier last failed, if one has.
func (e *evaluation) supersededAt(k kube.Object) (arrived time.Time, superseded bool) {
	failedOn := k.Status.LastAttemptedRevision
	if k.Ready().Status != "False" && len(k.Status.History) > 0 {
		failedOn = k.Status.History[0].Metadata.Revision
	}
	if ref := k.Spec.SourceRef; len(e.Cluster.Source) == 0 || ref.Kind != "GitRepository" || ref.Name != fluxspec.SourceName {
		return arrived, false
	}
	fetched := e.Cluster.Source[0].Status.Artifact
	return fetched.LastUpdateTime, failedOn != "" && fetched.Revision != "" && failedOn != fetched.Revision
}

// culprit names the pod or release that keeps a tier from being healthy.
func (e *evaluation) culprit(k kube.Object) (what, next string) {
	for _, release := range e.Cluster.Releases {
		m, ready := release.ObjectMeta, release.Ready()
		if m.Labels["kustomize.toolkit.fluxcd.io/name"] != k.Name || ready.Status == "True" || ready.Reason == "DependencyNotReady" {
			continue
		}
		// Charts name their pods as they like, but nearly all label them with the release.
		if what, next = e.faultyPod(m.Namespace, func(p corev1.Pod) bool {
			return p.Labels["app.kubernetes.io/instance"] == m.Name || strings.HasPrefix(p.Name, m.Name+"-")
		}); what != "" {
			return fmt.Sprintf("HelmRelease %s/%s, whose %s", m.Namespace, m.Name, what), next
		}
		if ready.Status == "False" {
			return fmt.Sprintf("HelmRelease %s/%s: %s", m.Namespace, m.Name, plan.Excerpt(ready.Message)),
				fmt.Sprintf("see `flux events -n %s --for HelmRelease/%s`; it is retried unaided once the cause is gone", m.Namespace, m.Name)
		}
	}
	for _, entry := range k.Status.Inventory.Entries {
		id := strings.Split(entry.ID, "_")
		for _, d := range e.Cluster.Deployments {
			// A pod that admission or a quota denies never exists.
			i := slices.IndexFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == "ReplicaFailure" && c.Status == "True" })
			if i >= 0 && entry.ID == d.Namespace+"_"+d.Name+"_apps_Deployment" {
				return fmt.Sprintf("Deployment %s/%s, whose pods cannot be created: %s", id[0], id[1], plan.Excerpt(d.Status.Conditions[i].Message)), "fix that in git, and push"
			}
		}
		if len(id) == 4 && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "Job"}, id[3]) {
			if what, next = e.faultyPod(id[0], func(p corev1.Pod) bool { return strings.HasPrefix(p.Name, id[1]+"-") }); what != "" {
				return fmt.Sprintf("%s %s/%s, whose %s", id[3], id[0], id[1], what), next
			}
		}
	}
	return "", ""
}

func (e *evaluation) faultyPod(namespace string, belongs func(corev1.Pod) bool) (what, next string) {
	for _, pod := range e.Cluster.Pods {
		if fault := podFault(pod); fault != "" && pod.Namespace == namespace && belongs(pod) {
			return fmt.Sprintf("pod %s is %s", pod.Name, fault), podAdvice("kubectl", pod)
		}
	}
	return "", ""
}

// podAdvice says where to learn why a pod does not run. Only a container that has crashed has an earlier log.
func podAdvice(kubectl string, pod corev1.Pod) string {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.State.Waiting != nil && c.State.Waiting.Reason == "CrashLoopBackOff" {
			return fmt.Sprintf("read `%s -n %s logs --previous %s -c %s`", kubectl, pod.Namespace, pod.Name, c.Name)
		}
	}
	return fmt.Sprintf("see `%s -n %s describe pod %s`", kubectl, pod.Namespace, pod.Name)
}

// podFault says what keeps a pod from running, unless it is only starting.
func podFault(pod corev1.Pod) string {
	describe := func(reason, message string) string {
		if message == "" {
			return reason
		}
		return reason + " (" + plan.Excerpt(message) + ")"
	}
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == "Unschedulable" }); i >= 0 {
		return describe("unschedulable", pod.Status.Conditions[i].Message)
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := c.State.Waiting; w != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, w.Reason) {
			return describe("in "+w.Reason, w.Message)
		}
	}
	return ""
}

func (e *evaluation) tierAdvice(name, reason, message string) string {
	switch text := strings.ToLower(message); {
	case strings.Contains(text, "decrypt"):
		return "make sure that ageKey is the key that gitops/secrets/" + e.s.Stack + " is encrypted to, and run `pulumi up`"
	case strings.Contains(text, "variable not set"), strings.Contains(text, "substitute from"):
		return "run `pulumi up` from the branch's latest commit, which brings the variables that it needs"
	case strings.Contains(text, "no matches for kind"):
		return "run `coldstart check --stack " + e.s.Stack + "`, which names the tier that must come first"
	case reason == "BuildFailed", reason == "ArtifactFailed":
		return "pull the branch, run `coldstart check --stack " + e.s.Stack + "`, and push the fix"
	case reason == "HealthCheckFailed":
		return "run `kubectl describe` on what `flux events --for Kustomization/" + name + "` says it waits for"
	}
	return "fix that in git, then run `flux reconcile kustomization " + name + " --with-source`"
}
