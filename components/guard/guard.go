// Package guard keeps the flags of `pulumi up` from getting past the program's order of work.
//
// --target and --exclude leave a resource as it is, and carry on with what waits for it: a node would be
// restarted without its drain. --replace deletes what nobody has retired. A program is told of none of them.
package guard

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/pulumi/pulumi-command/sdk/go/command/local"
	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"coldstart/components/proxmox"
	"coldstart/components/record"
	"coldstart/components/state"
)

// Guard knows the resources that have been registered since Install.
type Guard struct {
	// ends are those that no other is declared to wait for.
	ends []pulumi.Resource
}

// Protect registers a protected record that waits for everything so far.
//
// Pulumi deletes nothing that a protected resource depends on, so even `destroy --skip-preview` leaves all that in state.
// And if any of it fails under --continue-on-error, the program fails here, which keeps Pulumi from forgetting a node.
func (g *Guard) Protect(ctx *pulumi.Context, name string) error {
	_, err := state.Remember(ctx, name, "on", pulumi.Protect(true), pulumi.DependsOn(slices.Clone(g.ends)))
	return err
}

// Install guards every resource that is registered from now on, and whose name starts with prefix. past is what state.Read returned.
//
// A resource that was due and was left out stops whatever depends on it. A VM, record, provider, Kubernetes object or
// step that runs in place is not created again while state holds it, unless the program itself asks to delete it before replacing it.
func Install(ctx *pulumi.Context, prefix string, past record.Snapshot) (*Guard, error) {
	refusal, err := refuseCreation(ctx, prefix, past)
	if err != nil {
		return nil, err
	}
	g, checks := &Guard{}, map[pulumi.Resource]func() pulumi.ResourceArrayOutput{}
	return g, ctx.RegisterStackTransformation(func(r *pulumi.ResourceTransformationArgs) *pulumi.ResourceTransformationResult {
		given, err := pulumi.NewResourceOptions(r.Opts...)
		custom, isCustom := r.Resource.(pulumi.CustomResource)
		if err != nil || !isCustom || !strings.HasPrefix(r.Name, prefix) { // the SDK reports bad options itself
			return nil
		}
		opts := slices.Clone(r.Opts)
		if past[r.Name].Type == r.Type && !given.DeleteBeforeReplace && (isLasting(r.Type) || runsInPlace(given)) {
			opts = append(opts, pulumi.ResourceHooks(&pulumi.ResourceHookBinding{BeforeCreate: []*pulumi.ResourceHook{refusal}}))
		}
		for _, earlier := range given.DependsOn {
			if check := checks[earlier]; check != nil {
				opts = append(opts, pulumi.DependsOnInputs(check()))
			}
		}
		g.ends = append(slices.DeleteFunc(g.ends, func(end pulumi.Resource) bool { return slices.Contains(given.DependsOn, end) }), r.Resource)
		if !ctx.DryRun() { // a preview does no work, and knows no outputs
			// The resource has outputs only once its constructor has returned, which is before anything depends on it.
			checks[r.Resource] = sync.OnceValue(func() pulumi.ResourceArrayOutput { return carriedOut(ctx, r.Name, custom, witnessOf(r, given)) })
		}
		return &pulumi.ResourceTransformationResult{Props: r.Props, Opts: opts}
	})
}

// isLasting is false of steps, which may run again, and of images, which may be downloaded again.
func isLasting(kind string) bool {
	return kind == record.VMType || kind == record.StashType || strings.HasPrefix(kind, "kubernetes:") || strings.HasPrefix(kind, "pulumi:providers:")
}

// runsInPlace is true of a step that state holds and that is updated, not replaced, when it is due.
func runsInPlace(options *pulumi.ResourceOptions) bool {
	return slices.Contains(options.IgnoreChanges, "triggers")
}

// mockHook serves every run under mocks, since each hook opens a port that stays open.
var mockHook struct {
	sync.Mutex
	*pulumi.ResourceHook
}

// refuseCreation holds even where protection does not: under --ignore-protect, and before an update has recorded it.
func refuseCreation(ctx *pulumi.Context, prefix string, past record.Snapshot) (hook *pulumi.ResourceHook, err error) {
	if ctx.RunningWithMocks() {
		mockHook.Lock()
		defer mockHook.Unlock()
		if mockHook.ResourceHook != nil {
			return mockHook.ResourceHook, nil
		}
		defer func() { mockHook.ResourceHook = hook }()
	}
	return ctx.RegisterResourceHook(prefix+"guard", func(r *pulumi.ResourceHookArgs) error {
		if was := past[r.Name]; was.Type == record.StepType {
			if update := r.NewInputs["update"]; update.HasValue() && update.V != was.Update {
				return nil // it is due, and follows whatever must come first
			}
			return fmt.Errorf("%s is not due, and running it again could stop a node that was not drained. Run pulumi up without --replace", r.Name)
		}
		return fmt.Errorf("%s exists, and replacing it would lose what it holds. Run pulumi up without --replace or --refresh, and with nothing tainted. "+
			"To give a node a blank VM, raise its generation", r.Name)
	}, &pulumi.ResourceHookOptions{OnDryRun: true})
}

// carriedOut fails unless the engine has brought the resource to what the program asked for.
func carriedOut(ctx *pulumi.Context, name string, r pulumi.CustomResource, w witness) pulumi.ResourceArrayOutput {
	return pulumi.String(name).ToStringOutput().ApplyTWithContext(ctx.Context(), func(ctx context.Context, _ string) ([]pulumi.Resource, error) {
		var values [3]any // a failed or skipped resource has unknown outputs, which leave these nil
		for i, output := range []pulumi.Output{r.ID(), w.wanted, w.got} {
			if output == nil {
				continue
			}
			result, err := internals.UnsafeAwaitOutput(ctx, output)
			if err != nil {
				return nil, err
			}
			values[i] = result.Value
		}
		if id, _ := values[0].(pulumi.ID); id == "" || !reflect.DeepEqual(values[1], values[2]) {
			return nil, fmt.Errorf("%s has failed or was left out, so nothing that waits for it was done. Run pulumi up without --target or --exclude", name)
		}
		return nil, nil
	}).(pulumi.ResourceArrayOutput)
}

// witness is an input that changes whenever a resource is due, and the output that repeats it.
// The engine answers with the old outputs for a resource that it leaves out.
type witness struct{ wanted, got pulumi.Output }

// witnessOf returns the zero value for a resource whose update nothing relies on.
func witnessOf(r *pulumi.ResourceTransformationArgs, options *pulumi.ResourceOptions) witness {
	switch resource := r.Resource.(type) {
	case *remote.Command:
		args := r.Props.(*remote.CommandArgs)
		if runsInPlace(options) {
			return witness{args.Update.ToStringPtrOutput(), resource.Update}
		}
		return triggers(args.Triggers, resource.Triggers)
	case *local.Command:
		return triggers(r.Props.(*local.CommandArgs).Triggers, resource.Triggers)
	case *state.Stash:
		if !slices.Contains(options.IgnoreChanges, "input") {
			return witness{pulumi.ToOutput(r.Props.(pulumi.Map)["input"]), resource.Input}
		}
	case *proxmox.VM:
		if options.DeleteBeforeReplace { // its description names the incarnation that is to be made
			return witness{pulumi.String(r.Props.(proxmox.VMArgs).Description).ToStringOutput().ApplyT(record.IncarnationIn), resource.Description.ApplyT(record.IncarnationIn)}
		}
	}
	return witness{}
}

func triggers(wanted pulumi.ArrayInput, got pulumi.ArrayOutput) witness {
	if wanted == nil {
		return witness{}
	}
	text := func(values []any) string { return fmt.Sprintf("%q", values) }
	return witness{wanted.ToArrayOutput().ApplyT(text), got.ApplyT(text)}
}
