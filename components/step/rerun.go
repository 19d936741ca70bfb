package step

import (
	"encoding/json"
	"slices"

	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/record"
)

// rerunInPlace rewrites the inputs of a step that state holds.
//
// The plugin replaces a command whose triggers change, and updates one whose other inputs do. An
// update uses the old value of an ignored input, which would send the old script to a host that may
// be gone. So nothing but the triggers is ignored, and a step that is not due is given back its old inputs.
func rerunInPlace(past record.Resource, args *remote.CommandArgs, postponed bool) {
	// The triggers go in a comment on the command line, where `pulumi preview --diff` shows them.
	update := args.Triggers.ToArrayOutput().ApplyT(func(values []any) *string {
		var triggers []string
		for _, value := range values {
			triggers = append(triggers, value.(string))
		}
		if postponed || slices.Equal(triggers, past.LastTriggers()) {
			return nil
		}
		return new(remoteCommand + record.TriggerComment(triggers))
	}).(pulumi.StringPtrOutput)

	args.Update = update.ApplyT(func(due *string) *string {
		if due == nil && past.Update != "" {
			return &past.Update
		}
		return due
	}).(pulumi.StringPtrOutput)
	args.Stdin = pulumi.All(update, args.Stdin).ApplyT(func(v []any) string {
		if v[0].(*string) == nil {
			return past.Stdin
		}
		return v[1].(string)
	}).(pulumi.StringOutput)
	args.Connection = pulumi.All(update, args.Connection.ToConnectionOutput()).ApplyT(func(v []any) (old remote.Connection, err error) {
		if v[0].(*string) == nil {
			err = json.Unmarshal(past.Connection, &old)
			return old, err
		}
		return v[1].(remote.Connection), nil
	}).(remote.ConnectionOutput)
}
