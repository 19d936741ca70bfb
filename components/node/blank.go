package node

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/record"
	"coldstart/components/state"
)

// CountBlankDisks returns Args.BlankDisks for the node that is registered as name. missing says that this update puts a
// blank disk in place of a detached one. Call it in every update, and have the VM follow recorded, which may be nil:
// once the VM has its disk, only that record says that the disk is blank, and the update may fail right then.
func CountBlankDisks(ctx *pulumi.Context, name string, past record.Snapshot, missing bool, opts ...pulumi.ResourceOption) (count int, recorded pulumi.Resource, err error) {
	name += "/blank-disks"
	earlier, err := record.Get[int](past, name)
	if err != nil || earlier == nil && !missing {
		return 0, nil, err
	}
	if earlier != nil {
		count = *earlier
	}
	if missing {
		count++
	}
	recorded, err = state.Remember(ctx, name, count, opts...)
	return count, recorded, err
}
