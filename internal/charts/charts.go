// Package charts downloads a cluster's Helm charts and remote bases, renders them with
// Helm's own library, and records what they hold for the offline checker.
//
// Only the command may import it: the Pulumi program stays free of Helm.
package charts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"coldstart/internal/check/build"
	"coldstart/internal/check/inventory"
	"coldstart/internal/check/schema"
	"coldstart/internal/check/tree"
)

// Reader reads charts and remote bases. It is not safe for concurrent use.
type Reader struct {
	// Cache is the folder that keeps what is pinned.
	Cache string
	// KubeVersion is the cluster's. Without it, no chart is refused for the version that it asks for.
	KubeVersion string
	// Mirror turns the URL of a remote manifest into the one to download. It may be nil.
	Mirror func(url string) string
	// Transport is nil for the default one.
	Transport http.RoundTripper

	indexes map[string]index
}

// ErrUnsupported marks what is left unread on purpose, and not through a failure.
var ErrUnsupported = errors.New("is not read")

// Read returns the record of a tree, and an error for each chart or remote base that could not
// be read. Those keep the entries that the tree's inventory has for them.
func (r *Reader) Read(ctx context.Context, t *tree.Tree) (inventory.File, []error) {
	f := inventory.File{Releases: map[string]inventory.Release{}, Remotes: map[string]inventory.Remote{}, Schemas: map[string]string{}}
	var problems []error
	var crds []*build.Object
	describe := func(objects []*build.Object) inventory.Contents {
		for _, o := range objects {
			if o.IsCRD() {
				crds = append(crds, o)
			}
		}
		return contentsOf(objects)
	}
	kept := map[string]bool{}
	keep := func(c inventory.Contents) {
		for kind := range c.CRDs {
			kept[kind] = true
		}
	}

	for _, release := range t.Releases() {
		version, objects, err := r.render(ctx, t, release)
		entry := inventory.Release{Chart: release.Chart, Version: version, Inputs: release.Inputs()}
		var refused refusal
		switch old, recorded := t.Inventory.Releases[release.Key()]; {
		case errors.As(err, &refused):
			entry.Refused = string(refused)
		case err == nil:
			entry.Contents = describe(objects)
		case recorded:
			problems, entry = append(problems, fmt.Errorf("%s keeps its earlier entry: %w", release.ID, err)), old
			keep(old.Contents)
		default:
			problems = append(problems, fmt.Errorf("%s: %w", release.ID, err))
			continue
		}
		f.Releases[release.Key()] = entry
	}
	for _, base := range remoteBases(t) {
		objects, err := r.remote(ctx, base, 0)
		switch old, recorded := t.Inventory.Remotes[base.url]; {
		case err == nil:
			f.Remotes[base.url] = inventory.Remote{Revision: base.revision, Contents: describe(objects)}
		case recorded:
			problems, f.Remotes[base.url] = append(problems, fmt.Errorf("%s keeps its earlier entry: %w", base.url, err)), old
			keep(old.Contents)
		default:
			problems = append(problems, fmt.Errorf("%s: %w", base.url, err))
		}
	}
	recordSchemas(f, t, crds, kept)
	return f, problems
}

// recordSchemas keeps the schemas of the kinds that the tiers use, since all of them would be megabytes.
func recordSchemas(f inventory.File, t *tree.Tree, crds []*build.Object, kept map[string]bool) {
	defining := map[string]*build.Object{}
	for _, crd := range crds {
		defining[crd.Defines()] = crd
	}
	for _, tier := range t.Tiers {
		for _, o := range tier.Objects {
			switch key, crd := o.Type()+"/"+o.Version, defining[o.Type()]; {
			case f.Schemas[key] != "":
			case crd != nil:
				if s := schema.Of(crd, o.Version); s != nil {
					text, _ := json.Marshal(s) // It came from JSON.
					f.Schemas[key] = string(text)
				}
			case kept[o.Type()] && t.Inventory.Schemas[key] != "":
				f.Schemas[key] = t.Inventory.Schemas[key]
			}
		}
	}
}
