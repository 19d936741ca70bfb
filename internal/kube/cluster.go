package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"coldstart/components/fluxspec"
	"coldstart/internal/observe"
)

// Cluster is what the Kubernetes API holds. A list is nil if it could not be
// read, and empty if its kind is not installed.
type Cluster struct {
	// Err is set when the API did not answer. Nothing else is known then.
	Err error
	// Unread are the lists that got no answer.
	Unread []error

	Nodes   []Object
	KubeVip []corev1.Pod
	// Agents are Cilium's pods, and Cilium their DaemonSet.
	Agents []corev1.Pod
	Cilium []appsv1.DaemonSet
	// Vars and Source hold cluster-vars and the git source, or nothing.
	Vars         []corev1.ConfigMap
	Source       []Object
	Controllers  []appsv1.Deployment
	Tiers        []Object
	Certificates []Object

	// These explain a tier that is not Ready, and are read only when there is one.
	Releases    []Object
	Deployments []appsv1.Deployment
	Pods        []corev1.Pod
	Warnings    []corev1.Event
}

// list returns the reading of one list into items.
func list[T any](items *[]T, path string) func(context.Context, Getter) error {
	return func(ctx context.Context, get Getter) error {
		var answer struct{ Items []T }
		body, err := get(ctx, path)
		if err == nil {
			err = json.Unmarshal(body, &answer)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("GET %s: %w", path, err)
		}
		*items = append([]T{}, answer.Items...)
		return nil
	}
}

// Read returns what get can read of the cluster.
func Read(ctx context.Context, get Getter) *Cluster {
	const (
		flux  = "/namespaces/" + fluxspec.Namespace
		named = "?fieldSelector=metadata.name%3D"
	)
	// This is read from etcd, so that a server which has lost the others does not pass.
	if _, err := get(ctx, "/api/v1/namespaces/kube-system"); err != nil {
		return &Cluster{Err: err}
	}
	c := &Cluster{}
	read := func(lists ...func(context.Context, Getter) error) {
		errs := observe.Each(lists, func(list func(context.Context, Getter) error) error { return list(ctx, get) })
		c.Unread = append(c.Unread, slices.DeleteFunc(errs, func(err error) bool { return err == nil })...)
	}
	read(
		list(&c.Nodes, "/api/v1/nodes"),
		list(&c.KubeVip, "/api/v1/namespaces/kube-system/pods?labelSelector=app.kubernetes.io%2Fname%3Dkube-vip"),
		list(&c.Agents, "/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app%3Dcilium"),
		list(&c.Cilium, "/apis/apps/v1/namespaces/kube-system/daemonsets"+named+"cilium"),
		list(&c.Vars, "/api/v1"+flux+"/configmaps"+named+fluxspec.VarsName),
		list(&c.Source, "/apis/source.toolkit.fluxcd.io/v1"+flux+"/gitrepositories"+named+fluxspec.SourceName),
		list(&c.Controllers, "/apis/apps/v1"+flux+"/deployments"),
		list(&c.Tiers, "/apis/kustomize.toolkit.fluxcd.io/v1"+flux+"/kustomizations"),
		list(&c.Certificates, "/apis/cert-manager.io/v1/certificates"),
	)
	if slices.ContainsFunc(c.Tiers, func(k Object) bool { return k.Ready().Status != "True" }) {
		read(
			list(&c.Releases, "/apis/helm.toolkit.fluxcd.io/v2/helmreleases"),
			list(&c.Deployments, "/apis/apps/v1/deployments"),
			list(&c.Pods, "/api/v1/pods?fieldSelector=status.phase%21%3DSucceeded"),
			list(&c.Warnings, "/api/v1"+flux+"/events?fieldSelector=type%3DWarning,involvedObject.kind%3DKustomization"),
		)
	}
	return c
}

// Object is anything that says whether it is Ready: a Node, or a resource of Flux or cert-manager. Their own
// types would bring in controller-runtime, so it has the fields that are read. encoding/json ignores their case.
type Object struct {
	metav1.ObjectMeta `json:"metadata"`
	// Spec is a Kustomization's, though other objects can be suspended too.
	Spec struct {
		Suspend   bool
		SourceRef struct{ Kind, Name string }
		DependsOn []struct{ Namespace, Name string }
		Patches   []fluxspec.Patch
	}
	Status struct {
		Conditions []metav1.Condition
		// Artifact is the commit that a GitRepository has fetched.
		Artifact struct {
			Revision       string
			LastUpdateTime time.Time
		}
		// History has a Kustomization's latest finished attempt first.
		History               []Attempt
		LastAttemptedRevision string
		// Inventory names each object that a Kustomization has applied, as namespace_name_group_Kind.
		Inventory struct{ Entries []struct{ ID string } }
		// NotAfter and RenewalTime are a Certificate's.
		NotAfter, RenewalTime time.Time
	}
}

// Attempt is one finished reconciliation of a Kustomization.
type Attempt struct {
	LastReconciledStatus string
	Metadata             struct{ Revision string }
}

// Ready returns its Ready condition, or the zero Condition.
func (o Object) Ready() metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(o.Status.Conditions, "Ready"), &metav1.Condition{})
}
