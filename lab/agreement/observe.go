package agreement

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// object is a Kustomization or a HelmRelease.
type object struct {
	Kind     string
	Metadata metav1.ObjectMeta
	Status   struct {
		ObservedGeneration  int64
		LastAppliedRevision string
		Conditions          []metav1.Condition
	}
}

// state is what Flux has made of one revision.
type state struct {
	Items    []object
	revision string
}

func (c Cluster) observe(ctx context.Context, revision string) (state, error) {
	s := state{revision: revision}
	out, err := c.Kubectl(ctx, "get", "kustomizations,helmreleases", "--all-namespaces", "-o", "json")
	if err == nil {
		err = json.Unmarshal([]byte(out), &s)
	}
	return s, err
}

// of reports whether a Kustomization and all that descends from it are Ready, and what those that are not say.
func (s state) of(name string) (converged bool, messages string) {
	found := false
	for _, o := range s.Items {
		isTier := o.Kind == "Kustomization"
		own := isTier && o.Metadata.Name == name
		if found = found || own; !own && o.Metadata.Labels["kustomize.toolkit.fluxcd.io/name"] != name {
			continue
		}
		if isTier && !own {
			_, below := s.of(o.Metadata.Name)
			messages += below
			continue
		}
		switch condition := meta.FindStatusCondition(o.Status.Conditions, ready); {
		case condition == nil:
			messages += "\n  " + o.Metadata.Name + " has no status"
		case condition.Status != metav1.ConditionTrue || o.Status.ObservedGeneration != o.Metadata.Generation ||
			isTier && o.Status.LastAppliedRevision != s.revision:
			messages += "\n  " + o.Metadata.Name + ": " + condition.Message
		}
	}
	return found && messages == "", messages
}
