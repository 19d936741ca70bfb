package settings

import (
	"cmp"
	"path"
	"regexp"
	"strings"
	"time"

	"coldstart/internal/yamltext"
)

const (
	// SiteFolder is the owner's part of gitops/, from the project's root.
	SiteFolder = "gitops/site"
	// ValuesFolder holds the owner's Helm values, a file for each release.
	ValuesFolder = SiteFolder + "/values"
)

// Tier is one of the owner's own tiers. Package tiers checks its name and its edges against the platform's.
type Tier struct {
	Name      string        `key:"name" required:"true" doc:"The Flux Kustomization's name."`
	DependsOn []string      `key:"dependsOn" default:"[platform-config]" doc:"Tiers that must be Ready first: the platform's, or your own."`
	Path      string        `key:"path" doc:"Its folder, from the project's root and inside gitops/site. Defaults to gitops/site/<name>."`
	Wait      bool          `key:"wait" default:"true" doc:"The tier is Ready only once its objects are healthy, and up waits for it."`
	Timeout   time.Duration `key:"timeout" default:"15m" doc:"For one attempt to apply it and find it healthy."`
}

var tierNamePattern = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)

func (v *validator) tiers() {
	names := map[string]string{}
	for i := range v.s.Tiers {
		t, key := &v.s.Tiers[i], yamltext.Item("tiers", i)
		if t.Timeout < time.Second {
			v.errorf(key+".timeout", "%s is too short; write it as 90s or 15m", t.Timeout)
		}
		if !v.match(key+".name", t.Name, tierNamePattern, "up to 63 lower-case letters, digits and dashes, starting with a letter") {
			continue
		}
		if first, taken := names[t.Name]; taken {
			v.errorf(key+".name", "%s is also the name of %s; choose another", quote(t.Name), first)
		}
		names[t.Name] = key
		t.Path = path.Clean(cmp.Or(t.Path, SiteFolder+"/"+t.Name))
		switch {
		case !strings.HasPrefix(t.Path, SiteFolder+"/"):
			v.errorf(key+".path", "%s is not a folder inside %s, which is the one that releases leave alone; move it there, and write a path such as %[2]s/%s", quote(t.Path), SiteFolder, t.Name)
		case strings.HasPrefix(t.Path+"/", ValuesFolder+"/"):
			v.errorf(key+".path", "%s holds Helm values, and no manifests; choose another folder", ValuesFolder)
		}
	}
}
