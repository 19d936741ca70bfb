// Package charts downloads what a repository refers to. It renders Helm charts with Helm's own library,
// records what they and the remote bases hold for the offline checker, and copies remote manifests into the repository.
//
// Only the command may import it: the Pulumi program stays free of Helm.
package charts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"

	"coldstart/internal/atomicfile"
	"coldstart/internal/render"
	"coldstart/internal/settings"
)

// Reader reads charts and remote bases. It is not safe for concurrent use.
type Reader struct {
	// Cache is the folder that keeps what is pinned.
	Cache string
	// KubeVersion is the cluster's. Without it, no chart is refused for the version that it asks for.
	KubeVersion string
	// Mirror serves remote manifests, unless it is empty.
	Mirror settings.Mirror
	// Transport is nil for the default one.
	Transport http.RoundTripper

	indexes map[string]index
}

// ErrUnsupported marks what is left unread on purpose, and not through a failure.
var ErrUnsupported = errors.New("is not read")

// Record writes what a tree's charts and remote bases hold to a file, and returns that. There is
// a problem for each one that could not be read, which keeps the entry that the tree's inventory has.
func (r *Reader) Record(ctx context.Context, t *render.Tree, file string) (f render.Inventory, problems []error, err error) {
	for _, tier := range t.Tiers {
		if tier.Failure != nil {
			return f, nil, fmt.Errorf("tier %q does not build, so its charts would drop out of the record; run `coldstart check` and repair it first", tier.Name())
		}
	}
	f = render.Inventory{Releases: map[string]render.ChartRecord{}, Remotes: map[string]render.RemoteRecord{}, Schemas: map[string]string{}}
	crds := map[string]*render.Object{}
	for _, release := range t.Releases {
		version, objects, err := r.render(ctx, t, release)
		entry := render.ChartRecord{Chart: release.Chart, Version: version, Inputs: release.Inputs()}
		if refused, is := errors.AsType[refusal](err); is {
			entry.Refused, err = string(refused), nil
		} else if err == nil {
			entry.Contents = contentsOf(objects, crds)
		}
		if f.Releases[release.Key()] = entry; err != nil {
			problems = append(problems, keep(f.Releases, t.Inventory.Releases, release.Key(), release.String(), err))
		}
	}
	for _, base := range remoteBases(t) {
		objects, err := r.remote(ctx, base, 0)
		if f.Remotes[base.url] = (render.RemoteRecord{Revision: base.revision, Contents: contentsOf(objects, crds)}); err != nil {
			problems = append(problems, keep(f.Remotes, t.Inventory.Remotes, base.url, base.url, err))
		}
	}
	// Only the schemas of the kinds that the tiers use are kept, since all of them would be megabytes.
	for _, o := range t.Objects {
		switch key, crd := o.Type()+"/"+o.Version, crds[o.Type()]; {
		case f.Schemas[key] != "":
		case crd != nil && render.SchemaOf(crd, o.Version) != nil:
			text, _ := json.Marshal(render.SchemaOf(crd, o.Version)) // It came from JSON.
			f.Schemas[key] = string(text)
		case crd == nil && t.Inventory.Schemas[key] != "" && f.Scope(o.Type()) != "":
			f.Schemas[key] = t.Inventory.Schemas[key]
		}
	}
	text, err := f.Marshal()
	if err = cmp.Or(ctx.Err(), err, os.MkdirAll(filepath.Dir(file), 0o755)); err != nil {
		return f, nil, err
	}
	return f, problems, atomicfile.Write(file, text)
}

// keep puts back the earlier entry of something that could not be read, if it had one.
func keep[T any](entries, earlier map[string]T, key, name string, failure error) error {
	if old, recorded := earlier[key]; recorded {
		entries[key] = old
		return fmt.Errorf("%s keeps its earlier entry: %w", name, failure)
	}
	delete(entries, key)
	return fmt.Errorf("%s: %w", name, failure)
}

// referable are the kinds that the checker follows references to.
var referable = []string{"Namespace", "StorageClass", "ConfigMap", "Secret", "Kustomization", "HelmRelease", "GitRepository", "HelmRepository", "OCIRepository"}

// contentsOf lists what objects provide and need, and adds their CRDs to crds.
func contentsOf(objects []*render.Object, crds map[string]*render.Object) render.Contents {
	c := render.Contents{CRDs: map[string]string{}}
	for _, o := range objects {
		switch {
		case o.IsCRD():
			crds[o.Defines()] = o
			c.CRDs[o.Defines()] = strings.Join(render.Served(o), " ")
			if o.Body.Text("spec", "scope") == "Cluster" {
				c.ClusterScoped = append(c.ClusterScoped, o.Defines())
			}
		case o.Type() == "Service":
			c.Services = append(c.Services, render.ServiceOf(o))
		case slices.Contains(referable, o.Kind):
			c.Objects = append(c.Objects, o.Ref())
		case o.Group != "" && !builtIn(o.Group):
			c.Needs = append(c.Needs, o.Type())
		}
		c.HostAccess = append(c.HostAccess, render.HostAccess(o)...)
	}
	c.Needs = slices.DeleteFunc(c.Needs, func(kind string) bool { _, own := c.CRDs[kind]; return own })
	for _, list := range []*[]string{&c.ClusterScoped, &c.Needs, &c.HostAccess} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	slices.SortFunc(c.Objects, func(a, b render.Ref) int { return strings.Compare(a.String(), b.String()) })
	c.Objects = slices.Compact(c.Objects)
	slices.SortFunc(c.Services, func(a, b render.Service) int {
		return strings.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name)
	})
	return c
}

func builtIn(group string) bool {
	return group == "apiregistration.k8s.io" || slices.ContainsFunc(common.DefaultVersionSet, func(api string) bool { return path.Dir(api) == group })
}
