package main

import (
	"io"

	"github.com/spf13/cobra"

	"coldstart/internal/doctor"
	"coldstart/internal/finding"
	"coldstart/internal/observe"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what is wrong with a stack, and what to do next",
		Long: `Checks Proxmox and, once the stack is up, its nodes, etcd, VIP, certificates,
Cilium agents and tiers. It changes nothing, and prints nothing when all is well.
Run it before the first pulumi up too: it checks the token, storage, ids and addresses.

It reads the stack through the pulumi command, so it needs the same login and passphrase.
It exits with 1 when it finds an error, and with 0 for warnings alone.`,
		Example: "  coldstart doctor --stack prod\n  coldstart doctor --stack prod --json",
		Args:    cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print the findings, and what was observed, as JSON")
	verbose := cmd.Flags().BoolP("verbose", "v", false, "also print what was observed, such as who holds the VIP")
	return withLiveStack(cmd, func(stack *observe.Stack, _ []string) (err error) {
		ctx := cmd.Context()
		facts := doctor.Gather(ctx, stack)
		if err := ctx.Err(); err != nil {
			return err // every request that was cut short would pass for a fault
		}
		report := doctor.Judge(facts)
		text := report.Text(*verbose)
		if *asJSON {
			text = finding.JSON(report)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), text)
		if err == nil && report.Failed() {
			return errSilent
		}
		return err
	})
}
