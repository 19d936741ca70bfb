package stacks_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	sequences = flag.Int("sequences", 40, "how many sequences the model test draws")
	firstSeed = flag.Int("seed", 0, "the seed of its first sequence")
)

// stackFile is the part of a stack file that the model's owner edits.
type stackFile struct {
	// nodes holds each listed node's generation. Servers are s1 to s9, and workers w1 to w9.
	nodes          map[string]int
	remove         []string
	memory, bumped int
	// waits adds a step for each tier. To the nodes, their failure is like that of any other late step.
	waits bool
}

func (f stackFile) clone() stackFile {
	f.nodes, f.remove = maps.Clone(f.nodes), slices.Clone(f.remove)
	return f
}

func (f stackFile) named(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.nodes)), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func (f stackFile) config() config {
	entries := func(prefix string, entry func(int, ...string) string) string {
		var all []string
		for _, name := range f.named(prefix) {
			all = append(all, entry(int(name[1]-'0'), fmt.Sprint("generation: ", f.nodes[name])))
		}
		return list(all...)
	}
	return lean.with("servers", entries("s", server), "workers", entries("w", worker), "remove", list(f.remove...),
		"nodeDefaults", fmt.Sprintf("{memory: %dGB}", 16+f.memory), "versions", fmt.Sprintf("{longhorn: 1.12.%d}", 1+f.bumped),
		"rollout", fmt.Sprintf("{waitForTiers: %t}", f.waits))
}

func (f *stackFile) drop(name string) {
	if delete(f.nodes, name); !slices.Contains(f.remove, name) {
		f.remove = append(f.remove, name)
	}
}

func (f *stackFile) add(name string) {
	f.nodes[name], f.remove = 1, slices.DeleteFunc(f.remove, func(other string) bool { return other == name })
}

// owner edits a stack, has bad luck, and in the end does as the program says.
type owner struct {
	*stack
	file stackFile
	// earlier are the files to go back to.
	earlier []stackFile
	story   []string
}

func (o *owner) tell(format string, args ...any) {
	o.story = append(o.story, fmt.Sprintf(format, args...))
}

func (o *owner) pick(names []string) string { return names[o.random.IntN(len(names))] }

// free returns the lowest name that is not listed, which is often one that has been used before.
func (o *owner) free(prefix string, unused bool) string {
	for n := 1; ; n++ {
		name := fmt.Sprint(prefix, n)
		if o.file.nodes[name] == 0 && (n == 9 || !unused || o.guests[name] == nil && !o.state.Has(at(name+"/identity"))) {
			return name
		}
	}
}

func (o *owner) edit() {
	if len(o.earlier) > 0 && o.random.IntN(3) == 0 {
		last := len(o.earlier) - 1
		o.file, o.earlier = o.earlier[last], o.earlier[:last]
		o.tell("undo")
		return
	}
	o.earlier = append(o.earlier, o.file.clone())
	f := &o.file
	switch servers, workers := f.named("s"), f.named("w"); o.random.IntN(11) {
	case 0, 1, 2, 3:
		for range 2 {
			if len(servers) == 1 || len(servers) == 3 && len(o.earlier)%3 == 0 {
				f.add(o.free("s", false))
			} else {
				f.drop(o.pick(f.named("s")))
			}
		}
	case 4:
		f.add(o.free("s", true))
		f.drop(o.pick(servers))
	case 5:
		f.add(o.free("w", false))
	case 6:
		for _, name := range workers[o.random.IntN(len(workers)+1):] {
			f.drop(name)
		}
	case 7, 8:
		for range 1 + o.random.IntN(4)/3 {
			f.nodes[o.pick(f.named(""))]++
		}
	case 9:
		f.memory++
	default:
		f.bumped++
	}
}

// luck stops, starts and migrates VMs. It never costs quorum by itself.
func (o *owner) luck() {
	o.heal(o.random.IntN)
	all := o.those(func(*guest) bool { return true })
	switch g := all[o.random.IntN(len(all))]; o.random.IntN(10) {
	case 0, 1:
		if g.off = !g.off; !o.hasQuorum() {
			g.off = false
		}
		o.tell("%s is off: %t", g.name, g.off)
	case 2, 3:
		g.host = o.pick([]string{"pve", "pve2", "pve3"})
		o.tell("%s migrates to %s", g.name, g.host)
	case 4:
		o.refresh()
		o.tell("refresh")
	}
}

func (o *owner) update(f fault) error {
	err := o.up(o.file.config(), f)
	o.tell("up %v, remove %v, memory %d, %+v: %v", o.file.nodes, o.file.remove, o.file.memory, f, err)
	require.NoError(o.t, o.harm)
	if err == nil {
		names := func(are func(*guest) bool) (found []string) {
			for _, g := range o.those(are) {
				found = append(found, g.name)
			}
			return found
		}
		require.Equal(o.t, o.file.named("s"), names(func(g *guest) bool { return g.voter }), "etcd's members after an update that succeeded")
		require.Equal(o.t, o.file.named(""), names(func(g *guest) bool { return g.node }), "the Nodes after an update that succeeded")
	}
	return err
}

// remedies carry out a refusal's advice. Each pattern's groups are a node's name and a generation, where it gives them.
var remedies = []struct {
	advice *regexp.Regexp
	follow func(o *owner, name string, generation int)
}{
	{regexp.MustCompile(`(?:of |: )(\w\d) (?:has already been taken out|no longer exists).* generation to (\d+).* move its name to remove`), func(o *owner, name string, generation int) {
		if o.file.nodes[name] = generation; o.random.IntN(2) == 0 {
			o.file.drop(name)
		}
	}},
	{regexp.MustCompile(`that (\w\d) has, .* set it back to (\d+)`), func(o *owner, name string, generation int) { o.file.nodes[name] = generation }},
	{regexp.MustCompile(`confirm by adding (\w\d) to remove()`), func(o *owner, name string, _ int) { o.file.drop(name) }},
	{regexp.MustCompile(`[Rr]un pulumi refresh()()`), func(o *owner, _ string, _ int) { o.refresh() }},
	{regexp.MustCompile(`the VM of (\w\d) is on .* delete that blank VM in Proxmox()`), func(o *owner, name string, _ int) {
		if g := o.guests[name]; g != nil && g.host != o.state.Get(at(name + "/vm")).Outputs["nodeName"].StringValue() {
			o.deleteGuest(name)
		}
	}},
	{regexp.MustCompile(`in use by "(\w\d)".* killed while creating it, delete it in Proxmox()`), func(o *owner, name string, _ int) { o.deleteGuest(name) }},
	{regexp.MustCompile(`(?:Raise one node's generation at a time|Replace one server at a time|keep at least one as it is)()()`), func(o *owner, _ string, _ int) {
		for _, g := range o.those(func(g *guest) bool { return g.node && !g.ejected && o.file.nodes[g.name] > 0 }) {
			o.file.nodes[g.name] = int(o.state.Get(at(g.name + "/vm")).ReplacementTrigger.(float64))
		}
	}},
	{regexp.MustCompile(`remove the old ones in a later update()()`), func(o *owner, _ string, _ int) {
		for _, g := range o.voters() {
			o.file.add(g.name)
			o.file.nodes[g.name] = int(o.state.Get(at(g.name + "/vm")).ReplacementTrigger.(float64))
		}
	}},
}

// followAdvice reports whether the error held any.
func (o *owner) followAdvice(err error) (followed bool) {
	for _, remedy := range remedies {
		for _, found := range remedy.advice.FindAllStringSubmatch(err.Error(), -1) {
			generation, _ := strconv.Atoi(found[2])
			remedy.follow(o, found[1], generation)
			followed = true
		}
	}
	if len(o.file.named("s"))%2 == 0 { // as the settings ask
		o.file.add(o.free("s", true))
	}
	return followed
}

// settle starts every VM, and must then reach an update that succeeds by following advice alone.
func (o *owner) settle() {
	for _, g := range o.guests {
		g.off = false
	}
	for range 8 {
		err := o.update(fault{})
		if err == nil {
			if o.random.IntN(3) > 0 {
				return
			}
			got, err := o.register(o.file.config())
			require.NoError(o.t, err)
			require.Empty(o.t, got.Changed(), "one more update")
			require.Equal(o.t, o.state.Names(), got.Names(), "one more update")
			return
		}
		require.True(o.t, o.followAdvice(err), "nothing says how to go on from: %v", err)
	}
	o.t.Fatal("the advice leads in a circle")
}

// built is the cluster from which every sequence starts.
var built struct {
	sync.Once
	*stack
}

func newOwner(t *testing.T, seed uint64) *owner {
	o := &owner{stack: newStack(t, seed), file: stackFile{nodes: map[string]int{"s1": 1, "s2": 1, "s3": 1, "w1": 1}}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + strings.Join(o.story, "\n"))
		}
	})
	built.Do(func() {
		built.stack = newStack(t, 0)
		require.NoError(t, built.up(o.file.config(), fault{}))
	})
	o.state, o.founded = built.state, true
	for name, g := range built.guests {
		o.guests[name] = new(*g)
	}
	for range o.volumes {
		o.heal(o.random.IntN)
	}
	return o
}

// TestNoSequenceCostsAMember draws edits, failures, retries, undos, stopped servers and migrations.
//
//	go test ./stacks -run NoSequence -sequences 2000
func TestNoSequenceCostsAMember(t *testing.T) {
	// In this one, a migrated VM is replaced, and state misses its successor.
	seeds := []int{4768}
	for n := range *sequences {
		seeds = append(seeds, *firstSeed+n)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			o := newOwner(t, uint64(seed))
			var err error
			for range 4 {
				o.luck()
				switch refused := errors.As(err, new(refusal)); {
				case refused && o.random.IntN(3) > 0 && o.followAdvice(err):
				case err == nil || refused || o.random.IntN(4) > 0:
					o.edit()
				}
				var f fault
				if o.random.IntN(2) == 0 {
					f = fault{at: "any", after: o.random.IntN(2) == 0}
				}
				err = o.update(f)
			}
			o.settle()
		})
	}
}
