package stacks_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
	"coldstart/stacks"
)

// lean has every optional part of the platform off, which keeps an update quick.
var lean = small.with("git", "{url: https://git.test/lab.git, allowDrift: true}", "workers", workers(1), "platform", `{domain: lab.test,
	vms: {enabled: false}, login: {enabled: false}, monitoring: {enabled: false}}`)

var checked = struct {
	sync.Once
	program stacks.Program
	err     error
}{}

// stack is a world and its Pulumi state. It carries out what the real program registers, as the engine would.
type stack struct {
	t testing.TB
	*world
	state  *mocks.Record
	random *rand.Rand
	// last is what the latest update registered.
	last *mocks.Record
}

func newStack(t testing.TB, seed uint64) *stack {
	checked.Do(func() {
		checked.program, checked.err = stacks.Program{Name: stacks.ClusterName, Settings: lean.settings(t), Dir: projectDir}.Checked()
	})
	require.NoError(t, checked.err)
	return &stack{t: t, world: &world{guests: map[string]*guest{}}, state: &mocks.Record{}, random: rand.New(rand.NewPCG(seed, 0))}
}

// fault is a failure of a resource, before or after its work is done.
type fault struct {
	// at is a resource's name. "any" picks one of those that change.
	at    string
	after bool
}

// refusal is an error of the program, which has registered nothing.
type refusal struct{ error }

func (s *stack) register(c config) (*mocks.Record, error) {
	p := checked.program
	p.Settings, p.Live = c.settings(s.t), s.world
	return mocks.Run(mocks.Options{After: s.state}, func(ctx *pulumi.Context) error {
		_, err := p.Deploy(ctx)
		return err
	})
}

// up runs one update: what is registered in a random order that its edges allow, and then the deletions.
func (s *stack) up(c config, f fault) error {
	got, err := s.register(c)
	if s.last = got; err != nil {
		require.Empty(s.t, got.Names(), "a refusal came late: %v", err)
		return refusal{err}
	}
	before := s.state
	doomed := slices.DeleteFunc(s.inOrder(before), got.Has)
	slices.Reverse(doomed)
	if candidates := append(got.Changed(), doomed...); f.at == "any" && len(candidates) > 0 {
		// Failures among the departures and the joins teach the most.
		risky := slices.DeleteFunc(slices.Clone(candidates), func(name string) bool {
			return !strings.Contains(name, "/retire") && !strings.HasSuffix(name, "/k3s") && !strings.HasSuffix(name, "/vm")
		})
		if len(risky) > 0 && s.random.IntN(2) == 0 {
			candidates = risky
		}
		f.at = candidates[s.random.IntN(len(candidates))]
	}

	var done []*mocks.Resource
	for _, name := range s.inOrder(got) {
		r := got.Get(name)
		if err = nil; r.Changed {
			err = s.apply(r, before, f)
		}
		if err != nil {
			if r.Replaced && r.DeleteBeforeReplace && !errors.Is(err, errNotThere) {
				pending := *before.Get(name)
				pending.PendingReplacement = true
				done = append(done, &pending)
			}
			s.state = before.With(done...)
			return fmt.Errorf("%s: %w", name, err)
		}
		done = append(done, r)
	}
	s.state = before.With(done...)
	for _, name := range doomed {
		if name == f.at {
			return fmt.Errorf("deleting %s: %w", name, errInjected)
		}
		if err := s.deleteVM(before.Get(name)); err != nil {
			return fmt.Errorf("deleting %s: %w", name, err)
		}
		s.state = s.state.Without(name)
	}
	return nil
}

var (
	errInjected = errors.New("an injected failure")
	errNotThere = errors.New("the VM is not on the host that state has; run pulumi refresh")
)

func nodeOf(r *mocks.Resource) string { return strings.Split(r.Name, "/")[1] }

func isVM(r *mocks.Resource) bool { return strings.HasPrefix(r.Type, "proxmoxve:index/vm") }

func (s *stack) apply(r *mocks.Resource, before *mocks.Record, f fault) (err error) {
	failing := r.Name == f.at
	if isVM(r) && r.Replaced {
		if err := s.deleteVM(before.Get(r.Name)); err != nil {
			return err
		}
	}
	switch g := s.guests[nodeOf(r)]; {
	case failing && !f.after:
	case isVM(r) && g == nil:
		address, _, _ := strings.Cut(r.Input("initialization.ipConfigs[0].ipv4.address").(string), "/")
		s.guests[nodeOf(r)] = &guest{name: nodeOf(r), host: r.Input("nodeName").(string), address: address, id: int(r.Input("vmId").(float64))}
	case isVM(r) && before.Has(r.Name) && !r.Replaced && g.host != before.Get(r.Name).Outputs["nodeName"].StringValue():
		err = errNotThere
	case isVM(r):
		r.Outputs["nodeName"] = resource.NewProperty(g.host)
	case r.Type == "command:local:Command":
		s.restart(g)
	case r.Type == "command:remote:Command":
		err = s.run(r, failing && s.random.IntN(2) == 0)
	}
	if failing && err == nil {
		return errInjected
	}
	return err
}

func (s *stack) deleteVM(old *mocks.Resource) error {
	if !isVM(old) || old.PendingReplacement {
		return nil
	}
	if g := s.guests[nodeOf(old)]; g == nil || g.host != old.Outputs["nodeName"].StringValue() {
		return errNotThere
	}
	s.deleteGuest(nodeOf(old))
	return nil
}

// refresh reads each VM's host, into the inputs too, as the plugin does.
func (s *stack) refresh() {
	for _, name := range s.state.Names() {
		r := *s.state.Get(name)
		if !isVM(&r) || r.PendingReplacement {
			continue
		}
		if g := s.guests[nodeOf(&r)]; g == nil {
			s.state = s.state.Without(name)
		} else {
			r.Inputs, r.Outputs = maps.Clone(r.Inputs), maps.Clone(r.Outputs)
			r.Inputs["nodeName"], r.Outputs["nodeName"] = resource.NewProperty(g.host), resource.NewProperty(g.host)
			s.state = s.state.With(&r)
		}
	}
}

// inOrder returns the names in a random order in which each follows what it depends on.
func (s *stack) inOrder(record *mocks.Record) (order []string) {
	names, seen := record.Names(), map[string]bool{}
	s.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	var visit func(name string)
	visit = func(name string) {
		if !seen[name] && record.Has(name) {
			seen[name] = true
			for _, dependency := range slices.Sorted(slices.Values(record.Get(name).Dependencies)) {
				visit(dependency)
			}
			order = append(order, name)
		}
	}
	for _, name := range names {
		visit(name)
	}
	return order
}
