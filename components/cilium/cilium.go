// Package cilium installs the CNI once, for Flux to adopt, and verifies it.
package cilium

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"go.yaml.in/yaml/v3"

	"coldstart/components/component"
	"coldstart/components/k3s"
	"coldstart/components/kubevip"
	"coldstart/components/step"
)

var (
	//go:embed gateway_api.sh
	gatewayAPIScript string
	//go:embed install.sh
	installScript string
)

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
	children, err := component.Register(ctx, "Cilium", name, c, opts)
	if err != nil {
		return nil, err
	}

	timeout := cmp.Or(args.Timeout, 10*time.Minute)

	// The operator looks for these once, when it starts.
	crds, err := step.Run(ctx, name+"/gateway-api", args.Access.Server.SSH, step.Step{
		Script:   gatewayAPIScript,
		Vars:     args.GatewayAPI.Vars(timeout),
		Triggers: args.Access.Reapplied(args.GatewayAPI.Triggers()),
	}, children.After(args.Endpoint.Answers())...)
	if err != nil {
		return nil, err
	}

	// A step with no triggers, since Flux owns the release from here on. The provider's Release would
	// need the chart's repository in every preview, and would roll the CNI back after a refresh.
	_, err = step.Run(ctx, name+"/cilium", args.Access.Server.SSH, step.Step{
		Script: installScript,
		Vars: step.Values{
			"RELEASE": pulumi.String(ReleaseName), "NAMESPACE": pulumi.String(Namespace), "VERSION": pulumi.String(args.Version),
			"REPOSITORY": pulumi.String(cmp.Or(args.Repository, Repository)), "VALUES": pulumi.String(args.Values),
			"HELM_URL": pulumi.String(cmp.Or(args.HelmURL, HelmURL)), "TIMEOUT": step.Seconds(timeout),
		},
	}, children.After(crds)...)
	if err != nil {
		return nil, err
	}
	return c, ctx.RegisterResourceOutputs(c, pulumi.Map{})
}
