package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"coldstart/components/fluxspec"
)

// MaxTiers is how many Kustomizations are followed.
const MaxTiers = 5000

// Entry follows the folder that Flux was bootstrapped with, in the repository at root.
func Entry(root, entry string) (*Tree, error) {
	t, err := open(root, entry)
	if err != nil {
		return nil, err
	}
	entry = Clean(entry)
	plain := Build(t.Repo, Overlay{Path: entry}) // A failure recurs, and is recorded, when the tier is built.
	t.findOwnSources(entry, plain.Objects)

	self := kustomization("(entry)", entry, Fields{
		"path": entry, "decryption": map[string]any{}, "sourceRef": map[string]any{"kind": "GitRepository", "name": fluxspec.SourceName},
	})
	i := slices.IndexFunc(plain.Objects, func(o *Object) bool {
		return o.Type() == KustomizationType && t.local[sourceOf(o)] && t.inRepository(sourceOf(o), o.Spec().Text("path")) == entry
	})
	if i >= 0 {
		self = plain.Objects[i]
		delete(t.guessed, sourceOf(self))
	}
	tier := t.add(self, nil)
	tier.Implied = i < 0
	// With nothing laid over its folder, the tier need not be built again.
	if plain.Failure == nil && !tier.settled && reflect.DeepEqual(tier.Spec.Overlay, Overlay{Path: tier.Spec.Path}) && !isPackage(tier.Source()) {
		tier.Built, tier.built = plain, true
	}
	t.discover()
	usual := inFlux("Kustomization", fluxspec.SourceName)
	t.tiers[usual] = cmp.Or(t.tiers[usual], tier)
	return t, nil
}

// open returns a tree without tiers, with what is known and recorded for a stack or an entry folder.
func open(root, stackOrEntry string) (t *Tree, err error) {
	if _, err := os.ReadDir(root); err != nil {
		return nil, err
	}
	t = &Tree{
		Repo: NewSource(os.DirFS(root)), InventoryFile: InventoryPath(stackOrEntry), tiers: map[Ref]*Tier{}, objects: map[Ref]*Object{},
		types: map[string][]*Object{}, scopes: map[string]Scope{}, secretKeys: map[Ref][]string{},
		local: map[Ref]bool{}, guessed: map[Ref]bool{}, contents: map[Ref]*Source{}, packaged: ".",
	}
	own, err := t.Repo.ownFile(KnowledgeFile)
	if err != nil {
		return nil, err
	}
	if t.Known, err = loadKnowledge(own); err != nil {
		return nil, err
	}
	usual := fluxspec.SourceName
	for _, ref := range append(t.Known.Before.Sources, inFlux("GitRepository", usual), inFlux("OCIRepository", usual), inFlux("Bucket", usual)) {
		t.local[ref] = true
	}
	t.Inventory, err = LoadInventory(t.Repo, stackOrEntry)
	return t, err
}

func inFlux(kind, name string) Ref { return Ref{kind, fluxspec.Namespace, name} }

// kustomization is one in Flux's namespace that no manifest describes.
func kustomization(name, file string, spec map[string]any) *Object {
	return NewObject(Fields{
		"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
		"metadata": map[string]any{"name": name, "namespace": fluxspec.Namespace}, "spec": spec,
	}, file)
}

// add records a Kustomization that parent applies.
func (t *Tree) add(o *Object, parent *Tier) *Tier {
	if tier := t.tiers[o.Ref()]; tier != nil {
		if len(tier.Parents) > 0 && parent != tier {
			tier.Parents = append(tier.Parents, parent)
		}
		return tier
	}
	self := *o
	tier := &Tier{Object: &self}
	self.Tier = tier
	err := o.Body.Map("spec").Decode(&tier.Spec)
	if parent != nil {
		tier.Parents = []*Tier{parent}
	}
	switch {
	case err != nil && !o.Body.Contains("${"):
		tier.Failure = &BuildError{Reason: "the API server refuses its spec: " + typeError(err)}
	case tier.repeats() > 2:
		tier.Failure = &BuildError{Reason: "its folder includes itself without end, under a new name each time"}
	case tier.Spec.Suspend:
		// Flux does not build it, so a failure is no fault.
		tier.Unread, tier.Intended = "it is suspended", Build(t.Repo, tier.Spec.Overlay).Objects
	case tier.Spec.KubeConfig != nil:
		tier.Unread = "it applies to another cluster"
	case Unresolved(tier.Spec.Path) && parent != nil && parent.Variables == nil && !parent.Implied:
		tier.Failure = &BuildError{Reason: fmt.Sprintf("its path %s holds a variable, but tier %q, which applies it, does not substitute", tier.Spec.Path, parent.Name())}
	case Unresolved(tier.Spec.Path):
		tier.Unread = "its path holds a variable whose value is not in the repository"
	}
	tier.settled = tier.Failure != nil || tier.Unread != ""
	t.Tiers, t.tiers[tier.Ref()] = append(t.Tiers, tier), tier
	return tier
}

// repeats counts the ancestors that build the same folder.
func (t *Tier) repeats() (n int) {
	for at := t; len(at.Parents) > 0; {
		if at = at.Parents[0]; at.Dir() == t.Dir() && at.Source().Name == t.Source().Name {
			n++
		}
	}
	return n
}

// discover settles every tier. A tier's source and variables may come from a
// tier that is not built yet, so each waits for them for as long as others advance.
func (t *Tree) discover() {
	for advanced := true; advanced && len(t.Tiers) <= MaxTiers; {
		advanced = t.sweep(false) || t.settleOneWaiting() || t.sweep(true)
	}
	if len(t.Tiers) > MaxTiers {
		root := t.Tiers[0]
		*root = Tier{Object: root.Object, Spec: Spec{SourceRef: root.Spec.SourceRef}}
		root.Failure = &BuildError{Reason: fmt.Sprintf("it leads to more than the limit of %d Kustomizations", MaxTiers)}
		t.Tiers, t.tiers = t.Tiers[:1], map[Ref]*Tier{root.Ref(): root}
	}
	for _, tier := range t.Tiers {
		for _, o := range tier.Objects {
			// kustomize puts a namespace on every kind that it does not know.
			if t.Scope(o) == ClusterWide {
				o.Namespace = ""
			}
			t.index(o)
		}
		if t.Inventory.Remotes[tier.SourceURL].Revision != t.Revision(tier) {
			delete(t.Inventory.Remotes, tier.SourceURL)
		}
	}
	t.resolveReleases()
}

// sweep advances every tier that it can, and reports whether any did.
func (t *Tree) sweep(force bool) (advanced bool) {
	for i := 0; i < len(t.Tiers) && len(t.Tiers) <= MaxTiers; i++ {
		if tier := t.Tiers[i]; !tier.settled && t.advance(tier, force) {
			advanced = true
		}
	}
	return advanced
}

// settleOneWaiting settles one waiting tier that may hold what the others wait for.
func (t *Tree) settleOneWaiting() bool {
	wanted := map[string]bool{}
	for _, tier := range t.Tiers {
		if tier.settled {
			continue
		}
		if !tier.built {
			wanted[tier.Source().Name] = true
		} else {
			for _, from := range tier.Spec.PostBuild.SubstituteFrom {
				wanted[from.Name] = wanted[from.Name] || t.Find(from.In(tier.Object.Namespace)) == nil
			}
		}
	}
	i := slices.IndexFunc(t.Tiers, func(tier *Tier) bool {
		return !tier.settled && slices.ContainsFunc(tier.Objects, func(o *Object) bool {
			return wanted[o.Name] || o.Type() == KustomizationType || o.Type() == GeneratorType
		})
	})
	return i >= 0 && t.advance(t.Tiers[i], true)
}

func (t *Tree) advance(tier *Tier, force bool) (advanced bool) {
	if !tier.built {
		if !force && !t.knowsSource(tier.Source(), map[Ref]bool{}) {
			return false
		}
		t.build(tier)
		advanced = true
	}
	if !tier.settled && (t.readVariables(tier) || force) {
		t.settle(tier)
	}
	return advanced || tier.settled
}

func (t *Tree) build(tier *Tier) {
	tier.built = true
	src, dir := t.Files(tier.Source()), tier.Dir()
	if src == nil {
		tier.settled, tier.Unread = true, "its source "+tier.Source().String()+" is not this repository"
		if url := t.Find(tier.Source()).Spec().Text("url"); url != "" {
			tier.SourceURL = Redact(url) + "/" + dir
		}
	} else if url, elsewhere := src.Elsewhere(dir); elsewhere {
		tier.settled, tier.Unread, tier.SourceURL = true, "its folder comes from another repository", Redact(url)
	} else if tier.Built = Build(src, tier.Spec.Overlay); tier.Failure != nil {
		tier.Intended = Loose(src, dir, "")
	}
}

// settle gives a tier's objects their final form, and follows those that lead to other tiers.
func (t *Tree) settle(tier *Tier) {
	tier.settled, tier.Reads = true, map[string]bool{}
	// Flux skips these, as it does kustomize's own files.
	tier.Objects = slices.DeleteFunc(tier.Objects, func(o *Object) bool { return o.Group == "kustomize.config.k8s.io" })
	for i, o := range tier.Objects {
		o = tier.substitute(o)
		if common := tier.Object.Spec().Map("commonMetadata"); common != nil {
			o.Body["metadata"] = Merge(o.Body.Map("metadata"), common)
		}
		o.Tier, tier.Objects[i] = tier, o
		t.objects[o.Ref()] = cmp.Or(t.objects[o.Ref()], o)
		switch name, keys := secretKeys(o); {
		case len(keys) > 0:
			t.secretKeys[Ref{"Secret", o.Namespace, name}] = keys
		case o.IsCRD():
			t.scopes[o.Defines()] = Scope(o.Spec().Text("scope"))
		case o.Type() == KustomizationType:
			t.add(o, tier)
		case o.Type() == GeneratorType:
			for _, artifact := range o.Spec().Items("artifacts") {
				t.objects[Ref{"ExternalArtifact", o.Namespace, artifact.Text("name")}] = o
			}
		}
	}
}

// typeError words an error of Fields.Decode for someone who wrote YAML.
func typeError(err error) string {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return fmt.Sprintf("%s cannot hold a value of type %s", strings.TrimPrefix(mismatch.Field, "Overlay."), kind)
	}
	return err.Error()
}
