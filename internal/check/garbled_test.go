package check

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/fixture"
)

func TestAGarbledTreeGivesTheSameFindingsTwiceAndNoCrash(t *testing.T) {
	cases, err := fixture.All()
	require.NoError(t, err)
	r := rand.New(rand.NewPCG(7, 8))
	value := regexp.MustCompile(`: (\{[^{}]*\}|\[[^][]*\]|[\w./-]+)`)
	junk := []string{"null", "[]", "[null]", "{}", "7", "true", `""`, `"${X}"`, `"${X:9:-9}"`, `"${"`, "../..", "flux-system"}
	for i := range 4 * len(cases) {
		c := cases[i%len(cases)]
		files := maps.Clone(c.Broken)
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
			return strings.HasPrefix(name, ".") || !value.MatchString(files[name])
		})
		name := names[r.IntN(len(names))]
		places := value.FindAllStringSubmatchIndex(files[name], -1)
		at := places[r.IntN(len(places))]
		files[name] = files[name][:at[2]] + junk[r.IntN(len(junk))] + files[name][at[3]:]

		run := checkFlux
		if i%3 == 0 {
			run = checkAsStack
		}
		require.Equal(t, run(t, files), run(t, files), files[name])
	}
}
