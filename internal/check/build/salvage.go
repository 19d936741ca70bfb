package build

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"coldstart/internal/check/source"
)

// salvage builds what it can of a tier that does not build.
func salvage(src *source.Source, spec Spec) Result {
	p := newPlan(src, true)
	p.salvaging = true
	result, err := p.run(spec)
	if err != nil {
		result = Result{Remotes: p.remotes}
		root := p.folders[source.Clean(spec.Path)]
		asWritten := root != nil && root.text != nil && !p.changesTiers()
		seen := map[ID]bool{}
		for _, name := range slices.Sorted(maps.Keys(p.manifests)) {
			docs, _ := parse(p.manifests[name])
			kept := 0
			for _, doc := range docs {
				if o := NewObject(doc, src.Origin(name)); asWritten && leadsToTiers(o) {
					if kept++; !seen[o.ID] {
						seen[o.ID], result.Objects = true, append(result.Objects, o)
					}
				}
			}
			if kept < len(docs) {
				p.lose(name)
			}
		}
		for _, f := range p.folders {
			p.lose(f.file)
		}
	}
	result.Lost = p.lost.String()
	return result
}

var reshaping = regexp.MustCompile(`(?i)namespace\s*:|patch|component|prefix|suffix|generator|replacement|transformer|\.\./|://`)

// onlyLists reports whether a kustomization that cannot be parsed seems to do no more than list what is in its folder.
func onlyLists(text []byte) bool { return len(text) > 0 && !reshaping.Match(text) }

// leadsToTiers reports whether o is a tier, or something that a tier reads.
func leadsToTiers(o *Object) bool {
	return o.Namespace != "" && (o.Group == "kustomize.toolkit.fluxcd.io" || o.Group == "source.toolkit.fluxcd.io" || o.Type() == "ConfigMap" || o.Type() == "Secret")
}

// changesTiers reports whether the build could make a Flux Kustomization differ from its manifest.
func (p *plan) changesTiers() bool {
	for _, f := range p.folders {
		k := f.kustomization
		if k.Namespace != "" || k.NamePrefix != "" || k.NameSuffix != "" || len(k.Replacements)+len(k.Transformers) > 0 ||
			slices.ContainsFunc(k.Patches, func(patch types.Patch) bool {
				return patch.Target == nil || patch.Target.Kind == "" || strings.Contains(patch.Target.Kind, "Kustomization")
			}) {
			return true
		}
	}
	return false
}

// lose records a file or folder that is left out.
func (p *plan) lose(name string) {
	note := func(name string, _ bool) bool {
		text, _ := p.src.ReadFile(name) // A missing file has only its name.
		if p.lost.Len() < MaxTierSize {
			p.lost.WriteString(name + "\n" + string(text) + "\n")
		}
		return true
	}
	note(name, false)
	if p.folders[name] == nil || p.folders[name].text == nil {
		p.src.Walk(name, note)
	}
}
