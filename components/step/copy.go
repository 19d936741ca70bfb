package step

import (
	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Copy copies a file from the operator's machine to host, as the login user. The
// file must exist in every update and preview that registers the copy.
func Copy(ctx *pulumi.Context, name string, host Host, from, to string, triggers Values, opts ...pulumi.ResourceOption) (*remote.CopyToRemote, error) {
	return remote.NewCopyToRemote(ctx, name, &remote.CopyToRemoteArgs{
		Connection: host.connection(), Source: pulumi.NewFileAsset(from), RemotePath: pulumi.String(to),
		Triggers: Step{Triggers: triggers}.triggers(),
	}, opts...)
}
