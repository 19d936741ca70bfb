package stacks

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/k3s"
	"coldstart/components/kubevip"
	"coldstart/components/node"
	"coldstart/stacks/settings"
)

func (d *deployment) membersOf(nodes []settings.Node) []k3s.Member {
	var members []k3s.Member
	for _, n := range nodes {
		if m, built := d.members[n.Name]; built {
			members = append(members, m)
		}
	}
	return members
}

// serverNodes returns the servers that have been registered so far.
func (d *deployment) serverNodes() []*node.Node {
	var nodes []*node.Node
	for _, m := range d.membersOf(d.s.Servers) {
		nodes = append(nodes, m.Node)
	}
	return nodes
}

func (d *deployment) timeouts() k3s.Timeouts {
	t := d.s.Timeouts
	return k3s.Timeouts{Download: t.Boot, Join: t.Join, Drain: t.Drain, Volumes: t.Volumes}
}

func (d *deployment) retireBeforeJoins() (err error) {
	requests := slices.Clone(d.s.Remove)
	for _, n := range d.plan.Nodes {
		if n.Generation > 1 {
			requests = append(requests, fmt.Sprint(n.Name, " generation ", n.Generation))
		}
	}
	servers := d.serverNodes()
	if len(servers) == 0 {
		return refused(settings.Problem{Key: "servers", Message: "are all being replaced; keep at least one as it is"})
	}
	d.departed, err = k3s.NewRetirement(d.ctx, d.name, k3s.RetirementArgs{
		Phase: k3s.BeforeJoins, Anchor: k3s.History(d.memory.Cluster).Anchor(servers), Requests: requests,
		Replaced: d.departing(d.plan.Replaced), Removed: d.departing(d.plan.Removed), SkipDrain: !d.s.Rollout.Drain, Timeouts: d.timeouts(),
	})
	return err
}

func (d *deployment) installServers() (err error) {
	s := d.s
	snapshots := k3s.Snapshots{Schedule: s.Etcd.SnapshotSchedule, Retention: s.Etcd.SnapshotRetention}
	if s3 := s.Etcd.S3; s3.Bucket != "" {
		snapshots.S3 = &k3s.S3{
			Bucket: s3.Bucket, Folder: s.SnapshotFolder(), Region: s3.Region,
			AccessKey: d.secret(s.EtcdS3AccessKey), SecretKey: d.secret(s.EtcdS3SecretKey),
		}
		if snapshots.S3.Endpoint, err = url.Parse(s3.Endpoint); err != nil {
			return err
		}
	}
	d.Servers, err = k3s.NewK3s(d.ctx, d.name, k3s.Args{
		Servers: d.membersOf(s.Servers), VIP: s.Network.VIP, PodCIDR: s.Network.PodCIDR, ServiceCIDR: s.Network.ServiceCIDR,
		Release:    k3s.Release{Version: s.Versions.K3s, BaseURL: s.Mirrors.K3s.URL(k3s.ReleasesURL), SHA256: s.Checksums.K3s},
		Registries: s.Mirrors.Registries, Snapshots: snapshots,
		Timeouts: d.timeouts(), SkipDrain: !s.Rollout.Drain, History: k3s.History(d.memory.Cluster), Workers: d.workerNodes(),
		Protect: slices.ContainsFunc(s.Nodes(), func(n settings.Node) bool { return n.Protect }),
	}, after(d.departed)) // etcd admits nobody while a dead member is still listed
	return err
}

func (d *deployment) floatVIP() (err error) {
	k := d.s.KubeVip
	d.KubeVip, err = kubevip.NewKubeVip(d.ctx, d.name, kubevip.Args{
		Servers: d.serverNodes(), VIP: d.s.Network.VIP, Version: d.s.Versions.KubeVip, Interface: k.Interface,
		LeaseDuration: k.LeaseDuration, RenewDeadline: k.RenewDeadline, RetryPeriod: k.RetryPeriod,
		Timeout: d.s.Timeouts.VIP, Recheck: d.Servers.Rolled,
	}, after(d.Servers)) // k3s is what applies the manifest
	return err
}

func (d *deployment) joinWorkers() (err error) {
	d.Workers, err = k3s.NewWorkers(d.ctx, d.name, k3s.WorkersArgs{
		Cluster: d.Servers, Endpoint: d.KubeVip.Endpoint, Members: d.membersOf(d.s.Workers), Batch: d.s.Rollout.WorkerBatch,
	})
	return err
}

// retireAfterJoins precedes the deletion of removed VMs, which Pulumi leaves to the end of an update that has succeeded.
func (d *deployment) retireAfterJoins() (err error) {
	d.removed, err = k3s.NewRetirement(d.ctx, d.name, k3s.RetirementArgs{
		Phase: k3s.AfterJoins, Anchor: d.Servers.Anchor, Requests: d.s.Remove,
		Removed: d.departing(d.plan.Removed), SkipDrain: !d.s.Rollout.Drain, Timeouts: d.timeouts(),
	}, after(d.KubeVip, d.Workers)) // a newcomer may be where the replicas go
	return err
}

func (d *deployment) issueCredentials() (err error) {
	args := k3s.AccessArgs{Cluster: d.Servers, Endpoint: d.KubeVip.Endpoint, Context: d.s.Stack, Generation: d.s.API.KubeconfigGeneration}
	if forward := d.s.API.Forward; forward != (settings.Forward{}) {
		host, port := forward.Address(d.s.Network.VIP, settings.APIPort)
		args.Forward = net.JoinHostPort(host, strconv.Itoa(port))
	}
	d.Access, err = k3s.NewAccess(d.ctx, d.name, args)
	return err
}

// rolled changes whenever any node has been installed or restarted.
func (d *deployment) rolled() pulumi.StringOutput {
	return pulumi.Sprintf("%s-%s", d.Servers.Rolled, d.Workers.Rolled)
}
