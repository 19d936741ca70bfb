package doctor

import (
	"slices"
	"time"

	"coldstart/components/fluxspec"
)

// The types in this file are the fields of Kubernetes objects that the doctor
// reads. encoding/json matches their names whatever the case.

// Metadata is an object's identity.
type Metadata struct {
	Namespace, Name   string
	Labels            map[string]string
	CreationTimestamp time.Time
}

// Condition is one line of an object's status.
type Condition struct {
	Type, Status, Reason, Message string
	LastTransitionTime            time.Time
}

// Conditions are all of them.
type Conditions []Condition

// Get returns the condition of a type, or the zero Condition.
func (cs Conditions) Get(conditionType string) Condition {
	if i := slices.IndexFunc(cs, func(c Condition) bool { return c.Type == conditionType }); i >= 0 {
		return cs[i]
	}
	return Condition{}
}

// Object is a Node, GitRepository or HelmRelease.
type Object struct {
	Metadata Metadata
	Spec     struct{ Suspend bool }
	Status   struct {
		Conditions Conditions
		// Artifact is the commit that a GitRepository has fetched.
		Artifact struct {
			Revision       string
			LastUpdateTime time.Time
		}
	}
}

// Ready is its Ready condition.
func (o Object) Ready() Condition { return o.Status.Conditions.Get("Ready") }

// Kustomization is a tier.
type Kustomization struct {
	Metadata Metadata
	Spec     struct {
		Suspend   bool
		SourceRef struct{ Kind, Name string }
		DependsOn []struct{ Namespace, Name string }
		Patches   []fluxspec.Patch
	}
	Status struct {
		Conditions Conditions
		// History has the latest finished attempt first.
		History               []Attempt
		LastAttemptedRevision string
		// Inventory names each applied object as namespace_name_group_Kind.
		Inventory struct{ Entries []struct{ ID string } }
	}
}

// Ready is its Ready condition.
func (k Kustomization) Ready() Condition { return k.Status.Conditions.Get("Ready") }

// Attempt is one finished reconciliation of a tier.
type Attempt struct {
	LastReconciledStatus string
	Metadata             struct{ Revision string }
}

// PodSpec is a pod's, or a template's.
type PodSpec struct {
	NodeName   string
	Containers []struct {
		Name string
		Env  []struct {
			Name, Value string
			ValueFrom   *struct{}
		}
	}
}

// Pod is a pod.
type Pod struct {
	Metadata Metadata
	Spec     PodSpec
	Status   struct {
		Phase                                    string
		Conditions                               Conditions
		InitContainerStatuses, ContainerStatuses []struct {
			Name  string
			State struct {
				Waiting struct{ Reason, Message string }
			}
		}
	}
}

// Workload is a Deployment or a DaemonSet.
type Workload struct {
	Metadata Metadata
	Spec     struct{ Template struct{ Spec PodSpec } }
	Status   struct {
		AvailableReplicas int
		Conditions        Conditions
	}
}

// Event is a warning about an object.
type Event struct {
	InvolvedObject struct{ Name string }
	Message        string
	LastTimestamp  time.Time
}

// ConfigMap is a ConfigMap.
type ConfigMap struct{ Data map[string]string }

// ManagedCertificate is a Certificate of cert-manager.
type ManagedCertificate struct {
	Metadata Metadata
	Status   struct{ NotAfter, RenewalTime time.Time }
}
