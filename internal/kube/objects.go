package kube

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/components/fluxspec"
)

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
