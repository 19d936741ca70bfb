package kube

import (
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The built-in kinds that the lab reads.
var (
	Pods            = Kind[corev1.Pod]{"v1", "Pod", "pods"}
	Nodes           = Kind[corev1.Node]{"v1", "Node", "nodes"}
	Namespaces      = Kind[corev1.Namespace]{"v1", "Namespace", "namespaces"}
	Secrets         = Kind[corev1.Secret]{"v1", "Secret", "secrets"}
	ConfigMaps      = Kind[corev1.ConfigMap]{"v1", "ConfigMap", "configmaps"}
	Services        = Kind[corev1.Service]{"v1", "Service", "services"}
	ServiceAccounts = Kind[corev1.ServiceAccount]{"v1", "ServiceAccount", "serviceaccounts"}
	Claims          = Kind[corev1.PersistentVolumeClaim]{"v1", "PersistentVolumeClaim", "persistentvolumeclaims"}
	Volumes         = Kind[corev1.PersistentVolume]{"v1", "PersistentVolume", "persistentvolumes"}
	Deployments     = Kind[appsv1.Deployment]{"apps/v1", "Deployment", "deployments"}
	StatefulSets    = Kind[appsv1.StatefulSet]{"apps/v1", "StatefulSet", "statefulsets"}
	DaemonSets      = Kind[appsv1.DaemonSet]{"apps/v1", "DaemonSet", "daemonsets"}
	StorageClasses  = Kind[storagev1.StorageClass]{"storage.k8s.io/v1", "StorageClass", "storageclasses"}
	Leases          = Kind[coordinationv1.Lease]{"coordination.k8s.io/v1", "Lease", "leases"}
	CRDs            = Kind[metav1.PartialObjectMetadata]{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions"}
)

// Object is a custom resource, with only the fields that its reader needs.
type Object[Spec, Status any] struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status"`
}

// Custom declares a kind of custom resource.
func Custom[T any](apiVersion, kind, plural string) Kind[T] { return Kind[T]{apiVersion, kind, plural} }

// Owner makes an object's dependants go when it does.
func (k Kind[T]) Owner(owner metav1.Object) []metav1.OwnerReference {
	controller := true
	return []metav1.OwnerReference{{APIVersion: k.APIVersion, Kind: k.Kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: &controller}}
}
