package cluster

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// conditioned is the status that most operators write.
type conditioned struct {
	Conditions []metav1.Condition `json:"conditions"`
}

func (c conditioned) is(kind string) bool { return meta.IsStatusConditionTrue(c.Conditions, kind) }

// unread stands for a spec or status that a stand-in does not look at.
type unread struct{}

// condition is True when there is no problem. It is dated at the object's creation, so
// that the same verdict is the same status and is not written again.
func condition(object metav1.Object, kind string, problem error) metav1.Condition {
	c := metav1.Condition{
		Type: kind, Status: metav1.ConditionTrue, Reason: kind, ObservedGeneration: object.GetGeneration(),
		LastTransitionTime: metav1.NewTime(object.GetCreationTimestamp().Truncate(time.Second)),
	}
	if problem != nil {
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, "Pending", problem.Error()
	}
	return c
}

func verdict(object metav1.Object, kind string, problem error) conditioned {
	return conditioned{[]metav1.Condition{condition(object, kind, problem)}}
}

// plainVerdict is for a kind whose schema has no observedGeneration in its conditions.
func plainVerdict(object metav1.Object, kind string, problem error) conditioned {
	status := verdict(object, kind, problem)
	status.Conditions[0].ObservedGeneration = 0
	return status
}

// named is a reference to another object.
type named struct {
	Kind      string `json:"kind,omitempty"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}
