// Package cilium installs the CNI once, for Flux to adopt, and verifies it.
package cilium

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"go.yaml.in/yaml/v3"

	"coldstart/components/internal/component"
	"coldstart/components/internal/kube"
	"coldstart/components/k3s"
	"coldstart/components/kubevip"
	"coldstart/components/state"
	"coldstart/components/step"
)

var (
	//go:embed gateway_api.sh
	gatewayAPIScript string
	//go:embed reclaim.sh
	reclaimScript string
)

// The release's identity. A HelmRelease adopts it only if it uses the same.
const (
	ReleaseName = "cilium"
	Namespace   = "kube-system"
	Repository  = "https://helm.cilium.io"
)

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
	// Timeout bounds that download. It defaults to 10 minutes.
	Timeout time.Duration
	// Past is the stack's earlier state.
	Past state.Snapshot
}

// Cilium is the installed release. See NewVerify for when it works.
type Cilium struct {
	pulumi.ResourceState
	component.Parts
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
	c := &Cilium{}
	children, err := component.Register(ctx, "Cilium", name, c, opts)
	if err != nil {
		return nil, err
	}

	// The operator looks for these once, when it starts.
	crds, err := step.Run(ctx, name+"/gateway-api", args.Access.Server.SSH, step.Step{
		Script: gatewayAPIScript,
		Vars:   args.GatewayAPI.Vars(cmp.Or(args.Timeout, 10*time.Minute)),
		When:   args.Access.Reapplied(args.GatewayAPI.When()),
	}, children.After(args.Endpoint.Answers())...)
	if err != nil {
		return nil, err
	}

	// Runs before every attempt to install, and never after one has been recorded.
	attempt := rand.Text()
	if args.Past.Has(name + "/cilium") {
		attempt = args.Past[name+"/cilium-reclaim"].When("attempt")
	}
	reclaim, err := step.Run(ctx, name+"/cilium-reclaim", args.Access.Server.SSH, step.Step{
		Script: reclaimScript,
		Vars:   step.Values{"RELEASE": pulumi.String(ReleaseName), "NAMESPACE": pulumi.String(Namespace)},
		When:   step.Values{"attempt": pulumi.String(attempt)},
	}, children.After(crds)...)
	if err != nil {
		return nil, err
	}

	_, err = kube.NewRelease(ctx, name+"/cilium", kube.Release{
		Namespace: Namespace, Name: ReleaseName, Chart: "cilium", Version: args.Version,
		Repository: cmp.Or(args.Repository, Repository), Values: values,
	}, children.With(
		args.Access.InCluster(), component.DependsOn(reclaim),
		// Flux owns the release from here on: Pulumi neither upgrades nor uninstalls it.
		pulumi.IgnoreChanges([]string{"version", "values", "repositoryOpts", "checksum"}), pulumi.RetainOnDelete(true),
	)...)
	if err != nil {
		return nil, err
	}
	return c, ctx.RegisterResourceOutputs(c, pulumi.Map{})
}
