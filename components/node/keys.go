package node

import (
	_ "embed"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/record"
	"coldstart/components/step"
)

//go:embed keys.sh
var keysScript string

// AuthorizeKeys lets keys log in to the node's account, in place of those of the last call.
// own is the public half of the key that steps log in with, which is never revoked.
func (n *Node) AuthorizeKeys(ctx *pulumi.Context, name string, keys, own []string) (pulumi.Resource, error) {
	triggers := step.Values{"keys": pulumi.String("none")}
	if len(keys) > 0 {
		triggers = step.Values{"keys": pulumi.String(component.Digest(keys)), "generation": step.Number(n.Generation)}
	}
	return step.Run(ctx, name, n.SSH, step.Step{
		Script: keysScript,
		Vars: step.Values{
			"NAME": pulumi.String(n.Name), "OWNER": pulumi.String(n.SSH.User),
			"KEYS": step.Lines(keys), "OWN": step.Lines(own), "MARK": pulumi.String(record.ListedKeyMark),
		},
		Triggers: triggers,
		Past:     n.past,
		InPlace:  true, // a step that failed to revoke a key must stay in state, to be run again
	}, pulumi.Parent(n), component.DependsOn(n))
}
