package tree

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"coldstart/internal/check/build"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/source"
)

// discover settles every tier. A tier's source and variables may come from a
// tier that is not built yet, so each waits for them for as long as others advance.
func (t *Tree) discover() {
	for advanced := true; advanced && len(t.Tiers) <= MaxTiers; {
		advanced = t.sweep(false) || t.settleOneWaiting() || t.sweep(true)
	}
	if len(t.Tiers) > MaxTiers {
		root := &Tier{Object: t.Tiers[0].Object, Spec: Spec{SourceRef: t.Tiers[0].Spec.SourceRef}}
		root.Failure = &build.Error{Reason: fmt.Sprintf("it leads to more than the limit of %d Kustomizations", MaxTiers)}
		t.Tiers, t.tiers = []*Tier{root}, map[Ref]*Tier{root.Ref(): root}
	}
	t.dropNamespaces()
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
		} else if tier.Spec.PostBuild != nil {
			for _, from := range tier.Spec.PostBuild.SubstituteFrom {
				wanted[from.Name] = wanted[from.Name] || len(t.Find(from.In(tier.Object.Namespace))) == 0
			}
		}
	}
	i := slices.IndexFunc(t.Tiers, func(tier *Tier) bool {
		return !tier.settled && slices.ContainsFunc(tier.Objects, func(o *build.Object) bool {
			return wanted[o.Name] || o.Type() == KustomizationType || o.Type() == generatorType
		})
	})
	return i >= 0 && t.advance(t.Tiers[i], true)
}

func (t *Tree) advance(tier *Tier, force bool) (advanced bool) {
	if !tier.built {
		t.sources.complete = force
		src, decided := t.contents(tier.Source())
		if !decided && !force {
			return false
		}
		t.build(tier, src)
		advanced = true
	}
	if tier.settled {
		return true
	}
	if complete := t.readVariables(tier); !complete && !force {
		return advanced
	}
	t.settle(tier)
	return true
}

func (t *Tree) build(tier *Tier, src *source.Source) {
	tier.built = true
	if src == nil {
		tier.settled, tier.Unread = true, "its source "+tier.Source().String()+" is not this repository"
		if placed := t.Find(tier.Source()); len(placed) > 0 {
			tier.SourceURL = build.Redact(placed[0].Body.Text("spec", "url")) + "/" + source.Clean(tier.Spec.Path)
		}
		return
	}
	if url, elsewhere := src.Elsewhere(source.Clean(tier.Spec.Path)); elsewhere {
		tier.settled, tier.Unread, tier.SourceURL = true, "its folder comes from another repository", build.Redact(url)
		return
	}
	result, err := build.Run(src, tier.Spec.Spec)
	tier.Objects, tier.Remotes, tier.Lost = result.Objects, result.Remotes, result.Lost
	if errors.As(err, &tier.Failure) {
		tier.Intended = build.Loose(src, source.Clean(tier.Spec.Path), "")
	}
}

// readVariables reports whether it found every source of the tier's variables.
func (t *Tree) readVariables(tier *Tier) (complete bool) {
	post := tier.Spec.PostBuild
	if post == nil {
		return true
	}
	vars := map[string]string{}
	tier.Opaque, complete = nil, true
	for _, from := range post.SubstituteFrom {
		ref := from.In(tier.Object.Namespace)
		data, found := t.variablesIn(ref, tier)
		maps.Copy(vars, data)
		if !found {
			complete = false
			if !from.Optional || !t.Known.Before.Complete {
				tier.Opaque = append(tier.Opaque, ref)
			}
		}
	}
	maps.Copy(vars, post.Substitute)
	for name, value := range vars {
		vars[name] = strings.ReplaceAll(value, "\n", "")
	}
	// With no variables at all, Flux leaves the text alone.
	if tier.Variables = nil; len(vars) > 0 || len(tier.Opaque) > 0 || post.Strategy == "Always" {
		tier.Variables = vars
	}
	return complete
}

// variablesIn returns a ConfigMap's or Secret's entries. A Secret's values stay
// tokens, so that they reach no finding and no rendered manifest.
func (t *Tree) variablesIn(ref Ref, reader *Tier) (map[string]string, bool) {
	data, declared := t.Known.Before.Variables[ref]
	if data = maps.Clone(data); !declared {
		var o *build.Object
		if placed := t.Find(ref); len(placed) > 0 {
			o = placed[0].Object
		} else if i := slices.IndexFunc(reader.Objects, func(o *build.Object) bool { return knowledge.RefTo(o.ID) == ref }); i >= 0 {
			o = reader.Objects[i]
		}
		switch keys, listed := t.secretKeys[ref]; {
		case o != nil:
			data = o.Data()
		case listed:
			data = map[string]string{}
			for _, key := range keys {
				data[key] = ""
			}
		default:
			return nil, false
		}
	}
	for name, value := range data {
		if ref.Kind == "Secret" || build.IsCiphertext(value) {
			data[name] = build.Token(name)
		}
	}
	return data, true
}

func (t *Tree) settle(tier *Tier) {
	tier.settled, tier.Reads = true, map[string]bool{}
	// Flux skips these, as it does kustomize's own files.
	tier.Objects = slices.DeleteFunc(tier.Objects, func(o *build.Object) bool { return o.Group == "kustomize.config.k8s.io" })
	for i, o := range tier.Objects {
		if tier.Variables != nil {
			substituted, needed, err := build.Substitute(o, tier.Variables)
			var undefined []string
			for _, name := range needed {
				tier.Reads[name] = true
				if _, defined := tier.Variables[name]; !defined {
					undefined = append(undefined, name)
				}
			}
			if o = substituted; err != nil || len(undefined) > 0 {
				tier.Faults = append(tier.Faults, Fault{Object: o, Undefined: undefined, Err: err})
			}
			tier.Objects[i] = o
		}
		setMetadata(o, "labels", tier.Spec.CommonMetadata.Labels)
		setMetadata(o, "annotations", tier.Spec.CommonMetadata.Annotations)
		ref := knowledge.RefTo(o.ID)
		t.objects[ref] = append(t.objects[ref], Placed{o, tier})
		switch o.Type() {
		case KustomizationType:
			t.add(o, tier)
		case generatorType:
			t.sources.addGenerator(Placed{o, tier})
		default:
			if name, keys := secretKeys(o); len(keys) > 0 {
				t.secretKeys[Ref{Kind: "Secret", Namespace: o.Namespace, Name: name}] = keys
			}
		}
	}
}

// secretKeys returns the name and the keys of the Secret that an operator makes from o, if o lists them all.
func secretKeys(o *build.Object) (name string, keys []string) {
	switch spec := o.Body.Map("spec"); o.Type() {
	case "bitnami.com/SealedSecret":
		return o.Name, slices.AppendSeq(slices.Collect(maps.Keys(spec.Map("encryptedData"))), maps.Keys(spec.Map("template", "data")))
	case "external-secrets.io/ExternalSecret":
		name, template := cmp.Or(spec.Text("target", "name"), o.Name), spec.Map("target", "template")
		keys = slices.Collect(maps.Keys(template.Map("data")))
		switch {
		case template.Get("templateFrom") != nil || spec.Text("target", "creationPolicy") == "Merge":
		case len(keys) > 0 && template.Text("mergePolicy") != "Merge":
			return name, keys
		case spec.Get("dataFrom") == nil:
			for _, entry := range spec.Items("data") {
				keys = append(keys, entry.Text("secretKey"))
			}
			return name, keys
		}
	}
	return "", nil
}

func setMetadata(o *build.Object, field string, entries map[string]string) {
	metadata := o.Body.Map("metadata")
	if len(entries) == 0 || metadata == nil {
		return
	}
	if metadata.Map(field) == nil {
		metadata[field] = map[string]any{}
	}
	for key, value := range entries {
		metadata.Map(field)[key] = value
	}
}

// dropNamespaces takes the namespace out of the identity of cluster-scoped
// objects. kustomize puts one on every kind that it does not know.
func (t *Tree) dropNamespaces() {
	clusterScoped := map[string]bool{}
	for _, tier := range t.Tiers {
		for _, o := range tier.Objects {
			if o.Kind == "CustomResourceDefinition" {
				clusterScoped[o.Body.Text("spec", "group")+"/"+o.Body.Text("spec", "names", "kind")] = o.Body.Text("spec", "scope") == "Cluster"
			}
		}
	}
	clear(t.objects)
	for _, tier := range t.Tiers {
		for _, o := range tier.Objects {
			is, decided := clusterScoped[o.Type()]
			if !decided {
				kustomizeSaysSo := openapi.IsCertainlyClusterScoped(kyaml.TypeMeta{APIVersion: o.Body.Text("apiVersion"), Kind: o.Kind})
				is = kustomizeSaysSo || t.Known.ClusterScoped.Has(o.Group, o.Kind)
				clusterScoped[o.Type()] = is
			}
			if is {
				o.Namespace = ""
			}
			ref := knowledge.RefTo(o.ID)
			t.objects[ref] = append(t.objects[ref], Placed{o, tier})
		}
	}
}

// TypeError words an error of Fields.Decode for someone who wrote YAML.
func TypeError(err error) string {
	var mismatch *json.UnmarshalTypeError
	if errors.As(err, &mismatch) {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return fmt.Sprintf("%s cannot hold a value of type %s", strings.TrimPrefix(mismatch.Field, "Spec."), kind)
	}
	return err.Error()
}
