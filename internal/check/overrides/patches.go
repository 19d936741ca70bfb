package overrides

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"coldstart/components/fluxspec"
	"coldstart/internal/check/build"
)

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// patches lay values over a release's as Helm would. A merge patch alone would swallow a null, which must reach Helm
// to remove a default of the chart. So one makes the mappings, and a JSON patch then sets each value in them.
// They still apply when a commit adds to the release's values or takes from them.
func patches(release string, spec, values build.Fields) []fluxspec.Patch {
	var operations []operation
	var descend func(pointer string, base, over build.Fields) build.Fields
	descend = func(pointer string, base, over build.Fields) build.Fields {
		mappings := build.Fields{}
		for _, key := range slices.Sorted(maps.Keys(over)) {
			at := pointer + "/" + pointerEscapes.Replace(key)
			if _, taken := base[key]; over.Map(key) != nil && (!taken || base.Map(key) != nil) {
				mappings[key] = descend(at, base.Map(key), over.Map(key))
			} else {
				operations = append(operations, operation{"add", at, over[key]})
			}
		}
		return mappings
	}
	mappings := descend("/spec", spec, build.Fields{"values": map[string]any(values)})

	target := fluxspec.Selector{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease", Name: regexp.QuoteMeta(release)}
	// Both hold only what was read as JSON.
	merge, _ := json.Marshal(build.Fields{"apiVersion": "v1", "kind": "Any", "metadata": build.Fields{"name": "any"}, "spec": mappings})
	all := []fluxspec.Patch{{Patch: string(merge), Target: target}}
	if len(operations) > 0 {
		set, _ := json.Marshal(operations)
		all = append(all, fluxspec.Patch{Patch: string(set), Target: target})
	}
	return all
}
