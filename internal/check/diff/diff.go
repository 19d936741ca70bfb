// Package diff shows what a change to the repository does to a stack's cluster.
package diff

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"coldstart/internal/check/build"
	"coldstart/internal/check/render"
	"coldstart/internal/check/tree"
)

// Action is what happens to an object. The order is that of the report: what can lose data comes first.
type Action int

// The actions.
const (
	// Recreated objects are replaced by force, or move to another tier while the one they leave may prune them first.
	Recreated Action = iota
	Pruned
	// Abandoned objects leave git but stay in the cluster.
	Abandoned
	Moved
	Changed
	Added
)

func (a Action) String() string {
	return [...]string{"deleted on the way", "pruned", "left behind", "moved", "changed", "added"}[a]
}

// Change is one object's fate.
type Change struct {
	Action Action
	Object string
	// Tier is "a → b" for an object that moves.
	Tier string
	// Advice says what is at stake, and what to do about it.
	Advice string
	// Rejected says why the cluster will refuse the change, which then stalls its whole tier.
	Rejected string
	// Patch is a unified diff without secret values.
	Patch string
}

// Report is everything that a change does.
type Report struct {
	Stack, Base string
	// NeedsUp lists what takes effect only at the next pulumi up.
	NeedsUp []string
	// Unknown lists what could not be compared.
	Unknown []string
	// Grants lists what apps gain or lose of their nodes.
	Grants  []string
	Changes []Change

	base, head *tree.Tree
}

// compare fills in the changes between two trees.
func (r *Report) compare(base, head *tree.Tree) {
	// Nothing of a tier that does not build is applied or pruned, so it takes no part.
	skip := map[string]bool{}
	for _, side := range []struct {
		tree *tree.Tree
		when string
	}{{base, "at " + r.Base}, {head, "now"}} {
		for _, tier := range side.tree.Tiers {
			if side.tree == base && tier.Failure != nil && !base.Repo.IsDir(cleanPath(tier)) {
				continue // A new tier, which tierChanges reports.
			}
			if problem := render.Problem(tier); problem != "" {
				skip[tier.Name()] = true
				r.Unknown = append(r.Unknown, fmt.Sprintf("tier %s was not compared, because it does not build %s: %s", tier.Name(), side.when, problem))
			}
		}
	}
	before, after := index(base, skip), index(head, skip)
	r.Grants = grantChanges(before, after)
	renamed := regenerated(before, after)
	for id, old := range before {
		now, kept := after[id]
		if successor, ok := renamed[id]; ok {
			now, kept = after[successor], true
			delete(after, successor)
		}
		if !kept {
			r.Changes = append(r.Changes, removal(old, head))
		} else if change, differs := update(old, now, head); differs {
			r.Changes = append(r.Changes, change)
		}
	}
	for id, now := range after {
		if _, existed := before[id]; !existed {
			r.Changes = append(r.Changes, Change{Action: Added, Object: id.String(), Tier: now.Tier.Name(), Patch: patch(nil, now.Object)})
		}
	}
	slices.SortFunc(r.Changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Action, b.Action), cmp.Compare(a.Tier, b.Tier), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Patch, b.Patch))
	})
	r.compareRemotes(base, head, skip)
}

func index(t *tree.Tree, skip map[string]bool) map[build.ID]tree.Placed {
	objects := map[build.ID]tree.Placed{}
	for _, tier := range t.Tiers {
		for _, o := range tier.Objects {
			if _, taken := objects[o.ID]; !taken && !skip[tier.Name()] {
				objects[o.ID] = tree.Placed{Object: o, Tier: tier}
			}
		}
	}
	return objects
}

var generatedName = regexp.MustCompile(`^(.+)-[bcdfghkmt2456789]{10}$`)

// regenerated pairs each generated ConfigMap or Secret with its successor. The
// hash in the name changes with the contents, but to the reader it is one object.
func regenerated(before, after map[build.ID]tree.Placed) map[build.ID]build.ID {
	stems := func(of, notIn map[build.ID]tree.Placed) map[build.ID]build.ID {
		found := map[build.ID]build.ID{}
		for id := range of {
			m := generatedName.FindStringSubmatch(id.Name)
			if _, both := notIn[id]; !both && m != nil && (id.Type() == "ConfigMap" || id.Type() == "Secret") {
				found[build.ID{Kind: id.Kind, Namespace: id.Namespace, Name: m[1]}] = id
			}
		}
		return found
	}
	pairs, successors := map[build.ID]build.ID{}, stems(after, before)
	for stem, id := range stems(before, after) {
		if successor, ok := successors[stem]; ok {
			pairs[id] = successor
		}
	}
	return pairs
}

// prunes reports whether an object's tier deletes it once it is gone from the
// tier. It is the live object's marks that count, and so those of the base.
// Until the next up the tier's old spec is in force, and after it the new one.
func prunes(old tree.Placed, head *tree.Tree) bool {
	now := head.Tier(old.Tier.Ref())
	if now == nil && old.Tier.Spec.DeletionPolicy == "Orphan" {
		return false
	}
	return (old.Tier.Spec.Prune || now != nil && now.Spec.Prune) &&
		!old.Marked("prune", "disabled") && !old.Marked("reconcile", "disabled") && !old.Marked("ssa", "ignore")
}

// stakes says what goes with an object that is deleted.
var stakes = map[string]string{
	"Namespace":                "Everything in it is deleted too.",
	"PersistentVolumeClaim":    "Its volume is released.",
	"DataVolume":               "Its disk is released.",
	"VirtualMachine":           "The VM is stopped and removed.",
	"Cluster":                  "The database and its claims are deleted.",
	"CustomResourceDefinition": "Every object of its kind is deleted too.",
	"HelmRelease":              "The chart is uninstalled.",
}

func removal(old tree.Placed, head *tree.Tree) Change {
	change := Change{Action: Abandoned, Object: old.String(), Tier: old.Tier.Name(), Advice: "It stays in the cluster until you delete it."}
	if prunes(old, head) {
		change.Action, change.Advice = Pruned, stakes[old.Kind]
	}
	return change
}

func update(old, now tree.Placed, head *tree.Tree) (Change, bool) {
	change := Change{Action: Changed, Object: now.String(), Tier: now.Tier.Name()}
	if !reflect.DeepEqual(old.Body, now.Body) {
		change.Patch = patch(old.Object, now.Object)
		change.judge(old, now)
	}
	if old.Tier.Name() == now.Tier.Name() {
		return change, change.Patch != ""
	}
	change.Action, change.Tier = min(Moved, change.Action), old.Tier.Name()+" → "+now.Tier.Name()
	// A tier that waits for the new owner finds the object relabelled, and leaves it alone.
	if prunes(old, head) && old.ID == now.ID && !waitsFor(head, head.Tier(old.Tier.Ref()), now.Tier, map[*tree.Tier]bool{}) {
		change.Action = Recreated
		change.Advice = fmt.Sprintf("Tier %s can prune it before tier %s takes it over. ", old.Tier.Name(), now.Tier.Name())
		if stakes[old.Kind] != "" {
			change.Advice += stakes[old.Kind] + " "
		}
		change.Advice += "First merge the annotation kustomize.toolkit.fluxcd.io/prune: disabled on it, then move it."
	}
	return change, true
}

func waitsFor(t *tree.Tree, tier, other *tree.Tier, seen map[*tree.Tier]bool) bool {
	if tier == nil || seen[tier] {
		return false
	}
	seen[tier] = true
	return slices.ContainsFunc(t.DependsOn(tier), func(dep *tree.Tier) bool { return dep == other || waitsFor(t, dep, other, seen) })
}

func (r *Report) compareRemotes(base, head *tree.Tree, skip map[string]bool) {
	remotes := func(t *tree.Tree) map[string]bool {
		found := map[string]bool{}
		for _, tier := range t.Tiers {
			for _, remote := range tier.Remotes {
				if !skip[tier.Name()] {
					found[remote.URL+" in tier "+tier.Name()] = true
				}
			}
		}
		return found
	}
	before, after := remotes(base), remotes(head)
	for _, remote := range slices.Sorted(maps.Keys(before)) {
		if !after[remote] {
			r.Unknown = append(r.Unknown, "the remote base "+remote+" is gone; whatever only it held may be pruned")
		}
	}
	for _, remote := range slices.Sorted(maps.Keys(after)) {
		if !before[remote] {
			r.Unknown = append(r.Unknown, "the remote base "+remote+" is new, and its objects are not shown")
		}
	}
}
