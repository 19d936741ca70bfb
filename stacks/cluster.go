// Package stacks is the order of work: one code path, the same for every stack.
package stacks

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/cilium"
	"coldstart/components/flux"
	"coldstart/components/k3s"
	"coldstart/components/kubevip"
	"coldstart/components/proxmox"
	"coldstart/components/state"
	"coldstart/components/tier"
	"coldstart/components/vm"
	"coldstart/internal/preflight"
	"coldstart/stacks/settings"
)

// ClusterName starts the name of every resource of the program. It is not the
// stack's name, so that renaming a stack renames no VM.
const ClusterName = "cluster"

// Cluster is everything that Deploy made.
type Cluster struct {
	Servers *k3s.K3s
	Workers *k3s.Workers
	KubeVip *kubevip.KubeVip
	Access  *k3s.Access
	Cilium  *cilium.Cilium
	Flux    *flux.Flux
	// Tiers come after those they depend on.
	Tiers []*tier.Tier

	nodes []preflight.Node
}

// deployment carries what each stage hands to the later ones.
type deployment struct {
	Cluster
	ctx        *pulumi.Context
	name       string
	s          *settings.Settings
	projectDir string

	past          state.Snapshot
	memory        preflight.Memory
	plan          preflight.Plan
	content       string
	ciliumValues  []byte
	imageChecksum string
	// recovering is true in the updates that `coldstart restore etcd` runs.
	recovering bool

	proxmox   *proxmox.Provider
	preflight pulumi.Resource
	images    map[string]*vm.Image
	lanes     map[string][]pulumi.Resource
	members   map[string]k3s.Member
	departed  pulumi.Resource
	removed   pulumi.Resource
	verified  pulumi.Resource
}

// Deploy builds one cluster. projectDir holds its gitops/ folder.
//
// It refuses bad manifests and unsafe edits before it registers any machine.
// Only a real update looks at the network: a preview or a mock test never does.
func Deploy(ctx *pulumi.Context, name string, s *settings.Settings, projectDir string) (*Cluster, error) {
	d := &deployment{
		ctx: ctx, name: name, s: s, projectDir: projectDir,
		images: map[string]*vm.Image{}, lanes: map[string][]pulumi.Resource{}, members: map[string]k3s.Member{},
	}
	for _, stage := range []func() error{
		d.checkManifests,
		d.judgeEdit,
		d.runPreflight,
		d.downloadImages,
		d.buildMachines,
		d.retireBeforeJoins,
		d.rebuildReplacedMachines,
		d.installServers,
		d.floatVIP,
		d.joinWorkers,
		d.retireAfterJoins,
		d.issueCredentials,
		d.installCilium,
		d.verify,
		d.finishRestore,
		d.bootstrapFlux,
		d.declareTiers,
	} {
		if err := stage(); err != nil {
			return nil, err
		}
	}
	d.nodes = d.plan.Nodes
	return &d.Cluster, nil
}

// Outputs are the stack's outputs: kubeconfig (a secret), endpoint, nodes and tiers.
func (c *Cluster) Outputs() pulumi.Map {
	nodes := pulumi.Map{}
	for _, n := range c.nodes {
		nodes[n.Name] = pulumi.Map{
			"role": pulumi.String(n.Identity.Role), "address": pulumi.String(n.Address.String()),
			"host": pulumi.String(n.Host), "vmId": pulumi.Int(n.VMID),
		}
	}
	var tiers pulumi.StringArray
	for _, t := range c.Tiers {
		tiers = append(tiers, pulumi.String(t.Name))
	}
	return pulumi.Map{"kubeconfig": c.Access.Kubeconfig, "endpoint": pulumi.String(c.KubeVip.Endpoint.URL()), "nodes": nodes, "tiers": tiers}
}

func after(resources ...pulumi.Resource) pulumi.ResourceOption { return pulumi.DependsOn(resources) }

// secret is empty while it is not set, which lets a fresh clone preview. A real update has refused by then.
func (d *deployment) secret(s settings.Secret) pulumi.StringOutput {
	return pulumi.ToSecret(pulumi.String(s.Reveal())).(pulumi.StringOutput)
}
