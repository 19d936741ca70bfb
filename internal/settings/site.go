package settings

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"coldstart/internal/finding"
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
	Name      string        `key:"name" required:"true" format:"tier" doc:"The Flux Kustomization's name."`
	DependsOn []string      `key:"dependsOn" default:"[platform-config]" doc:"Tiers that must be Ready first: the platform's, or your own."`
	Path      string        `key:"path" doc:"Its folder, from the project's root and inside gitops/site. Defaults to gitops/site/<name>."`
	Wait      bool          `key:"wait" default:"true" doc:"The tier is Ready only once its objects are healthy, and up waits for it."`
	Timeout   time.Duration `key:"timeout" default:"15m" doc:"For one attempt to apply it and find it healthy."`
}

func (v *validator) tiers() {
	names := map[string]string{}
	for i := range v.s.Tiers {
		t, key := &v.s.Tiers[i], yamltext.Item("tiers", i)
		if t.Timeout < time.Second {
			v.Errorf(key+".timeout", "%s is too short; write it as 90s or 15m", t.Timeout)
		}
		if v.Rejected(key + ".name") {
			continue
		}
		if first, taken := names[t.Name]; taken {
			v.Errorf(key+".name", "%s is also the name of %s; choose another", quote(t.Name), first)
		}
		names[t.Name] = key
		t.Path = path.Clean(cmp.Or(t.Path, SiteFolder+"/"+t.Name))
		switch {
		case !strings.HasPrefix(t.Path, SiteFolder+"/"):
			v.Errorf(key+".path", "%s is not a folder inside %s, which is the one that releases leave alone; move it there, and write a path such as %[2]s/%s", quote(t.Path), SiteFolder, t.Name)
		case strings.HasPrefix(t.Path+"/", ValuesFolder+"/"):
			v.Errorf(key+".path", "%s holds Helm values, and no manifests; choose another folder", ValuesFolder)
		}
	}
}

// Apps configures the service catalog.
type Apps struct {
	Waves int               `key:"waves" default:"3" doc:"How many app tiers exist, which is the deepest chain of dependencies allowed."`
	Vars  map[string]string `key:"vars" keys:"variable" doc:"Your own variables, which app definitions use as ${NAME}. Not for secrets."`
}

const (
	// MaxWaves is the most app tiers that a stack can have.
	MaxWaves = 20
	// PoolSlots is how many of the load-balancer pool's addresses have a variable.
	PoolSlots = 64

	poolVarPrefix = "LB_ADDRESS_"
)

// PoolVar names the variable that holds the pool's first address plus slot.
func PoolVar(slot int) string { return poolVarPrefix + strconv.Itoa(slot) }

// Pool lists the load-balancer pool's addresses that have a variable.
func (s *Settings) Pool() (addresses []netip.Addr) {
	pool := s.Network.LoadBalancerPool
	for a := pool.First; len(addresses) < PoolSlots && pool.Contains(a); a = a.Next() {
		addresses = append(addresses, a)
	}
	return addresses
}

// AppVars returns apps.vars and the pool's addresses. The addresses are there
// ahead of need, so that an app can pin one without a pulumi up.
func (s *Settings) AppVars() map[string]string {
	vars := make(map[string]string, len(s.Apps.Vars)+PoolSlots)
	maps.Copy(vars, s.Apps.Vars)
	for slot, a := range s.Pool() {
		vars[PoolVar(slot)] = a.String()
	}
	return vars
}

func (v *validator) apps() {
	apps := v.s.Apps
	v.between("apps.waves", apps.Waves, 1, MaxWaves)
	for _, name := range slices.Sorted(maps.Keys(apps.Vars)) {
		key := "apps.vars." + name
		switch {
		case strings.HasPrefix(name, poolVarPrefix):
			v.Errorf(key, "names that start with %s hold the pool's addresses; choose another", poolVarPrefix)
		case strings.ContainsAny(apps.Vars[name], "\r\n"):
			v.Errorf(key, "Flux drops line breaks from variables; write the value on one line")
		}
	}
}

// Check configures the cold-start proof.
type Check struct {
	Ignore []Ignore `key:"ignore" doc:"Findings that must not stop preview or up."`
}

// Ignore overrides findings of one rule.
type Ignore struct {
	Rule   string `key:"rule" required:"true" doc:"The finding's rule. The rule settings needs an object, and silences only warnings."`
	Tier   string `key:"tier" doc:"Only in this tier."`
	Object string `key:"object" doc:"Only for this object, as the finding names it."`
}

func (v *validator) check() {
	var rules []string
	for _, rule := range finding.Rules {
		// The program cannot run on settings that it could not read.
		if rule != finding.Settings {
			rules = append(rules, string(rule))
		}
	}
	for i, entry := range v.s.Check.Ignore {
		if entry.Rule == string(finding.Settings) && entry.Object != "" {
			*v.Problems = slices.DeleteFunc(*v.Problems, func(p Problem) bool { return p.Warning && p.Key == entry.Object })
		} else if !slices.Contains(rules, entry.Rule) {
			v.Errorf(fmt.Sprintf("check.ignore[%d].rule", i), "%s is not a rule that can be overridden; use one of %s", quote(entry.Rule), strings.Join(rules, ", "))
		}
	}
}
