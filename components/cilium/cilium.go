// Package cilium installs the CNI once, for Flux to adopt, and verifies it.
package cilium

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"go.yaml.in/yaml/v3"

	"coldstart/components/component"
	"coldstart/components/k3s"
	"coldstart/components/kubevip"
	"coldstart/components/node"
	"coldstart/components/shell"
	"coldstart/components/step"
)

//go:embed *.sh
var embedded embed.FS

var file = shell.Files(embedded)

// The release's identity. A HelmRelease adopts it only if it uses the same.
const (
	ReleaseName = "cilium"
	Namespace   = "kube-system"
	Repository  = "https://helm.cilium.io"
)

// HelmURL is where the Helm that installs the chart is published, up to the platform's name.
const HelmURL = "https://get.helm.sh/helm-v3.21.4"

// GatewayAPIURL is where a release of the Gateway API's standard channel is published.
func GatewayAPIURL(version string) string {
	return "https://github.com/kubernetes-sigs/gateway-api/releases/download/" + version + "/standard-install.yaml"
}

// Args describe the bootstrap release.
type Args struct {
	Access *k3s.Access
	// Endpoint is what the agents dial.
	Endpoint kubevip.Endpoint
	Version  string
	// Repository is a mirror of the chart repository, if one is used.
	Repository string
	// Values is the values file that Flux will also use, with its variables filled in.
	Values []byte
	// GatewayAPI is the manifest of the Gateway API's CRDs.
	GatewayAPI step.Download
	// HelmURL is a mirror of the constant of that name, if one is used.
	HelmURL string
	// Timeout bounds each download. It defaults to 10 minutes.
	Timeout time.Duration
}

// Cilium is the installed release. See NewVerify for when it works.
type Cilium struct {
	pulumi.ResourceState
	component.Parts

	access *k3s.Access
}

// NewCilium applies the Gateway API's CRDs, then installs the chart.
func NewCilium(ctx *pulumi.Context, name string, args Args, opts ...pulumi.ResourceOption) (*Cilium, error) {
	if args.Access == nil || args.Endpoint.Answers() == nil || args.Version == "" || args.GatewayAPI.URL == "" {
		return nil, errors.New(name + ": Cilium needs access, an endpoint, a version and the Gateway API's manifest")
	}
	var values map[string]any
	if err := yaml.Unmarshal(args.Values, &values); err != nil {
		return nil, fmt.Errorf("%s: Cilium's values: %w", name, err)
	}
	if host, port := values["k8sServiceHost"], values["k8sServicePort"]; host != args.Endpoint.Host() || fmt.Sprint(port) != fmt.Sprint(kubevip.APIPort) {
		return nil, fmt.Errorf("%s: Cilium's values dial %v:%v; set k8sServiceHost to the VIP and k8sServicePort to %d, or losing one server freezes the network",
			name, host, port, kubevip.APIPort)
	}
	c := &Cilium{access: args.Access}
	children := component.New(ctx, "Cilium", name, c, opts)

	timeout := cmp.Or(args.Timeout, 10*time.Minute)

	// The operator looks for these once, when it starts.
	crds := children.Run(name+"/gateway-api", args.Access.Server.SSH, step.Step{
		Script:   file("gateway_api.sh"),
		Vars:     args.GatewayAPI.Vars(timeout),
		Triggers: args.Access.Reapplied(args.GatewayAPI.Triggers()),
	}, args.Endpoint.Answers())

	// A step with no triggers, since Flux owns the release from here on. The provider's Release would
	// need the chart's repository in every preview, and would roll the CNI back after a refresh.
	children.Run(name+"/cilium", args.Access.Server.SSH, step.Step{
		Script: file("install.sh"),
		Vars: step.Values{
			"RELEASE": pulumi.String(ReleaseName), "NAMESPACE": pulumi.String(Namespace), "VERSION": pulumi.String(args.Version),
			"REPOSITORY": pulumi.String(cmp.Or(args.Repository, Repository)), "VALUES": pulumi.String(args.Values),
			"HELM_URL": pulumi.String(cmp.Or(args.HelmURL, HelmURL)), "TIMEOUT": step.Seconds(timeout),
		},
	}, crds)
	return c, children.Finish(pulumi.Map{})
}

// VerifyArgs say what must hold.
type VerifyArgs struct {
	Cilium   *Cilium
	Endpoint kubevip.Endpoint
	// Server runs kubectl.
	Server *node.Node
	// Nodes are the names of all nodes.
	Nodes []string
	// MayBeOff are those that the update leaves alone. They are skipped while their kubelet is silent.
	MayBeOff []string
	// Recheck repeats the verification when it changes.
	Recheck pulumi.StringInput
	// Timeout defaults to 10 minutes.
	Timeout time.Duration
}

// Verify is done when every node is Ready, with a Cilium agent that dials the VIP.
type Verify struct {
	pulumi.ResourceState
	component.Parts
}

// NewVerify reads the running pods, not the values that they were meant to get.
func NewVerify(ctx *pulumi.Context, name string, args VerifyArgs, opts ...pulumi.ResourceOption) (*Verify, error) {
	if args.Cilium == nil || args.Server == nil || args.Endpoint.Answers() == nil || len(args.Nodes) == 0 {
		return nil, errors.New(name + ": verification needs Cilium, an endpoint, a server and the nodes' names")
	}
	v := &Verify{}
	children := component.New(ctx, "Verify", name, v, opts)
	nodes := slices.Sorted(slices.Values(args.Nodes))
	children.Run(name+"/verify", args.Server.SSH, step.Step{
		Script: file("verify.sh"),
		Vars: step.Values{
			"NODES": step.Lines(nodes), "MAY_BE_OFF": step.Lines(args.MayBeOff), "VIP": pulumi.String(args.Endpoint.Host()), "URL": pulumi.String(args.Endpoint.URL()),
			"TIMEOUT": step.Seconds(cmp.Or(args.Timeout, 10*time.Minute)),
		},
		Triggers: step.Values{"nodes": pulumi.String(component.Digest(nodes)), "rolled": args.Recheck},
		Query:    true, Past: args.Cilium.access.Past(),
	}, args.Cilium)
	return v, children.Finish(pulumi.Map{})
}
