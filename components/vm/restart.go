package vm

import (
	_ "embed"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/internal/component"
	"coldstart/components/step"
)

//go:embed restart.sh
var restartScript string

// Restart registers the step that restarts the VM through Proxmox, when its
// shape has changed and Proxmox holds that change as pending. The step fails if
// Proxmox does not have the new shape at all. The caller orders it.
func (v *VirtualMachine) Restart(ctx *pulumi.Context, name string, opts ...pulumi.ResourceOption) (pulumi.Resource, error) {
	api := v.args.Proxmox.Args
	return step.RunLocal(ctx, name, step.Step{
		Script: restartScript,
		Vars: step.Values{
			"ENDPOINT": pulumi.String(api.Endpoint), "TOKEN": api.APIToken, "INSECURE": step.Flag(api.Insecure),
			"VM_ID": step.Number(v.args.ID), "TIMEOUT": step.Seconds(v.args.RestartTimeout),
			"CORES": step.Number(v.args.Cores), "MEMORY": step.Number(v.args.MemoryMiB), "CPU_TYPE": pulumi.String(v.args.CPUType),
			"DEVICES": step.Lines(v.args.deviceSlots()),
		},
		When: step.Values{"shape": pulumi.String(v.Shape())},
	}, append(slices.Clone(opts), component.DependsOn(v))...)
}
