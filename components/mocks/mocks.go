// Package mocks runs a Pulumi program against a recorder, so that a test can
// assert on what it registered, and in which order, once it has returned.
//
//	got, err := mocks.Run(mocks.Options{}, program)
//	if !got.DependsOn("cluster/cilium", "cluster/vip-answers") { ... }
//
// Nothing is contacted and no script is run.
package mocks

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/record"
	"coldstart/components/state"
)

// Options describe one run.
type Options struct {
	// Stack defaults to "test".
	Stack string
	// Preview runs as `pulumi preview` does.
	Preview bool
	// After is an earlier run, whose resources are this one's state.
	After *Record
	// Stdout says what a step prints, if it returns true. The components' own steps have defaults, and any other prints nothing.
	Stdout func(step *Resource) (string, bool)
	// Exclude and Replace act like those flags of `pulumi up`, on the resources for whose names they return true.
	Exclude, Replace func(name string) bool
}

// Run runs program. The record holds whatever was registered, even if the program failed.
func Run(o Options, program pulumi.RunFunc) (*Record, error) {
	o.Stack, o.After = cmp.Or(o.Stack, "test"), cmp.Or(o.After, &Record{})
	m := &monitor{Options: o, record: &Record{resources: map[string]*Resource{}, runs: o.After.runs + 1}}
	recorded := func(ctx *pulumi.Context) error {
		ctx.Log = log{ctx.Log, m}
		return program(ctx)
	}
	err := pulumi.RunErr(recorded, pulumi.WithMocks("coldstart", o.Stack, m), func(info *pulumi.RunInfo) { info.DryRun = o.Preview })
	return m.record, err
}

type monitor struct {
	Options
	mu     sync.Mutex
	record *Record
}

// log keeps what the program tells its user.
type log struct {
	pulumi.Log
	m *monitor
}

func (l log) Warn(message string, args *pulumi.LogArgs) error { return l.Info(message, args) }

func (l log) Info(message string, _ *pulumi.LogArgs) error {
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	l.m.record.Log += message + "\n"
	return nil
}

func (m *monitor) NewResource(args pulumi.MockResourceArgs) (string, resource.PropertyMap, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	rpc := args.RegisterRPC
	r := &Resource{
		Type: args.TypeToken, Name: args.Name, Inputs: args.Inputs,
		Protect: rpc.GetProtect(), RetainOnDelete: rpc.GetRetainOnDelete(), DeleteBeforeReplace: rpc.GetDeleteBeforeReplace(),
		IgnoreChanges: rpc.GetIgnoreChanges(), SecretOutputs: rpc.GetAdditionalSecretOutputs(),
		ReplacementTrigger: rpc.GetReplacementTrigger().AsInterface(), Version: rpc.GetVersion(), CreateTimeout: rpc.GetCustomTimeouts().GetCreate(),
	}
	if parent := resource.URN(rpc.GetParent()); parent.IsValid() {
		r.ParentType = string(parent.Type())
	}
	if with := resource.URN(rpc.GetDeletedWith()); with.IsValid() {
		r.DeletedWith = with.Name()
	}
	for _, urn := range rpc.GetDependencies() {
		r.Dependencies = append(r.Dependencies, resource.URN(urn).Name())
	}
	for _, alias := range rpc.GetAliases() {
		r.Aliases = append(r.Aliases, alias.GetUrn())
	}
	r.BeforeCreate, r.LeftOut = rpc.GetHooks().GetBeforeCreate(), m.Exclude != nil && m.Exclude(r.Name)
	if !args.Custom {
		m.record.Components = append(m.record.Components, r)
		return "", nil, nil
	}
	if m.record.resources[r.Name] != nil {
		return "", nil, fmt.Errorf("two resources are named %s", r.Name)
	}
	m.record.resources[r.Name] = r
	switch old := m.After.resources[r.Name]; {
	case !r.LeftOut:
		m.settle(r, old)
	case old == nil:
		return "", nil, nil
	default:
		r.Outputs = old.Outputs
	}
	return r.Name + "-id", r.Outputs, nil
}

// settle decides, as the engine would, whether r changed, and fakes its outputs.
func (m *monitor) settle(r, old *Resource) {
	r.Changed = old == nil
	if old != nil {
		was, now := r.compared(old), r.compared(r)
		r.Replaced = old.PendingReplacement || m.Replace != nil && m.Replace(r.Name) || !reflect.DeepEqual(r.ReplacementTrigger, old.ReplacementTrigger) ||
			slices.ContainsFunc([]resource.PropertyKey{"triggers", "nodeName", "vmId"}, func(key resource.PropertyKey) bool { return !now[key].DeepEquals(was[key]) })
		r.Changed = r.Replaced || !now.DeepEquals(was)
	}
	if !r.Changed {
		r.Outputs = old.Outputs
		return
	}
	r.Outputs = maps.Clone(r.Inputs)
	switch {
	case r.Type == record.StashType && old != nil:
		r.Outputs["output"] = old.Outputs["output"]
	case r.Type == record.StashType:
		r.Outputs["output"] = r.Inputs["input"]
	case strings.HasPrefix(r.Type, "command:"):
		r.Outputs["stdout"] = resource.NewProperty(m.stdout(r))
	}
}

// compared is those of another registration's inputs that r does not ignore.
func (r *Resource) compared(other *Resource) resource.PropertyMap {
	inputs := resource.NewPropertyMapFromMap(plain(resource.NewProperty(other.Inputs)).(map[string]any))
	for _, ignored := range r.IgnoreChanges {
		if path, err := resource.ParsePropertyPath(ignored); err == nil {
			path.Delete(resource.NewProperty(inputs))
		}
	}
	return inputs
}

// stdout stands for what a step would print, where the program reads it.
func (m *monitor) stdout(r *Resource) string {
	if m.Stdout != nil {
		if printed, given := m.Stdout(r); given {
			return printed
		}
	}
	switch name := r.Name[strings.LastIndex(r.Name, "/")+1:]; name {
	case "first-boot":
		return "ssh-ed25519 key-of-" + r.Name
	case "drain":
		return fmt.Sprint("run-", m.record.runs)
	case "retire-before-joins", "retire-after-joins":
		return r.Var("ATTEMPT")
	case "credentials":
		return fmt.Sprintf("ca\ncertificate-%d\nprivate-key", m.record.runs)
	default:
		return ""
	}
}

func (m *monitor) Call(args pulumi.MockCallArgs) (resource.PropertyMap, error) {
	if args.Token != state.ReadFunction {
		return resource.PropertyMap{}, nil
	}
	all := resource.PropertyMap{}
	for _, name := range slices.Sorted(maps.Keys(m.After.resources)) {
		r := m.After.resources[name]
		all[resource.PropertyKey("urn:pulumi:test::coldstart::"+r.Type+"::"+name)] = resource.NewProperty(resource.PropertyMap{
			"type": resource.NewProperty(r.Type), "outputs": resource.NewProperty(r.Outputs),
		})
	}
	return resource.PropertyMap{"outputs": resource.NewProperty(all)}, nil
}
