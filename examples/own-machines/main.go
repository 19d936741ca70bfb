// Command own-machines builds a highly available k3s control plane on machines that
// exist already, from coldstart's components: no Proxmox, and no Flux.
package main

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"coldstart/components/k3s"
	"coldstart/components/kubevip"
	"coldstart/components/node"
	"coldstart/components/state"
	"coldstart/components/step"
)

const (
	name           = "metal"
	k3sVersion     = "v1.36.6+k3s1"
	kubeVipVersion = "v1.2.3"
)

// site is the stack's configuration. A server's name is its host name.
type site struct {
	VIP, DNS netip.Addr
	User     string
	Servers  []server
}

type server struct {
	Name    string
	Address netip.Addr
}

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		var s site
		key, err := config.TrySecret(ctx, "sshPrivateKey")
		if err := errors.Join(err, config.TryObject(ctx, "site", &s)); err != nil {
			return fmt.Errorf("set site and sshPrivateKey, as README.md shows: %w", err)
		}
		return deploy(ctx, s, key)
	})
}

func deploy(ctx *pulumi.Context, s site, key pulumi.StringInput) error {
	// Without its history, a blank first server would found a second cluster.
	past, err := state.Read(ctx, name+"/")
	if err != nil {
		return err
	}
	history, err := k3s.Recall(past, name)
	if err != nil {
		return err
	}

	var nodes []*node.Node
	var members []k3s.Member
	for _, machine := range s.Servers {
		n, err := node.NewNode(ctx, name+"/"+machine.Name, node.Args{
			Name: machine.Name, Address: machine.Address, Generation: 1, DNS: []netip.Addr{s.DNS},
			SSH: step.Host{Address: machine.Address.String(), Port: 22, User: s.User, PrivateKey: key},
		})
		if err != nil {
			return err
		}
		nodes, members = append(nodes, n), append(members, k3s.Member{Node: n})
	}
	cluster, err := k3s.NewK3s(ctx, name, k3s.Args{
		Servers: members, VIP: s.VIP, Release: k3s.Release{Version: k3sVersion}, History: history,
		PodCIDR: netip.MustParsePrefix("10.42.0.0/16"), ServiceCIDR: netip.MustParsePrefix("10.43.0.0/16"),
	})
	if err != nil {
		return err
	}
	vip, err := kubevip.NewKubeVip(ctx, name, kubevip.Args{Servers: nodes, VIP: s.VIP, Version: kubeVipVersion, Recheck: cluster.Rolled},
		pulumi.DependsOn([]pulumi.Resource{cluster})) // k3s is what applies the manifest
	if err != nil {
		return err
	}
	access, err := k3s.NewAccess(ctx, name, k3s.AccessArgs{Cluster: cluster, Endpoint: vip.Endpoint, Context: ctx.Stack(), Generation: 1})
	if err != nil {
		return err
	}
	ctx.Export("kubeconfig", access.Kubeconfig)
	return nil
}
