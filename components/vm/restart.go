package vm

import (
	_ "embed"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/step"
)

var (
	//go:embed cards.sh
	cardFunctions string
	//go:embed restart.sh
	restartScript string
)

// Restart registers the step that restarts the VM through Proxmox, when its
// shape has changed and Proxmox holds that change as pending, or its network cards are to
// change. The step fails if Proxmox does not have the new size or devices at all. The caller orders it.
//
// Unless drained is true, the step does nothing: only `pulumi up --replace` runs it then.
func (v *VirtualMachine) Restart(ctx *pulumi.Context, name string, drained bool, opts ...pulumi.ResourceOption) (pulumi.Resource, error) {
	api := v.args.Proxmox.Args
	return step.RunLocal(ctx, name, step.Step{
		Script: "$DRAINED || exit 0\n" + cardFunctions + restartScript,
		Vars: step.Values{
			"ENDPOINT": pulumi.String(api.Endpoint), "TOKEN": api.APIToken, "INSECURE": step.Flag(api.Insecure),
			"VM_ID": step.Number(v.args.ID), "TIMEOUT": step.Seconds(v.args.RestartTimeout), "DRAINED": step.Flag(drained),
			"CORES": step.Number(v.args.Cores), "MEMORY": step.Number(v.args.MemoryMiB), "CPU_TYPE": pulumi.String(v.args.CPUType),
			"DEVICES": step.Lines(v.args.deviceSlots()), "AGENT": step.Flag(v.args.GuestAgent),
			"MAC": pulumi.String(v.args.MAC), "MTU": step.Number(v.args.MTU), "CARDS": step.Lines(v.args.cardSlots()),
		},
		Triggers: step.Values{"shape": pulumi.String(v.Shape())},
	}, append(slices.Clone(opts), component.DependsOn(v))...)
}
