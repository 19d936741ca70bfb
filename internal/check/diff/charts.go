package diff

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
)

// Renderer returns the objects that a release's chart installs.
type Renderer func(*tree.Tree, *tree.Release) ([]*build.Object, error)

// CompareCharts adds what changes inside the chart of each release whose version or values change.
func (r *Report) CompareCharts(render Renderer) {
	if r.base == nil {
		return
	}
	before := map[string]*tree.Release{}
	for _, release := range r.base.Releases() {
		before[release.Key()] = release
	}
	for _, now := range r.head.Releases() {
		old := before[now.Key()]
		if old == nil || old.Inputs() == now.Inputs() {
			continue
		}
		was, err := steadily(render, r.base, old)
		var is map[build.ID]*build.Object
		if err == nil {
			is, err = steadily(render, r.head, now)
		}
		if err != nil {
			r.Unknown = append(r.Unknown, fmt.Sprintf("the chart of %s was not compared: %s", now.ID, err))
			continue
		}
		r.Changes = append(r.Changes, chartChanges(was, is, "the chart of "+now.Key())...)
	}
	slices.SortStableFunc(r.Changes, func(a, b Change) int { return cmp.Compare(a.Action, b.Action) })
}

func chartChanges(was, is map[build.ID]*build.Object, owner string) (changes []Change) {
	for id, old := range was {
		change := Change{Action: Pruned, Object: id.String(), Tier: owner, Advice: stakes[id.Kind]}
		switch now := is[id]; {
		case now != nil:
			if change.Action, change.Advice, change.Patch = Changed, "", patch(old, now); change.Patch == "" {
				continue
			}
			// Helm makes a hook anew, and does not update it.
			if reasons := rejections(old, now); len(reasons) > 0 && now.Body.Text("metadata", "annotations", "helm.sh/hook") == "" {
				change.Rejected = strings.Join(reasons, "; ") + ". Keep it with the chart's values, or follow the chart's upgrade notes."
			}
		// Helm never deletes a hook with its release, nor what it took from a chart's crds folder.
		case old.Body.Text("metadata", "annotations", "helm.sh/hook") != "":
			continue
		case old.Body.Text("metadata", "annotations", "helm.sh/resource-policy") == "keep" || strings.Contains(old.File, "/crds/") && !strings.Contains(old.File, "/templates/"):
			change.Action, change.Advice = Abandoned, "It stays in the cluster until you delete it."
		}
		changes = append(changes, change)
	}
	for id, now := range is {
		if was[id] == nil {
			changes = append(changes, Change{Action: Added, Object: id.String(), Tier: owner, Patch: patch(nil, now)})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Object, b.Object) })
	return changes
}

// steadily renders a release twice, and blanks what differs, such as a generated certificate.
// It also drops the labels that repeat the chart's version on every object.
func steadily(render Renderer, t *tree.Tree, release *tree.Release) (map[build.ID]*build.Object, error) {
	objects := map[build.ID]*build.Object{}
	for range 2 {
		rendered, err := render(t, release)
		if err != nil {
			return nil, err
		}
		for _, o := range rendered {
			for _, label := range []string{"helm.sh/chart", "chart", "app.kubernetes.io/version"} {
				delete(o.Body.Map("metadata", "labels"), label)
			}
			if first := objects[o.ID]; first != nil {
				blank(map[string]any(o.Body), map[string]any(first.Body))
			}
			objects[o.ID] = o
		}
	}
	return objects, nil
}

func blank(value, other any) any {
	switch value := value.(type) {
	case map[string]any:
		others, _ := other.(map[string]any)
		for key := range value {
			value[key] = blank(value[key], others[key])
		}
		return value
	case []any:
		if others, _ := other.([]any); len(others) == len(value) {
			for i := range value {
				value[i] = blank(value[i], others[i])
			}
			return value
		}
	}
	if reflect.DeepEqual(value, other) {
		return value
	}
	return "(generated)"
}
