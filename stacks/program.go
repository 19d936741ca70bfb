package stacks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/constant"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/cilium"
	"coldstart/components/flux"
	"coldstart/components/k3s"
	"coldstart/components/kubevip"
	"coldstart/components/record"
	"coldstart/components/tier"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

// ClusterName starts the name of every resource of the program. It is not the
// stack's name, so that renaming a stack renames no VM.
const ClusterName = record.Cluster

// Program is what Deploy needs.
type Program struct {
	// Name starts the name of every resource.
	Name     string
	Settings *settings.Settings
	// Dir is the project's folder, which holds gitops/.
	Dir string
	// Live is used before an update, and never in a preview. Under mocks, leave it nil or lead it to servers of the test's own.
	Live Dialer

	// manifests, if set, stand for those in Dir.
	manifests *manifests
	// restore, if set, stands for the request in the environment.
	restore string
}

// Dialer opens every connection by which an update observes the stack: to its nodes, Proxmox, the git server and the image's publisher.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Network reaches the stack's real addresses.
var Network Dialer = &net.Dialer{}

// Run is pulumi.Run, but it shows the program's error as advice and not as a crash.
func Run(body pulumi.RunFunc) {
	shown := false
	err := pulumi.RunErr(func(ctx *pulumi.Context) error {
		err := body(ctx)
		shown = err != nil && !stepFailed(err) && ctx.Log.Error(err.Error(), nil) == nil
		return err
	})
	if err == nil {
		return
	}
	if !shown && !stepFailed(err) {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(constant.ExitStatusLoggedError)
}

// stepFailed recognises the engine hanging up, which it does once it has reported a failed resource itself.
func stepFailed(err error) bool {
	return slices.ContainsFunc([]string{"resource monitor shut down", "code = Unavailable", "code = Canceled"},
		func(sign string) bool { return strings.Contains(err.Error(), sign) })
}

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

	nodes    []plan.Node
	removed  *k3s.Retirement
	verified *cilium.Verify
}

// Outputs are the stack's outputs: kubeconfig (a secret), endpoint, nodes and tiers.
func (c *Cluster) Outputs() pulumi.Map {
	nodes := pulumi.Map{}
	for _, n := range c.nodes {
		entry := pulumi.Map{"role": pulumi.String(n.Identity.Role), "address": pulumi.String(n.Address.String())}
		if nodes[n.Name] = entry; n.Existing {
			entry["existing"] = pulumi.Bool(true)
		} else {
			entry["host"], entry["vmId"] = pulumi.String(n.Host), pulumi.Int(n.VMID)
		}
	}
	var tiers pulumi.StringArray
	for _, t := range c.Tiers {
		tiers = append(tiers, pulumi.String(t.Name))
	}
	return pulumi.Map{"kubeconfig": c.Access.Kubeconfig, "endpoint": pulumi.String(c.KubeVip.Endpoint.URL()), "nodes": nodes, "tiers": tiers}
}

// Load reads and validates the running stack's configuration, and logs its warnings.
func Load(ctx *pulumi.Context) (*settings.Settings, error) {
	// The SDK answers only for keys that it is asked about, and a mistyped key must be found too.
	var config map[string]string
	if json.Unmarshal([]byte(cmp.Or(os.Getenv(pulumi.EnvConfig), "{}")), &config) != nil {
		return nil, errors.New("the configuration that Pulumi passed is not JSON") // the parser's error could quote a secret
	}
	var secretKeys []string
	for key := range config {
		if ctx.IsConfigSecret(key) {
			secretKeys = append(secretKeys, key)
		}
	}
	s, problems := settings.FromConfig(ctx.Stack(), config, secretKeys)
	problems = append(problems, settings.Unread(ctx.RootDirectory(), ctx.Stack())...)
	if err := problems.Err(); err != nil {
		return nil, fmt.Errorf("%s is not valid, and nothing was changed:\n%w", settings.FileName(ctx.Stack()), err)
	}
	for _, warning := range problems {
		if err := ctx.Log.Warn(warning.Error(), nil); err != nil {
			return nil, err
		}
	}
	return s, nil
}
