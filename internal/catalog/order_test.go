package catalog

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/settings"
)

// randomGraph gives each app dependencies among those before it, under names in no such order.
func randomGraph(random *rand.Rand, n int) (names []string, edges map[string][]string) {
	edges = map[string][]string{}
	for i, number := range random.Perm(n) {
		name := fmt.Sprint("app", number)
		for _, earlier := range names[:i] {
			if random.IntN(4) == 0 {
				edges[name] = append(edges[name], earlier)
			}
		}
		names = append(names, name)
	}
	return names, edges
}

func graphFiles(names []string, edges map[string][]string) files {
	definitions := files{}
	for i, name := range names {
		definitions[fmt.Sprint(i, ".yaml")] = fmt.Appendf(nil, "%sname: %s\n%senv: {A: a, B: b, C: c}\ndependsOn: [%s]", preamble, name, web, strings.Join(edges[name], ", "))
	}
	return definitions
}

func TestEachAppIsInTheFirstWaveAfterItsDependencies(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		names, edges := randomGraph(random, 12)
		want := map[string]int{}
		for _, name := range names {
			for _, d := range edges[name] {
				want[name] = max(want[name], want[d]+1)
			}
		}
		var problems Problems
		for _, a := range load(graphFiles(names, edges), &problems) {
			require.Equal(t, want[a.Name], a.wave, edges)
		}
		require.Empty(t, problems)
	}
}

func TestAnyEdgeBackIsACycle(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 100 {
		names, edges := randomGraph(random, 12)
		from := names[len(names)-1]
		to := from
		for edges[to] != nil {
			to = edges[to][random.IntN(len(edges[to]))]
		}
		edges[to] = []string{from}
		var problems Problems
		load(graphFiles(names, edges), &problems)
		require.ErrorContains(t, problems.Err(), "is a cycle", edges)
	}
}

func TestRenderingDependsOnNeitherFileNamesNorTheRun(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	names, edges := randomGraph(random, 12)
	s := testStack(t, "dev", "1")
	s.Apps.Waves = len(names)
	var first files
	for range 10 {
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		plan, err := prepare(&tree{definitions: graphFiles(names, edges)}, []*settings.Settings{s})
		require.NoError(t, err)
		if first == nil {
			first = plan.want
		}
		require.Equal(t, first, plan.want)
	}
}

func TestNoDamageToADefinitionCausesAPanic(t *testing.T) {
	shipped, err := readTree(repository)
	require.NoError(t, err)
	stacks, random := []*settings.Settings{testStack(t, "dev", "1")}, rand.New(rand.NewPCG(9, 10))
	pieces := []string{"", "\n", ": ", "[", "{", "~", "${X}", "- ", "&a ", "*a ", "<<: ", "\x00", "0", "\n---\n"}
	refused := 0
	for _, name := range shipped.definitions.names() {
		for range 60 {
			text := string(shipped.definitions[name])
			at := random.IntN(len(text) - 8)
			damaged := text[:at] + pieces[random.IntN(len(pieces))] + text[at+random.IntN(8):]
			if _, err := prepare(&tree{definitions: files{name: []byte(damaged)}}, stacks); err != nil {
				require.ErrorAs(t, err, &Problem{}, damaged)
				refused++
			}
		}
	}
	assert.Positive(t, refused)
}

// BenchmarkRender reads, checks and renders a catalog whose files are already
// there, as coldstart check does. Linear time shows as a steady µs/service.
func BenchmarkRender(b *testing.B) {
	for _, n := range []int{125, 250, 500, 1000} {
		b.Run(fmt.Sprint("services=", n), func(b *testing.B) {
			p := newProject(b)
			for i := range n {
				body := web + "auth: {mode: forward-auth}\nupdate: minor\nsecrets: {KEY: generate}\nstorage: [{path: /data, size: 1Gi}]\n"
				if i%3 > 0 {
					body += fmt.Sprintf("dependsOn: [app0, app%d]", i-1)
				}
				p.define(fmt.Sprint("app", i), body)
			}
			p.render()
			for b.Loop() {
				p.render()
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/service")
		})
	}
}
