package stacks_test

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
)

// k3sVersions are those that an owner goes through.
var k3sVersions = []string{"v1.34.1+k3s1", "v1.34.2+k3s1", "v1.35.1+k3s1", "v1.36.1+k3s1"}

// stackFile is the part of a stack file that the model's owner edits.
type stackFile struct {
	// nodes holds each listed node's generation. Servers are s1, s2 and so on, and workers w1 and so on.
	nodes  map[string]int
	remove []string
	// existing are the names that stand for existing machines.
	existing                  []string
	memory, longhorn, k3s, os int
	protect                   bool
	// waits adds a step for each tier. To the nodes, their failure is like that of any other late step.
	waits bool
}

func (f stackFile) clone() stackFile {
	f.nodes, f.remove = maps.Clone(f.nodes), slices.Clone(f.remove)
	return f
}

func (f stackFile) listed(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.nodes)), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// number is the one that gives a node its address and its VM id.
func number(name string) int {
	n, _ := strconv.Atoi(name[1:])
	if name[0] == 'w' {
		return 10 + n
	}
	return n + n/10*50
}

func (f stackFile) config() config {
	entries := func(prefix string) string {
		var all []string
		for _, name := range f.listed(prefix) {
			describe := entry
			if slices.Contains(f.existing, name) {
				describe = metal
			}
			all = append(all, describe(name, number(name), fmt.Sprint("generation: ", f.nodes[name])))
		}
		return list(all...)
	}
	c := lean
	if f.os > 0 {
		c = c.with("os", fmt.Sprintf("{generation: %d}", f.os))
	}
	return c.with("servers", entries("s"), "workers", entries("w"), "remove", list(f.remove...),
		"nodeDefaults", fmt.Sprintf("{memory: %dGB, protect: %t}", 16+f.memory, f.protect),
		"versions", fmt.Sprintf("{k3s: %s, longhorn: 1.12.%d}", k3sVersions[f.k3s], 1+f.longhorn), "rollout", fmt.Sprintf("{waitForTiers: %t}", f.waits))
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
	// earlier are the files to go back to, and states the states that an old kit may hold.
	earlier []stackFile
	states  []*mocks.Record
	// restoring is true from a restore's first change until one has finished.
	restoring bool
	// favourites are the kinds of edit, luck and flag that this history mostly draws.
	favourites map[string][]int
	story      []string
}

// built is the cluster from which every sequence starts.
var built struct {
	sync.Once
	*stack
}

func newOwner(t *testing.T, seed uint64) *owner {
	o := &owner{stack: newStack(t, seed), favourites: map[string][]int{}, file: stackFile{nodes: map[string]int{"s1": 1, "s2": 1, "s3": 1, "w1": 1}}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + strings.Join(o.story, "\n"))
		}
		*o = owner{} // the test keeps this function until its last sequence has ended
	})
	built.Do(func() {
		built.stack = newStack(t, 0)
		require.NoError(t, built.up(o.file.config(), flags{}))
	})
	o.state, o.world = built.state, built.clone()
	for range o.volumes {
		o.heal(o.random.IntN)
	}
	return o
}

// owns gives the owner blank machines, for the nodes of these names.
func (o *owner) owns(names ...string) {
	o.file.existing = names
	for _, name := range names {
		o.machines = append(o.machines, &machine{name: name, address: fmt.Sprint("10.9.0.", 10+number(name))})
	}
}

func (o *owner) tell(format string, args ...any) {
	o.story = append(o.story, fmt.Sprintf(format, args...))
}

// free returns the lowest name that is not listed, which is often one that has been used before.
func (o *owner) free(prefix string, unused bool) string {
	for n := 1; ; n++ {
		name := fmt.Sprint(prefix, n)
		m := o.named(name)
		if o.file.nodes[name] == 0 && (!unused || (m == nil || m.generation == 0) && !o.state.Has(at(name+"/identity"))) {
			return name
		}
	}
}

func (o *owner) update(f flags) error {
	o.states = append(o.states, o.state)
	err := o.up(o.file.config(), f)
	o.tell("up %+v\n   %+v: %v", o.file, f, err)
	require.NoError(o.t, o.harm)
	if err == nil && f.target+f.exclude == "" {
		names := func(are func(*machine) bool) (found []string) {
			for _, m := range o.those(are) {
				found = append(found, m.name)
			}
			return found
		}
		require.ElementsMatch(o.t, o.file.listed("s"), names(func(m *machine) bool { return m.voter }), "etcd's members after an update that succeeded")
		require.ElementsMatch(o.t, o.file.listed(""), names(func(m *machine) bool { return m.node }), "the Nodes after an update that succeeded")
	}
	return err
}

// restore is `coldstart restore etcd`.
func (o *owner) restore(f flags) error {
	o.last = &mocks.Record{}
	request, loss, err := o.planRestore(o.file.config())
	if o.tell("restore %+v, %+v: %v", o.file, loss, err); err != nil {
		return err
	}
	o.restoring = true
	if len(loss.Gone) > 0 {
		o.refresh(loss.Gone...)
	}
	for key, generation := range loss.Generations {
		var index int
		_, _ = fmt.Sscanf(key[len("servers"):], "[%d]", &index)
		o.file.nodes[o.file.listed(key[:1])[index]] = generation
	}
	if err := o.update(flags{restore: request, failAt: f.failAt, failAfter: f.failAfter}); err != nil {
		return err
	}
	o.restoring = false
	return o.update(flags{restore: request})
}

// keep lists a node as state has it.
func (o *owner) keep(name string) {
	if was := o.recall().Machines[name].Identity; was != nil {
		o.file.add(name)
		o.file.nodes[name] = was.Generation
	}
}

// remedy carries out a refusal's advice. The groups of its pattern are a node's name and a generation, where it gives them.
type remedy struct {
	advice *regexp.Regexp
	follow func(o *owner, name string, generation int)
}

func remedyFor(pattern string, follow func(o *owner, name string, generation int)) remedy {
	return remedy{regexp.MustCompile(pattern + "()()"), follow}
}

var remedies = []remedy{
	remedyFor(`(?:of |: )(\w\d+) (?:has already been taken out|no longer exists|has no Node).*generation to (\d+).*move its name to remove`, func(o *owner, name string, generation int) {
		if o.file.nodes[name] = generation; o.random.IntN(2) == 0 {
			o.file.drop(name)
		}
	}),
	remedyFor(`(\w\d+) does not answer over SSH, and .* first set its generation to (\d+)`, func(o *owner, name string, generation int) {
		if m := o.member(name); m != nil && m.gone {
			o.file.nodes[name] = generation
		}
	}),
	remedyFor(`that (\w\d+) has, .* [Ss]et it back to (\d+)`, func(o *owner, name string, generation int) { o.file.nodes[name] = generation }),
	remedyFor(`replace the VM of (\w\d+), .* Set it back to (\d+)`, func(o *owner, name string, generation int) { o.file.nodes[name] = generation }),
	remedyFor(`confirm by adding (\w\d+) to remove`, func(o *owner, name string, _ int) { o.file.drop(name) }),
	remedyFor(`(\w\d+) (?:still runs|is no longer listed), .* List it again`, func(o *owner, name string, _ int) { o.keep(name) }),
	remedyFor("pulumi refresh --target '[^']*/(\\w\\d+)/vm'", func(o *owner, name string, _ int) { o.refresh(name) }),
	remedyFor(`is another (\w\d+) than .* delete that one in Proxmox`, func(o *owner, name string, _ int) {
		if !o.proxmoxSilent && o.state.Has(at(name+"/vm")) && o.state.Get(at(name+"/vm")).PendingReplacement {
			o.deleteBlank(o.named(name))
		}
	}),
	remedyFor(`in use by "(\w\d+)".* killed while creating it, delete it in Proxmox`, func(o *owner, name string, _ int) { o.deleteBlank(o.named(name)) }),
	remedyFor(`the VM of (\w\d+) is not part of the cluster, .* Delete it in Proxmox`, func(o *owner, name string, _ int) { o.deleteBlank(o.named(name)) }),
	remedyFor(`\((\w\d+)\) with the disks in .* Reassign Owner`, func(o *owner, name string, _ int) { o.inProxmox(name).foreignDisk = false }),
	remedyFor(`\((\w\d+)\) is protected in Proxmox`, func(o *owner, name string, _ int) { o.inProxmox(name).protected = false }),
	remedyFor(`(\w\d+) `+obstacle, func(o *owner, name string, _ int) {
		if m := o.named(name); m.voter || m.node {
			o.harmed("the owner was told to wipe %s, which is a member", name)
		}
		o.lose(o.named(name))
	}),
	remedyFor(`(\w\d+) does not answer, and is an existing machine.* raise its generation`, func(o *owner, name string, _ int) {
		if o.named(name).generation == 0 {
			o.file.nodes[name]++
		}
	}),
	remedyFor("(\\w\\d+) is protected. Undo this edit, give that node `protect: false`", func(o *owner, name string, _ int) {
		o.keep(name)
		o.file.protect = false
	}),
	remedyFor(`versions.k3s: .*(?:Finish the upgrade|is a downgrade|Stay on)`, func(o *owner, _ string, _ int) {
		o.file.k3s = 0
		for _, n := range o.recall().Cluster.Nodes {
			o.file.k3s = max(o.file.k3s, slices.Index(k3sVersions, n.Attempted), slices.Index(k3sVersions, n.Version))
		}
	}),
	remedyFor(`versions.k3s: .* skips a minor version`, func(o *owner, _ string, _ int) { o.file.k3s = max(0, o.file.k3s-1) }),
	remedyFor(`versions.longhorn: .* downgrade from the 1.12.()(\d+)`, func(o *owner, _ string, patch int) { o.file.longhorn = patch - 1 }),
	remedyFor(`Raise one node's generation at a time|Replace one server at a time|keep at least one as it is`, func(o *owner, _ string, _ int) {
		for _, m := range o.those(func(m *machine) bool { return m.node && !m.ejected && !m.gone && o.file.nodes[m.name] > 0 }) {
			o.keep(m.name)
		}
	}),
	remedyFor(`remove the old ones in a later update`, func(o *owner, _ string, _ int) {
		for _, m := range o.voters() {
			o.keep(m.name)
		}
	}),
	remedyFor("run `coldstart restore etcd SNAPSHOT", func(o *owner, _ string, _ int) { o.restoring = true }),
}

// inProxmox returns a VM to edit, which earlier advice may have had the owner delete.
func (o *owner) inProxmox(name string) *machine { return cmp.Or(o.named(name), &machine{}) }

// deleteBlank is advice to delete a VM by hand, which must cost no more than the program's own deletion.
func (o *owner) deleteBlank(m *machine) {
	if m != nil {
		m.foreignDisk = false // the owner sees it there
		o.deleteVM(m)
	}
}

// followAdvice reports whether the error, or the warnings before it, held any.
func (o *owner) followAdvice(err error) (followed bool) {
	said := err.Error() + "\n" + o.last.Log
	for _, remedy := range remedies {
		for _, found := range remedy.advice.FindAllStringSubmatch(said, -1) {
			generation, _ := strconv.Atoi(found[2])
			remedy.follow(o, found[1], generation)
			followed = true
		}
	}
	// The settings ask for an odd number of servers, and at most seven. Those that were never built go first.
	if len(o.file.listed("s"))%2 == 0 {
		o.file.add(o.free("s", true))
	}
	for _, spare := range []func(*machine) bool{func(m *machine) bool { return m == nil }, func(m *machine) bool { return m == nil || !m.voter }} {
		for _, name := range o.file.listed("s") {
			if len(o.file.listed("s")) > 7 && spare(o.named(name)) {
				o.file.drop(name)
			}
		}
	}
	return followed
}

// settle starts every machine and Proxmox, and must then reach an update that succeeds by following advice alone.
func (o *owner) settle() {
	o.proxmoxSilent = false
	for _, m := range o.machines {
		m.off = m.gone
	}
	for range 10 {
		run := o.update
		if o.restoring || !o.hasQuorum() {
			run = o.restore
		}
		err := run(flags{})
		if err == nil {
			if o.random.IntN(3) > 0 {
				return
			}
			got, err := o.register(o.world, o.state, o.file.config(), flags{})
			require.NoError(o.t, err)
			require.Empty(o.t, got.Changed(), "one more update")
			require.Equal(o.t, o.state.Names(), got.Names(), "one more update")
			return
		}
		require.True(o.t, o.followAdvice(err), "nothing says how to go on from: %v", err)
	}
	o.t.Fatal("the advice leads in a circle")
}
