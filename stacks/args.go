package stacks

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strconv"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/cilium"
	"coldstart/components/flux"
	"coldstart/components/k3s"
	"coldstart/components/kubevip"
	"coldstart/components/node"
	"coldstart/components/step"
	preflight "coldstart/internal/plan"
	"coldstart/internal/settings"
)

// bucketShare scales the bucket's retention, which k3s counts over all servers. It is
// not the number of servers, so that adding a server restarts no other.
const bucketShare = 5

// secret is empty while it is not set, which lets a fresh clone preview. A real update has refused by then.
func secret(s settings.Secret) pulumi.StringOutput {
	return pulumi.ToSecret(pulumi.String(s.Reveal())).(pulumi.StringOutput)
}

func (u update) timeouts() k3s.Timeouts {
	t := u.s.Timeouts
	return k3s.Timeouts{Download: t.Boot, Join: t.Join, Drain: t.Drain, Volumes: t.Volumes}
}

// control is the server that answered, or else the likeliest of those in all.
func (u update) control(all machines) *node.Node {
	return cmp.Or(all[u.controlHost].Node, k3s.ControlHost(u.memory.Cluster, all.nodes(u.s.Servers)))
}

func (u update) retirement(phase k3s.Phase, all machines) k3s.RetirementArgs {
	args := k3s.RetirementArgs{
		Phase: phase, ControlHost: u.control(all), Finished: u.plan.Finished, CalledOff: u.plan.CalledOff,
		SkipDrain: !u.s.Rollout.Drain, Timeouts: u.timeouts(),
	}
	if u.hasMembers() {
		args.Replaced, args.Removed = u.plan.Replaced, u.plan.Removed
	}
	return args
}

// hasMembers is false before a cluster is founded, and in a restore, which forgets the nodes that are gone.
func (u update) hasMembers() bool {
	return u.memory.Cluster.Founding != nil && u.memory.Cluster.Restore == nil
}

// k3sSettings is the part of the servers' arguments that comes from the stack file and state.
func (u update) k3sSettings() k3s.Args {
	s := u.s
	snapshots := k3s.Snapshots{Schedule: s.Etcd.SnapshotSchedule, Retention: s.Etcd.SnapshotRetention}
	if s3 := s.Etcd.S3; s3.Bucket != "" {
		endpoint, _ := url.Parse(s3.Endpoint) // the settings have been validated
		snapshots.S3 = &k3s.S3{
			Endpoint: endpoint, Bucket: s3.Bucket, Folder: s.SnapshotFolder(), Region: s3.Region, Retention: bucketShare * s.Etcd.SnapshotRetention,
			AccessKey: secret(s.EtcdS3AccessKey), SecretKey: secret(s.EtcdS3SecretKey),
		}
	}
	accounts, _ := s.RegistryLogins() // the settings have been validated
	logins := map[string]k3s.Login{}
	for host, account := range accounts {
		logins[host] = k3s.Login{Username: account.Username, Password: account.Password.Reveal()}
	}
	return k3s.Args{
		VIP: s.Network.VIP, PodCIDR: s.Network.PodCIDR, ServiceCIDR: s.Network.ServiceCIDR,
		Release:    k3s.Release{Version: s.Versions.K3s, BaseURL: s.Mirrors.K3s.URL(k3s.ReleasesURL), SHA256: s.Checksums.K3s},
		Registries: s.Mirrors.Registries, Logins: logins, Snapshots: snapshots,
		ServerOptions: k3s.Options(s.K3s.ForServers()), WorkerOptions: k3s.Options(s.K3s.NodeConfig), OSGeneration: s.OS.Generation,
		Timeouts: u.timeouts(), SkipDrain: !s.Rollout.Drain, History: u.memory.Cluster,
		Protect: slices.ContainsFunc(s.Nodes(), func(n settings.Node) bool { return n.Protect }),
	}
}

func (u update) servers(all machines) k3s.Args {
	args := u.k3sSettings()
	args.Servers, args.Workers, args.ControlHost = all.members(u.s.Servers), all.nodes(u.s.Workers), all[u.controlHost].Node
	args.Down, args.Outage = u.down, u.outage
	return args
}

func (u update) kubeVip(servers *k3s.K3s, all machines) kubevip.Args {
	k := u.s.KubeVip
	return kubevip.Args{
		Servers: all.nodes(u.s.Servers), ControlHost: servers.ControlHost, VIP: u.s.Network.VIP, Version: u.s.Versions.KubeVip,
		Interface: k.Interface, LeaseDuration: k.LeaseDuration, RenewDeadline: k.RenewDeadline, RetryPeriod: k.RetryPeriod,
		Timeout: u.s.Timeouts.VIP, Recheck: servers.Rolled, Past: u.past,
	}
}

func (u update) workers(servers *k3s.K3s, vip *kubevip.KubeVip, all machines) k3s.WorkersArgs {
	return k3s.WorkersArgs{Cluster: servers, Endpoint: vip.Endpoint, Members: all.members(u.s.Workers), Batch: u.s.Rollout.WorkerBatch}
}

func (u update) access(servers *k3s.K3s, vip *kubevip.KubeVip) k3s.AccessArgs {
	args := k3s.AccessArgs{Cluster: servers, Endpoint: vip.Endpoint, Context: u.s.Stack, Generation: u.s.API.KubeconfigGeneration}
	if forward := u.s.API.Forward; forward != (settings.Forward{}) {
		host, port := forward.Address(u.s.Network.VIP, settings.APIPort)
		args.Forward = net.JoinHostPort(host, strconv.Itoa(port))
	}
	return args
}

func (u update) cilium(access *k3s.Access, vip *kubevip.KubeVip) cilium.Args {
	s := u.s
	return cilium.Args{
		Access: access, Endpoint: vip.Endpoint, Version: s.Versions.Cilium, Values: []byte(u.manifests.ciliumValues),
		Repository: s.Mirrors.Charts.URL(cilium.Repository), HelmURL: s.Mirrors.Manifests.URL(cilium.HelmURL),
		GatewayAPI: step.Download{URL: s.Mirrors.Manifests.URL(cilium.GatewayAPIURL(s.Versions.GatewayAPI)), SHA256: s.Checksums.GatewayAPI},
		Timeout:    s.Timeouts.Network,
	}
}

func (u update) verify(cni *cilium.Cilium, vip *kubevip.KubeVip, servers *k3s.K3s, workers *k3s.Workers) cilium.VerifyArgs {
	args := cilium.VerifyArgs{
		Cilium: cni, Endpoint: vip.Endpoint, Server: servers.ControlHost, Timeout: u.s.Timeouts.Network,
		Recheck: pulumi.Sprintf("%s-%s", servers.Rolled, workers.Rolled),
	}
	for _, n := range u.plan.Nodes {
		args.Nodes = append(args.Nodes, n.Name)
		if u.memory.Cluster.Joined(n.Name, n.Generation) && !slices.ContainsFunc(u.restarts, func(r preflight.Restart) bool { return r.Node.Name == n.Name }) {
			args.MayBeOff = append(args.MayBeOff, n.Name)
		}
	}
	return args
}

func (u update) flux(access *k3s.Access, vars map[string]string) flux.Args {
	s := u.s
	git := flux.Git{URL: s.Git.URL, Branch: s.Git.Branch}
	if s.Git.UsesSSH() {
		git.PrivateKey, git.KnownHosts = secret(s.GitPrivateKey), s.Git.KnownHosts
	} else if s.GitPassword.IsSet() {
		git.Username, git.Password = s.Git.Username, secret(s.GitPassword)
	}
	return flux.Args{
		Access: access, Git: git, AgeKey: secret(s.AgeKey), Vars: vars, Content: u.manifests.checkout.Digest(),
		Install: step.Download{URL: s.Mirrors.Manifests.URL(flux.InstallURL(s.Versions.Flux)), SHA256: s.Checksums.Flux},
		Timeout: s.Timeouts.Network,
	}
}
