package settings

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Apps configures the service catalog.
type Apps struct {
	Waves int               `key:"waves" default:"3" doc:"How many app tiers exist, which is the deepest chain of dependencies allowed."`
	Vars  map[string]string `key:"vars" doc:"Your own variables, which app definitions use as ${NAME}. Not for secrets."`
}

const (
	// MaxWaves is the most app tiers that a stack can have.
	MaxWaves = 20
	// PoolSlots is how many of the load-balancer pool's addresses have a variable.
	PoolSlots = 64

	poolVarPrefix = "LB_ADDRESS_"
)

var appVarName = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)

// PoolVar names the variable that holds the pool's first address plus slot.
func PoolVar(slot int) string { return poolVarPrefix + strconv.Itoa(slot) }

// AppVars returns apps.vars and the pool's addresses. The addresses are there
// ahead of need, so that an app can pin one without a pulumi up.
func (s *Settings) AppVars() map[string]string {
	vars := make(map[string]string, len(s.Apps.Vars)+PoolSlots)
	maps.Copy(vars, s.Apps.Vars)
	pool := s.Network.LoadBalancerPool
	for slot, a := 0, pool.First; slot < PoolSlots && a.IsValid() && pool.Contains(a); slot, a = slot+1, a.Next() {
		vars[PoolVar(slot)] = a.String()
	}
	return vars
}

func (v *validator) apps() {
	apps := v.s.Apps
	if apps.Waves < 1 || apps.Waves > MaxWaves {
		v.errorf("apps.waves", "%d is not between 1 and %d", apps.Waves, MaxWaves)
	}
	for _, name := range slices.Sorted(maps.Keys(apps.Vars)) {
		key := "apps.vars." + name
		switch {
		case !appVarName.MatchString(name):
			v.errorf(key, "%q is not a variable's name; use capitals, digits and _", name)
		case strings.HasPrefix(name, poolVarPrefix):
			v.errorf(key, "names that start with %s hold the pool's addresses; choose another", poolVarPrefix)
		case strings.ContainsAny(apps.Vars[name], "\r\n"):
			v.errorf(key, "Flux drops line breaks from variables; write the value on one line")
		}
	}
}
