// Package diff shows what a change to the repository does to a stack's cluster, and the order in which one comes up.
package diff

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"coldstart/internal/finding"
	"coldstart/internal/render"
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

	base, head *render.Tree
}

// compare fills in the changes between two trees.
func (r *Report) compare(base, head *render.Tree) {
	// Nothing of a tier that does not build is applied or pruned, so it takes no part.
	skip := map[string]bool{}
	for _, tier := range slices.Concat(base.Tiers, head.Tiers) {
		when := "now"
		if head.Tier(tier.Ref()) != tier {
			when = "at " + r.Base
		}
		if problem := tier.Problem(); problem != "" && (when == "now" || !isAbsent(base, tier)) {
			skip[tier.Name()] = true
			r.Unknown = append(r.Unknown, fmt.Sprintf("tier %s was not compared, because it does not build %s: %s", tier.Name(), when, problem))
		}
	}
	before, after := index(base, skip), index(head, skip)
	r.Grants = grantChanges(before, after)
	pairRegenerated(before, after)
	r.Changes = changes(before, after, func(old, now *render.Object) Change {
		switch {
		case old == nil:
			return Change{Action: Added, Tier: now.Tier.Name()}
		case now != nil:
			return update(old, now, head)
		case prunes(old, head):
			return Change{Action: Pruned, Tier: old.Tier.Name()}
		}
		return Change{Action: Abandoned, Tier: old.Tier.Name()}
	})
	r.compareRemotes(base, head, "is gone; whatever only it held may be pruned", skip)
	r.compareRemotes(head, base, "is new, and its objects are not shown", skip)
}

// isAbsent reports whether a tier of today's graph had no folder yet in an earlier tree.
func isAbsent(base *render.Tree, tier *render.Tier) bool {
	return tier.Failure != nil && !base.Repo.IsDir(tier.Dir())
}

type objects map[render.ID]*render.Object

// changes lists what differs between two sets of objects. judge says what happens to each, of which one side may be nil.
func changes(before, after objects, judge func(old, now *render.Object) Change) (all []Change) {
	either := maps.Clone(before)
	maps.Copy(either, after)
	for id, o := range either {
		c := judge(before[id], after[id])
		c.Object, c.Patch = o.String(), patch(before[id], after[id])
		switch c.Action {
		case Pruned:
			c.Advice = stakes[o.Kind]
		case Abandoned:
			c.Advice = "It stays in the cluster until you delete it."
		}
		if c.Action != Changed || c.Patch != "" {
			all = append(all, c)
		}
	}
	slices.SortFunc(all, func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Action, b.Action), cmp.Compare(a.Tier, b.Tier), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Patch, b.Patch))
	})
	return all
}

// patch is the difference between two manifests, of which old may be nil. A Secret shows which keys changed, and no value.
func patch(old, now *render.Object) string {
	if now == nil || old != nil && reflect.DeepEqual(old.Body, now.Body) {
		return ""
	}
	before, after := "", now.YAML(nil)
	if old != nil {
		before, after = old.YAML(nil), now.YAML(old.Body)
	}
	return unified(before, after)
}

func unified(before, after string) string {
	var out strings.Builder
	for i, line := range strings.Split(udiff.Unified("", "", before, after), "\n") {
		// The names of the files and the numbers of the lines mean nothing here.
		if strings.HasPrefix(line, "@@") {
			line = "@@"
		}
		if i > 2 && line != "" {
			out.WriteString(finding.OneLine(line) + "\n")
		}
	}
	return out.String()
}

func index(t *render.Tree, skip map[string]bool) objects {
	all := objects{}
	for _, o := range t.Objects {
		if !skip[o.Tier.Name()] {
			all[o.ID] = cmp.Or(all[o.ID], o)
		}
	}
	return all
}

// pairRegenerated files each generated ConfigMap or Secret under the name of its successor.
// The hash in the name changes with the contents, but to the reader it is one object.
func pairRegenerated(before, after objects) {
	stem := func(id render.ID) render.ID { id.Name = id.Stem(); return id }
	gone := objects{}
	for id, o := range before {
		if after[id] == nil && stem(id) != id && (id.Type() == "ConfigMap" || id.Type() == "Secret") {
			gone[stem(id)] = o
		}
	}
	for id := range after {
		if old := gone[stem(id)]; old != nil && before[id] == nil && stem(id) != id {
			before[id], gone[stem(id)] = old, nil
			delete(before, old.ID)
		}
	}
}

// prunes reports whether an object's tier deletes it once it is gone from the
// tier. It is the live object's marks that count, and so those of the base.
// Until the next up the tier's old spec is in force, and after it the new one.
func prunes(old *render.Object, head *render.Tree) bool {
	now := head.Tier(old.Tier.Ref())
	if now == nil && old.Tier.Spec.DeletionPolicy == "Orphan" {
		return false
	}
	return (old.Tier.Spec.Prune || now != nil && now.Spec.Prune) && !old.Marked("prune", "disabled") && !old.Skipped()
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

func update(old, now *render.Object, head *render.Tree) Change {
	change := Change{Action: Changed, Tier: now.Tier.Name()}
	if !reflect.DeepEqual(old.Body, now.Body) {
		change.judge(old, now)
	}
	if old.Tier.Name() == now.Tier.Name() {
		return change
	}
	change.Action, change.Tier = min(Moved, change.Action), old.Tier.Name()+" → "+now.Tier.Name()
	// A tier that waits for the new owner finds the object relabelled, and leaves it alone.
	if prunes(old, head) && old.ID == now.ID && !waitsFor(head, head.Tier(old.Tier.Ref()), now.Tier, map[*render.Tier]bool{}) {
		risk := strings.TrimSpace(fmt.Sprintf("Tier %s can prune it before tier %s takes it over. %s", old.Tier.Name(), now.Tier.Name(), stakes[old.Kind]))
		change.Action, change.Advice = Recreated, risk+" First merge the annotation kustomize.toolkit.fluxcd.io/prune: disabled on it, then move it."
	}
	return change
}

func waitsFor(t *render.Tree, tier, other *render.Tier, seen map[*render.Tier]bool) bool {
	if tier == nil || seen[tier] {
		return false
	}
	seen[tier] = true
	return slices.ContainsFunc(t.DependsOn(tier), func(dep *render.Tier) bool { return dep == other || waitsFor(t, dep, other, seen) })
}

// compareRemotes notes the remote bases that one tree has and another lacks.
func (r *Report) compareRemotes(one, other *render.Tree, note string, skip map[string]bool) {
	for _, tier := range one.Tiers {
		theirs := cmp.Or(other.Tier(tier.Ref()), &render.Tier{}).Remotes
		for _, remote := range tier.Remotes {
			if !skip[tier.Name()] && !slices.ContainsFunc(theirs, func(r render.Remote) bool { return r.URL == remote.URL }) {
				r.Unknown = append(r.Unknown, "the remote base "+remote.URL+" in tier "+tier.Name()+" "+note)
			}
		}
	}
}
