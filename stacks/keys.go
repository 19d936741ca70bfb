package stacks

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// authorizeKeys gives every node the owner's keys. A node that once had some keeps its step, which revokes the last of them.
func (u update) authorizeKeys(ctx *pulumi.Context, all machines) (steps []pulumi.Resource, err error) {
	own, err := u.publicKeys()
	if err != nil {
		return nil, err
	}
	for _, n := range all.nodes(u.s.Nodes()) {
		name := u.name + "/" + n.Name + "/ssh-keys"
		if len(u.s.SSH.AuthorizedKeys) == 0 && !u.past.HasStep(name) {
			continue
		}
		authorized, err := n.AuthorizeKeys(ctx, name, u.s.SSH.AuthorizedKeys, own)
		if err != nil {
			return nil, err
		}
		steps = append(steps, authorized)
	}
	return steps, nil
}
