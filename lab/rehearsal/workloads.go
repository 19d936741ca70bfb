package rehearsal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"coldstart/lab/internal/images"
)

// What a workload's pods run.
const (
	published = "published image"
	assembled = "assembled image"
	standIn   = "stand-in pod"
)

// Workload is the pods of one Deployment, or of another owner, on real k3s.
type Workload struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Image     string `json:"image"`
	Runs      string `json:"runs"`
}

func (r *rehearsal) workloadOf(pod *corev1.Pod) Workload {
	w := Workload{Namespace: pod.Namespace, Name: pod.Name, Image: images.Original(pod.Spec.Containers[0].Image), Runs: assembled}
	if len(pod.OwnerReferences) > 0 {
		w.Name = strings.TrimSuffix(pod.OwnerReferences[0].Name, "-"+pod.Labels["pod-template-hash"])
	}
	if image, _ := r.Registry.Find(w.Image); images.StandsIn(pod) {
		w.Runs = standIn
	} else if image.Published {
		w.Runs = published
	}
	return w
}

// listWorkloads names every pod in the report, and requires the cluster's own to be real.
func (r *rehearsal) listWorkloads(ctx context.Context) error {
	var pods corev1.PodList
	if err := r.Get(ctx, "/api/v1/pods", &pods); err != nil {
		return err
	}
	var all []Workload
	for i := range pods.Items {
		all = append(all, r.workloadOf(&pods.Items[i]))
	}
	slices.SortFunc(all, func(a, b Workload) int {
		return cmp.Or(cmp.Compare(a.Runs, b.Runs), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	r.report.Workloads = slices.Compact(all)
	for _, name := range []string{"kube-vip", "coredns", "source-controller", "kustomize-controller"} {
		if !slices.ContainsFunc(r.report.Workloads, func(w Workload) bool { return w.Name == name && w.Runs != standIn }) {
			return fmt.Errorf("no real pod of %s runs", name)
		}
	}
	return nil
}
