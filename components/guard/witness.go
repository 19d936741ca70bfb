package guard

import (
	"fmt"
	"slices"

	"github.com/pulumi/pulumi-command/sdk/go/command/local"
	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/proxmox"
	"coldstart/components/record"
	"coldstart/components/state"
)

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
