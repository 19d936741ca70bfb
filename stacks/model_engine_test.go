package stacks_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
	"coldstart/components/record"
	"coldstart/components/state"
	"coldstart/internal/observe"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
	"coldstart/stacks"
)

// lean has every optional part of the platform off, which keeps an update quick, and needs no git server or publisher.
var lean = small.with("git", "{url: https://git.test/lab.git, allowDrift: true}", "workers", workers(1),
	"proxmox", "{endpoint: https://"+proxmoxAddress+", insecure: true}", "image", "{checksum: "+strings.Repeat("a", 64)+"}",
	"platform", "{domain: lab.test, vms: {enabled: false}, login: {enabled: false}, monitoring: {enabled: false}}")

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
	makeKeys(t)
	checked.Do(func() {
		checked.program, checked.err = stacks.Program{Name: stacks.ClusterName, Settings: lean.settings(t), Dir: projectDir}.Checked()
	})
	require.NoError(t, checked.err)
	return &stack{t: t, world: &world{}, state: &mocks.Record{}, random: rand.New(rand.NewPCG(seed, 0))}
}

// flags are those of one `pulumi up`, and its bad luck.
type flags struct {
	// failAt is the name of a resource that fails, before or after its work is done. "any" picks one of those that change.
	failAt    string
	failAfter bool
	// replace, target and exclude take in the resources that have this text in their names.
	replace, target, exclude       string
	continueOnError, ignoreProtect bool
	// restore is the request of `coldstart restore etcd`.
	restore string
}

func has(name, part string) bool { return part != "" && strings.Contains(name+"$", part) }

func (f flags) leavesOut(name string) bool {
	return has(name, f.exclude) || f.target != "" && !has(name, f.target)
}

// refusal is an error of the program, which has registered nothing.
type refusal struct{ error }

func (s *stack) settings(c config) *settings.Settings {
	file := c.settings(s.t)
	file.SSHPrivateKey = settings.NewSecret(keys.owner.Private)
	return file
}

// register runs the program in a world. The resources in undone are answered as those that failed or were skipped.
func (s *stack) register(w *world, before *mocks.Record, c config, f flags, undone ...string) (*mocks.Record, error) {
	p := checked.program.Restoring(f.restore)
	p.Settings, p.Live = s.settings(c), w
	return mocks.Run(mocks.Options{
		After:   before,
		Replace: func(name string) bool { return has(name, f.replace) },
		Exclude: func(name string) bool { return f.leavesOut(name) || slices.Contains(undone, name) },
		Stdout: func(step *mocks.Resource) (string, bool) {
			if role(step.Name) != "first-boot" {
				return "", false
			}
			return hostKey(generationOf(step)).Public, true
		},
	}, func(ctx *pulumi.Context) error {
		_, err := p.Deploy(ctx)
		return err
	})
}

// generationOf reads a step's trigger.
func generationOf(step *mocks.Resource) int {
	for _, trigger := range step.Input("triggers").([]any) {
		if text, is := strings.CutPrefix(trigger.(string), "generation="); is {
			generation, _ := strconv.Atoi(text)
			return generation
		}
	}
	return 0
}

// up runs one update: what is registered in a random order that its edges allow, and then the deletions.
func (s *stack) up(c config, f flags) error {
	before, observed := s.state, s.clone()
	got, stopped := s.register(s.world, before, c, f)
	if s.last = got; stopped != nil && len(got.Names()) == 0 {
		return refusal{stopped}
	}
	require.True(s.t, stopped == nil || f.target+f.exclude != "", "a refusal came late: %v", stopped)
	leftovers := slices.DeleteFunc(s.inOrder(before), func(name string) bool { return got.Has(name) || f.leavesOut(name) })
	slices.Reverse(leftovers)
	if f.failAt == "any" {
		f.failAt = s.pickFailure(append(got.Changed(), leftovers...))
	}

	undone, failure := s.carryOut(got, before, c, f)
	if failure != nil && len(leftovers) > 0 { // the program decides what may still be deleted
		got, stopped = s.register(observed, before, c, f, undone...)
	}
	for _, part := range got.Components {
		if part.Type == record.DeletionType && len(part.Aliases) > 0 && !part.LeftOut && (failure == nil || s.random.IntN(2) == 0) {
			failure = errors.Join(failure, s.delete(resource.URN(part.Aliases[0]).Name(), f))
		}
	}
	if stopped != nil || failure != nil && !f.continueOnError {
		return errors.Join(failure, stopped)
	}
	for _, name := range leftovers {
		if !s.state.Has(name) {
			continue
		}
		if before.Get(name).Protect && !f.ignoreProtect {
			return errors.Join(failure, fmt.Errorf("%s is protected, and the program has left it out", name))
		}
		if err := s.delete(name, f); err != nil {
			return errors.Join(failure, err)
		}
	}
	return failure
}

// pickFailure prefers the departures and the joins, whose failures teach the most.
func (s *stack) pickFailure(candidates []string) string {
	risky := slices.DeleteFunc(slices.Clone(candidates), func(name string) bool {
		return !strings.Contains(name, "/retire") && role(name) != "k3s" && role(name) != "vm"
	})
	if len(risky) > 0 && s.random.IntN(2) == 0 {
		candidates = risky
	}
	return append(candidates, "")[s.random.IntN(max(1, len(candidates)))]
}

// carryOut makes and changes what was registered, and returns what was due and not done.
func (s *stack) carryOut(got, before *mocks.Record, c config, f flags) (undone []string, failure error) {
	var done []*mocks.Resource
	skipped := map[string]bool{}
	for _, name := range s.inOrder(got) {
		r := got.Get(name)
		skipped[name] = failure != nil && !f.continueOnError || slices.ContainsFunc(r.Dependencies, func(earlier string) bool { return skipped[earlier] })
		if r.Changed && !skipped[name] {
			if err := s.apply(r, before, c, f); err != nil {
				failure, skipped[name] = errors.Join(failure, fmt.Errorf("%s: %w", name, err)), true
				if r.Replaced && r.DeleteBeforeReplace && !errors.Is(err, errKept) {
					pending := *before.Get(name)
					pending.PendingReplacement = true
					done = append(done, &pending)
				}
			}
		}
		if skipped[name] && r.Changed {
			undone = append(undone, name)
		} else if !skipped[name] && !r.LeftOut {
			done = append(done, r)
		}
	}
	s.state = before.With(done...)
	return undone, failure
}

var (
	errInjected = errors.New("an injected failure")
	// errKept is a failure that leaves a resource in state as it was.
	errKept     = errors.New("it stays as it is")
	errNotThere = fmt.Errorf("the VM is not on the host that state has: %w", errKept)
)

func nodeOf(r *mocks.Resource) string { return strings.Split(r.Name, "/")[1] }

func idOf(vm *mocks.Resource) int { return int(vm.Input("vmId").(float64)) }

// replace does what the engine does before it makes a resource again.
func (s *stack) replace(r, old *mocks.Resource, f flags) error {
	due := r.Type == record.StepType && r.Input("update") != old.Input("update")
	switch {
	case r.Protect && old.Protect && !f.ignoreProtect:
		return fmt.Errorf("Pulumi protects it: %w", errKept)
	case r.Type == record.VMType && r.DeleteBeforeReplace:
		return s.destroy(old)
	case len(r.BeforeCreate) > 0 && !due:
		return fmt.Errorf("a hook refuses it: %w", errKept)
	case r.Type == record.StashType:
		s.harmed("%s was made anew", r.Name)
	}
	return nil
}

func (s *stack) apply(r *mocks.Resource, before *mocks.Record, c config, f flags) (err error) {
	failing := r.Name == f.failAt
	if r.Replaced {
		if err := s.replace(r, before.Get(r.Name), f); err != nil {
			return err
		}
	}
	switch {
	case failing && !f.failAfter:
	case r.Type == record.VMType:
		err = s.applyVM(r, before, c)
	case r.Type == "command:local:Command" && r.Var("DRAINED") == "true":
		if m := s.named(nodeOf(r)); s.proxmoxSilent || m == nil {
			err = errors.New("Proxmox does not restart it")
		} else {
			s.restart(m)
		}
	case r.Type == record.StepType:
		err = s.run(r, failing && s.random.IntN(2) == 0)
	}
	if failing && err == nil {
		return errInjected
	}
	return err
}

func (s *stack) applyVM(r *mocks.Resource, before *mocks.Record, c config) error {
	m := s.vm(idOf(r))
	switch isNew := r.Replaced || !before.Has(r.Name); {
	case s.proxmoxSilent:
		return errors.New("Proxmox does not answer")
	case isNew && m == nil:
		listed := s.settings(c).Nodes()
		n := listed[slices.IndexFunc(listed, func(n settings.Node) bool { return n.Name == nodeOf(r) })]
		m = &machine{name: n.Name, host: r.Input("nodeName").(string), address: n.Address.String(), id: n.VMID, generation: n.Generation}
		m.description = r.Input("description").(string)
		s.machines = append(s.machines, m)
	case isNew: // the plugin takes it for its own
		s.harmed("the VM of %s was adopted", m.name)
	case !isNew && (m == nil || m.host != before.Get(r.Name).Outputs["nodeName"].StringValue()):
		return errNotThere
	}
	m.protected = r.Input("protection") == true
	r.Outputs["nodeName"] = resource.NewProperty(m.host)
	return nil
}

// delete takes a resource out of state.
func (s *stack) delete(name string, f flags) error {
	err := errInjected
	if name != f.failAt {
		err = s.destroy(s.state.Get(name))
	}
	if err != nil {
		return fmt.Errorf("deleting %s: %w", name, err)
	}
	s.state = s.state.Without(name)
	return nil
}

func (s *stack) destroy(old *mocks.Resource) error {
	if old.Type != record.VMType || old.PendingReplacement {
		return nil
	}
	switch m := s.vm(idOf(old)); {
	case s.proxmoxSilent:
		return fmt.Errorf("Proxmox does not answer: %w", errKept)
	case m == nil || m.host != old.Outputs["nodeName"].StringValue():
		return errNotThere
	case m.protected:
		return fmt.Errorf("Proxmox protects it: %w", errKept)
	default:
		s.deleteVM(m)
		return nil
	}
}

// refresh reads the VMs of these nodes, or all. It puts a VM's host into the inputs too, as the plugin does.
func (s *stack) refresh(nodes ...string) {
	for _, name := range s.state.Names() {
		r := *s.state.Get(name)
		if r.Type != record.VMType || r.PendingReplacement || s.proxmoxSilent || nodes != nil && !slices.Contains(nodes, nodeOf(&r)) {
			continue
		}
		if m := s.vm(idOf(&r)); m == nil {
			s.state = s.state.Without(name)
		} else {
			r.Inputs, r.Outputs = maps.Clone(r.Inputs), maps.Clone(r.Outputs)
			r.Inputs["nodeName"], r.Outputs["nodeName"] = resource.NewProperty(m.host), resource.NewProperty(m.host)
			r.Outputs["description"] = resource.NewProperty(m.description)
			s.state = s.state.With(&r)
		}
	}
}

// recall reads state as the commands do.
func (s *stack) recall() (known plan.State) {
	_, err := mocks.Run(mocks.Options{After: s.state}, func(ctx *pulumi.Context) error {
		past, err := state.Read(ctx, at(""))
		if err == nil {
			known, err = plan.Recall(past, stacks.ClusterName)
		}
		return err
	})
	require.NoError(s.t, err)
	return known
}

// planRestore is what `coldstart restore etcd` does before it asks its owner. It returns the request for its updates.
func (s *stack) planRestore(c config) (request string, _ plan.Loss, _ error) {
	reader := observe.Reader{Settings: s.settings(c), State: s.recall(), Network: s.world, Timeout: time.Minute}
	restore := &record.Restore{ID: fmt.Sprint(s.random.Uint64()), File: "model_test.go", SHA256: "abc"}
	planned, loss := plan.MakeRestore(plan.Input{Settings: reader.Settings, State: reader.State, Facts: reader.Facts(s.t.Context()), Restore: restore, Now: time.Now()})
	if err := planned.Err(); err != nil {
		return "", loss, refusal{err}
	}
	text, err := json.Marshal(restore)
	return string(text), loss, err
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
