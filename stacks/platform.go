package stacks

import (
	"coldstart/components/cilium"
	"coldstart/components/flux"
	"coldstart/components/step"
	"coldstart/components/tier"
	"coldstart/stacks/tiers"
)

func (d *deployment) installCilium() (err error) {
	s := d.s
	d.Cilium, err = cilium.NewCilium(d.ctx, d.name, cilium.Args{
		Access: d.Access, Endpoint: d.KubeVip.Endpoint,
		Version: s.Versions.Cilium, Repository: s.Mirrors.Charts.URL(cilium.Repository), Values: d.ciliumValues,
		GatewayAPI: step.Download{URL: s.Mirrors.Manifests.URL(cilium.GatewayAPIURL(s.Versions.GatewayAPI)), SHA256: s.Checksums.GatewayAPI},
		Timeout:    s.Timeouts.Network, Past: d.past,
	})
	return err
}

func (d *deployment) verify() (err error) {
	var names []string
	for _, n := range d.plan.Nodes {
		names = append(names, n.Name)
	}
	d.verified, err = cilium.NewVerify(d.ctx, d.name, cilium.VerifyArgs{
		Cilium: d.Cilium, Endpoint: d.KubeVip.Endpoint, Server: d.Servers.Anchor, Nodes: names,
		Recheck: d.rolled(), Timeout: d.s.Timeouts.Network,
	}, after(d.removed)) // which follows the workers; a server that left may have held the VIP
	return err
}

func (d *deployment) bootstrapFlux() (err error) {
	s := d.s
	git := flux.Git{URL: s.Git.URL, Branch: s.Git.Branch}
	if s.Git.UsesSSH() {
		git.PrivateKey, git.KnownHosts = d.secret(s.GitPrivateKey), s.Git.KnownHosts
	} else if s.GitPassword.IsSet() {
		git.Username, git.Password = s.Git.Username, d.secret(s.GitPassword)
	}
	vars, err := d.clusterVars()
	if err != nil {
		return err
	}
	d.Flux, err = flux.NewFlux(d.ctx, d.name, flux.Args{
		Access: d.Access, Git: git, AgeKey: d.secret(s.AgeKey), Vars: vars, Content: d.content,
		Install: step.Download{URL: s.Mirrors.Manifests.URL(flux.InstallURL(s.Versions.Flux)), SHA256: s.Checksums.Flux},
		Timeout: s.Timeouts.Network,
	}, after(d.verified)) // the controllers need a working CNI
	return err
}

func (d *deployment) declareTiers() error {
	declared := map[*tiers.Tier]*tier.Tier{}
	for _, t := range tiers.Graph(d.s) {
		args := tier.Args{
			Flux: d.Flux, Name: t.Name, Spec: t.Spec(d.s.Git.Directory),
			Await: t.Wait && d.s.Rollout.WaitForTiers, Timeout: d.s.Timeouts.Tier,
		}
		if t.Held(d.s) {
			args.Spec.Suspend, args.Await = true, false
		}
		for _, dependency := range t.DependsOn {
			args.DependsOn = append(args.DependsOn, declared[dependency])
		}
		registered, err := tier.NewTier(d.ctx, d.name+"/tiers/"+t.Name, args)
		if err != nil {
			return err
		}
		declared[t] = registered
		d.Tiers = append(d.Tiers, registered)
	}
	return nil
}
