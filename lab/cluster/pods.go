package cluster

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/cluster/internal/kube"
)

// imageName is an image without its registry, folder, tag or digest.
func imageName(image string) string {
	name := path.Base(image)
	if end := strings.IndexAny(name, ":@"); end >= 0 {
		return name[:end]
	}
	return name
}

func runs(pod *corev1.Pod, image string) bool {
	return imageName(pod.Spec.Containers[0].Image) == image
}

func podReady(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// readyPods are the ready pods of an image.
func readyPods(p *kube.Pass, image string) []*corev1.Pod {
	return slices.DeleteFunc(kube.Pods.All(p), func(pod *corev1.Pod) bool { return !runs(pod, image) || !podReady(pod) })
}

// running returns a ready pod of an image, or nil. An operator's stand-in acts only while there is one.
func running(p *kube.Pass, image string) *corev1.Pod {
	if pods := readyPods(p, image); len(pods) > 0 {
		return pods[0]
	}
	return nil
}

func identity(pod *corev1.Pod) string {
	return kube.ServiceAccount(pod.Namespace, pod.Spec.ServiceAccountName)
}

func containers(pod *corev1.Pod) []corev1.Container {
	return slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
}

func envValue(pod *corev1.Pod, name string) string {
	for _, variable := range pod.Spec.Containers[0].Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

// reference is a Secret or ConfigMap that a pod reads, and the keys it names.
type reference struct {
	secret   bool
	name     string
	optional *bool
	keys     []string
}

func itemKeys(items []corev1.KeyToPath) (keys []string) {
	for _, item := range items {
		keys = append(keys, item.Key)
	}
	return keys
}

func references(pod *corev1.Pod) (refs []reference) {
	for _, volume := range pod.Spec.Volumes {
		if s := volume.Secret; s != nil {
			refs = append(refs, reference{true, s.SecretName, s.Optional, itemKeys(s.Items)})
		}
		if c := volume.ConfigMap; c != nil {
			refs = append(refs, reference{false, c.Name, c.Optional, itemKeys(c.Items)})
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if s := source.Secret; s != nil {
				refs = append(refs, reference{true, s.Name, s.Optional, itemKeys(s.Items)})
			}
			// The controller that publishes the cluster's CA is not run.
			if c := source.ConfigMap; c != nil && c.Name != "kube-root-ca.crt" {
				refs = append(refs, reference{false, c.Name, c.Optional, itemKeys(c.Items)})
			}
		}
	}
	for _, container := range containers(pod) {
		for _, from := range container.EnvFrom {
			if s := from.SecretRef; s != nil {
				refs = append(refs, reference{true, s.Name, s.Optional, nil})
			}
			if c := from.ConfigMapRef; c != nil {
				refs = append(refs, reference{false, c.Name, c.Optional, nil})
			}
		}
		for _, variable := range container.Env {
			if variable.ValueFrom == nil {
				continue
			}
			if s := variable.ValueFrom.SecretKeyRef; s != nil {
				refs = append(refs, reference{true, s.Name, s.Optional, []string{s.Key}})
			}
			if c := variable.ValueFrom.ConfigMapKeyRef; c != nil {
				refs = append(refs, reference{false, c.Name, c.Optional, []string{c.Key}})
			}
		}
	}
	return refs
}

// read returns the referenced data, or says what is missing.
func (r reference) read(p *kube.Pass, namespace string) (map[string]string, error) {
	kind, data, found := "configmap", map[string]string{}, false
	var binary map[string][]byte
	if r.secret {
		kind = "secret"
		if secret := kube.Secrets.Find(p, namespace, r.name); secret != nil {
			binary, found = secret.Data, true
		}
	} else if config := kube.ConfigMaps.Find(p, namespace, r.name); config != nil {
		binary, found = config.BinaryData, true
		for key, value := range config.Data {
			data[key] = value
		}
	}
	for key, value := range binary {
		data[key] = string(value)
	}
	if r.optional != nil && *r.optional {
		return data, nil
	}
	if !found {
		return nil, fmt.Errorf("%s %s/%s not found", kind, namespace, r.name)
	}
	for _, key := range r.keys {
		if _, has := data[key]; !has {
			return nil, fmt.Errorf("%s %s/%s has no key %s", kind, namespace, r.name, key)
		}
	}
	return data, nil
}

func needSecret(p *kube.Pass, namespace, name string, keys ...string) error {
	_, err := reference{secret: true, name: name, keys: keys}.read(p, namespace)
	return err
}

// unready says why a workload has not rolled out, a claim is not bound or a disk is not imported.
func unready(p *kube.Pass, kind, namespace, name string) error {
	var selector *metav1.LabelSelector
	done := false
	switch kind {
	case kube.Deployments.Kind:
		if d := kube.Deployments.Find(p, namespace, name); d != nil {
			selector = d.Spec.Selector
			done = d.Status.ObservedGeneration == d.Generation && d.Status.UpdatedReplicas == *d.Spec.Replicas && d.Status.ReadyReplicas >= *d.Spec.Replicas
		}
	case kube.StatefulSets.Kind:
		if s := kube.StatefulSets.Find(p, namespace, name); s != nil {
			selector = s.Spec.Selector
			done = s.Status.ObservedGeneration == s.Generation && s.Status.ReadyReplicas >= *s.Spec.Replicas
		}
	case kube.DaemonSets.Kind:
		if d := kube.DaemonSets.Find(p, namespace, name); d != nil {
			selector = d.Spec.Selector
			done = d.Status.ObservedGeneration == d.Generation && min(d.Status.NumberReady, d.Status.UpdatedNumberScheduled) == d.Status.DesiredNumberScheduled
		}
	case kube.Pods.Kind:
		if pod := kube.Pods.Find(p, namespace, name); pod != nil {
			selector, done = &metav1.LabelSelector{MatchLabels: pod.Labels}, podReady(pod)
		}
	case kube.Claims.Kind:
		done = bound(p, namespace, name)
	case dataVolumes.Kind:
		dv := dataVolumes.Find(p, namespace, name)
		done = dv != nil && dv.Status.Phase == imported
	}
	if done {
		return nil
	}
	why := ""
	for _, pod := range kube.Pods.All(p) {
		if selector != nil && pod.Namespace == namespace && hasLabels(pod.Labels, selector.MatchLabels) && !podReady(pod) {
			why = podProblem(pod)
		}
	}
	return fmt.Errorf("%s %s/%s is not ready%s", kind, namespace, name, why)
}

func podProblem(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Status != corev1.ConditionTrue && c.Message != "" {
			return ": " + c.Message
		}
	}
	return ""
}

func hasLabels(labels, wanted map[string]string) bool {
	for key, value := range wanted {
		if labels[key] != value {
			return false
		}
	}
	return true
}

// ownedBy is the metadata of an object that goes with its owner.
func ownedBy[T any](kind kube.Kind[T], owner metav1.Object, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: owner.GetNamespace(), OwnerReferences: kind.Owner(owner)}
}
