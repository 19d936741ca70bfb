// Command coldstart is the Pulumi program: it builds the selected stack's cluster.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/stacks"
)

func main() {
	stacks.Run(func(ctx *pulumi.Context) error {
		s, err := stacks.Load(ctx)
		if err != nil {
			return err
		}
		cluster, err := stacks.Program{Name: stacks.ClusterName, Settings: s, Dir: ".", Live: stacks.Network}.Deploy(ctx)
		if err != nil {
			return err
		}
		for name, value := range cluster.Outputs() {
			ctx.Export(name, value)
		}
		return nil
	})
}
