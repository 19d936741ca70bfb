// Package tree discovers everything that Flux would apply from a repository:
// it builds each Kustomization, substitutes its variables, and follows the
// Kustomizations that come out of it.
package tree

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"coldstart/components/fluxspec"
	"coldstart/internal/check/build"
	"coldstart/internal/check/inventory"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/source"
)

// MaxTiers is how many Kustomizations are followed.
const MaxTiers = 5000

// Ref names an object without its API group, as Flux's references do.
type Ref = knowledge.Ref

// Tree is the tiers of one cluster, parents before children.
type Tree struct {
	Tiers []*Tier
	Known *knowledge.Base
	Repo  *source.Source
	// Inventory is what is recorded of the charts and remote bases. It may be empty.
	Inventory inventory.File

	tiers   map[Ref]*Tier
	objects map[Ref][]Placed
	sources sources
	// secretKeys are the keys of the Secrets that operators will make, where their objects list them.
	secretKeys map[Ref][]string
}

// Placed is an object and the tier that applies it.
type Placed struct {
	*build.Object
	Tier *Tier
}

// Tier is one Flux Kustomization and what it applies.
type Tier struct {
	// Object is the Kustomization itself.
	Object *build.Object
	Spec   Spec
	// Parents are the tiers that apply it: none if it exists before Flux starts.
	Parents []*Tier
	// Implied marks an entry folder that no Kustomization in the repository describes.
	Implied bool

	Objects []*build.Object
	Remotes []build.Remote
	// Failure is why it does not build. Objects then holds what builds without the broken
	// files, Lost the names and text of those, and Intended the objects that its files mention.
	Failure  *build.Error
	Lost     string
	Intended []*build.Object
	// Unread is why it was not built, and SourceURL where its manifests are instead.
	Unread, SourceURL string

	// Variables is nil when the tier does not substitute.
	Variables map[string]string
	// Reads holds the variables that its objects use without a default.
	Reads map[string]bool
	// Opaque are the sources of variables whose keys cannot be seen.
	Opaque []Ref
	Faults []Fault

	built, settled bool
}

// Fault is an object that cannot be applied as it stands.
type Fault struct {
	Object *build.Object
	// Undefined names variables with no value. Otherwise Err says what is wrong.
	Undefined []string
	Err       error
}

// Ref is how other objects refer to the tier.
func (t *Tier) Ref() Ref { return knowledge.RefTo(t.Object.ID) }

// Name is namespace/name, or just the name in Flux's own namespace.
func (t *Tier) Name() string {
	if t.Object.Namespace == fluxspec.Namespace || t.Object.Namespace == "" {
		return t.Object.Name
	}
	return t.Object.Namespace + "/" + t.Object.Name
}

// Source is the tier's GitRepository, OCIRepository, Bucket or ExternalArtifact.
func (t *Tier) Source() Ref { return t.Spec.SourceRef.In(t.Object.Namespace) }

// Tier returns the Kustomization that ref names, or nil.
func (t *Tree) Tier(ref Ref) *Tier { return t.tiers[ref] }

// Find returns the objects that ref names, once for each tier that applies one.
func (t *Tree) Find(ref Ref) []Placed { return t.objects[ref] }

// DependsOn returns those of a tier's dependencies that exist.
func (t *Tree) DependsOn(tier *Tier) []*Tier {
	var found []*Tier
	for _, d := range tier.Spec.DependsOn {
		if dep := t.tiers[d.As("Kustomization").In(tier.Object.Namespace)]; dep != nil {
			found = append(found, dep)
		}
	}
	return found
}

func newTree(repo *source.Source, known *knowledge.Base) *Tree {
	return &Tree{
		Known: known, Repo: repo, tiers: map[Ref]*Tier{}, objects: map[Ref][]Placed{},
		secretKeys: map[Ref][]string{}, sources: newSources(repo, known),
	}
}

// Load follows Kustomizations that exist before Flux starts.
func Load(repo *source.Source, known *knowledge.Base, kustomizations []*build.Object) *Tree {
	t := newTree(repo, known)
	for _, o := range kustomizations {
		t.add(o, nil)
	}
	t.discover()
	return t
}

// LoadEntry follows the folder that Flux was bootstrapped with.
func LoadEntry(repo *source.Source, known *knowledge.Base, entry string) *Tree {
	t := newTree(repo, known)
	entry = source.Clean(entry)
	result, err := build.Run(repo, build.Spec{Path: entry}) // A failure recurs, and is recorded, when the tier is built.
	t.sources.findPackaged(entry, result.Objects)
	t.sources.guess(result.Objects)

	root := build.NewObject(build.Fields{
		"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
		"metadata": map[string]any{"name": "(entry)", "namespace": fluxspec.Namespace},
		"spec": map[string]any{
			"path": entry, "decryption": map[string]any{},
			"sourceRef": map[string]any{"kind": "GitRepository", "name": fluxspec.SourceName},
		},
	}, entry)
	self := slices.IndexFunc(result.Objects, func(o *build.Object) bool {
		return o.Type() == KustomizationType && t.sources.local[sourceOf(o)] &&
			t.sources.inRepository(sourceOf(o), o.Body.Text("spec", "path")) == entry
	})
	if self >= 0 {
		root = result.Objects[self]
		delete(t.sources.guessed, sourceOf(root))
	}
	tier := t.add(root, nil)
	if tier.Implied = self < 0; err == nil && (tier.Implied || tier.buildsPlainly()) && !tier.settled {
		tier.Objects, tier.Remotes, tier.built = result.Objects, result.Remotes, true
	}
	t.discover()
	if usual := (Ref{Kind: "Kustomization", Namespace: fluxspec.Namespace, Name: fluxspec.SourceName}); t.tiers[usual] == nil {
		t.tiers[usual] = tier
	}
	return t
}

// buildsPlainly reports whether the tier is just its folder of the repository, with nothing laid over it.
func (t *Tier) buildsPlainly() bool {
	return reflect.DeepEqual(t.Spec.Spec, build.Spec{Path: t.Spec.Path}) && !isPackage(t.Source())
}

// Promise records that tier will apply an object which is not in the repository yet.
func (t *Tree) Promise(tier *Tier, o *build.Object) {
	if ref := knowledge.RefTo(o.ID); len(t.objects[ref]) == 0 {
		tier.Objects, t.objects[ref] = append(tier.Objects, o), []Placed{{o, tier}}
	}
}

func sourceOf(o *build.Object) Ref {
	ref := o.Body.Map("spec", "sourceRef")
	return Ref{Kind: ref.Text("kind"), Namespace: cmp.Or(ref.Text("namespace"), o.Namespace), Name: ref.Text("name")}
}

// add records a Kustomization that parent applies.
func (t *Tree) add(o *build.Object, parent *Tier) *Tier {
	if tier := t.tiers[knowledge.RefTo(o.ID)]; tier != nil {
		if len(tier.Parents) > 0 && parent != tier {
			tier.Parents = append(tier.Parents, parent)
		}
		return tier
	}
	tier := &Tier{Object: o}
	err := o.Body.Map("spec").Decode(&tier.Spec)
	if parent != nil {
		tier.Parents = []*Tier{parent}
	}
	switch {
	case err != nil && !o.Body.Contains("${"):
		tier.Failure = &build.Error{Reason: "the API server refuses its spec: " + TypeError(err)}
	case tier.repeats() > 2:
		tier.Failure = &build.Error{Reason: "its folder includes itself without end, under a new name each time"}
	case tier.Spec.Suspend:
		result, _ := build.Run(t.Repo, tier.Spec.Spec) // Flux does not build it, so a failure is no fault.
		tier.Unread, tier.Intended = "it is suspended", result.Objects
	case tier.Spec.KubeConfig != nil:
		tier.Unread = "it applies to another cluster"
	case build.Unresolved(tier.Spec.Path) && parent != nil && parent.Variables == nil && !parent.Implied:
		tier.Failure = &build.Error{Reason: fmt.Sprintf("its path %s holds a variable, but tier %q, which applies it, does not substitute", tier.Spec.Path, parent.Name())}
	case build.Unresolved(tier.Spec.Path):
		tier.Unread = "its path holds a variable whose value is not in the repository"
	}
	tier.settled = tier.Failure != nil || tier.Unread != ""
	t.Tiers, t.tiers[tier.Ref()] = append(t.Tiers, tier), tier
	return tier
}

// repeats counts the ancestors that build the same folder.
func (t *Tier) repeats() (n int) {
	for at := t; len(at.Parents) > 0; {
		if at = at.Parents[0]; source.Clean(at.Spec.Path) == source.Clean(t.Spec.Path) && at.Source().Name == t.Source().Name {
			n++
		}
	}
	return n
}
