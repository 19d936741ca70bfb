package charts

import (
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"

	"coldstart/internal/check/build"
	"coldstart/internal/check/inventory"
)

// referable are the kinds that the checker follows references to.
var referable = []string{"Namespace", "StorageClass", "ConfigMap", "Secret", "Kustomization", "HelmRelease", "GitRepository", "HelmRepository", "OCIRepository"}

// contentsOf lists what objects provide and need.
func contentsOf(objects []*build.Object) inventory.Contents {
	c := inventory.Contents{CRDs: map[string]string{}}
	for _, o := range objects {
		switch {
		case o.IsCRD():
			c.CRDs[o.Defines()] = strings.Join(inventory.Served(o), " ")
			if o.Body.Text("spec", "scope") == "Cluster" {
				c.ClusterScoped = append(c.ClusterScoped, o.Defines())
			}
		case o.Type() == "Service":
			c.Services = append(c.Services, inventory.ServiceOf(o))
		case slices.Contains(referable, o.Kind):
			c.Objects = append(c.Objects, o.String())
		case o.Group != "" && !builtIn(o.Group):
			c.Needs = append(c.Needs, o.Type())
		}
		c.HostAccess = append(c.HostAccess, inventory.HostAccess(o)...)
	}
	c.Needs = slices.DeleteFunc(c.Needs, func(kind string) bool { _, own := c.CRDs[kind]; return own })
	for _, list := range []*[]string{&c.ClusterScoped, &c.Needs, &c.Objects, &c.HostAccess} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	slices.SortFunc(c.Services, func(a, b inventory.Service) int {
		return strings.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name)
	})
	return c
}

func builtIn(group string) bool {
	return group == "apiregistration.k8s.io" || slices.ContainsFunc(common.DefaultVersionSet, func(api string) bool { return path.Dir(api) == group })
}
