package settings

import (
	"slices"
	"strings"
)

// Taint is one of a node's taints, without its value.
type Taint struct{ Key, Effect string }

func (t Taint) String() string { return t.Key + ":" + t.Effect }

// HardTaints returns the taints that keep a pod off the node unless it tolerates them.
func (m Machine) HardTaints() (taints []Taint) {
	for _, text := range m.Taints {
		pair, effect, _ := strings.Cut(text, ":")
		if key, _, _ := strings.Cut(pair, "="); effect != "PreferNoSchedule" {
			taints = append(taints, Taint{key, effect})
		}
	}
	return taints
}

// UntaintedNodes returns the nodes that any pod may run on.
func (s *Settings) UntaintedNodes() []Node {
	return slices.DeleteFunc(s.Nodes(), func(n Node) bool { return len(n.HardTaints()) > 0 })
}

// FailoverReplicas is two where two nodes can each take a replica, and otherwise one.
func (s *Settings) FailoverReplicas() int { return min(2, max(1, len(s.UntaintedNodes()))) }
