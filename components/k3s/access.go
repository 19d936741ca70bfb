package k3s

import (
	_ "embed"
	"errors"
	"strings"
	"time"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/kubevip"
	"coldstart/components/node"
	"coldstart/components/record"
	"coldstart/components/step"
)

//go:embed credentials.sh
var credentialsScript string

// AccessArgs describe the operator's way in to the API.
type AccessArgs struct {
	Cluster  *K3s
	Endpoint kubevip.Endpoint
	// Context names the kubeconfig's context, cluster and user.
	Context string
	// Forward is a host:port that forwards to the endpoint, if it cannot be reached directly.
	Forward string
	// Generation issues a new client certificate when it changes. One that ends within record.RenewalWindow is replaced anyway.
	Generation int
}

// Access is an administrator's credentials, which depend on no one server.
type Access struct {
	pulumi.ResourceState
	component.Parts

	// Kubeconfig is a secret. Whoever uses it waits for the endpoint.
	Kubeconfig pulumi.StringOutput
	// Server runs kubectl for the steps.
	Server *node.Node

	provider *kubernetes.Provider
	lifetime pulumi.Resource
	history  record.History
}

// NewAccess issues a client certificate and makes a Kubernetes provider with it.
func NewAccess(ctx *pulumi.Context, name string, args AccessArgs, opts ...pulumi.ResourceOption) (*Access, error) {
	k := args.Cluster
	if k == nil || args.Endpoint.Answers() == nil || args.Context == "" {
		return nil, errors.New(name + ": access needs a cluster, its endpoint and a context name")
	}
	a := &Access{Server: k.ControlHost, lifetime: k.Lifetime, history: k.args.History}
	children, err := component.Register(ctx, "Access", name, a, opts)
	if err != nil {
		return nil, err
	}
	// The end of the certificate that was last replaced stays a trigger, so that the next update finds no change.
	triggers := step.Values{"cluster": k.ID, "generation": step.Number(args.Generation)}
	renewed := a.Past()[name+record.CredentialsSuffix].When("renewed")
	if end, known := record.KubeconfigEnds(a.Past(), name); known && time.Until(end) < record.RenewalWindow {
		renewed = end.UTC().Format(time.RFC3339)
	}
	if renewed != "" {
		triggers["renewed"] = pulumi.String(renewed)
	}
	credentials, err := step.Run(ctx, name+record.CredentialsSuffix, k.ControlHost.SSH, step.Step{
		Script:   credentialsScript,
		Triggers: triggers,
		Secret:   true, Query: true, Past: a.Past(),
	}, children.After(args.Endpoint.Answers())...)
	if err != nil {
		return nil, err
	}
	a.Kubeconfig = pulumi.ToSecret(credentials.Stdout.ApplyT(args.kubeconfig)).(pulumi.StringOutput)
	a.provider, err = kubernetes.NewProvider(ctx, name+"/kubernetes", &kubernetes.ProviderArgs{
		Kubeconfig: a.Kubeconfig,
		// Without it, a new or unknown kubeconfig replaces everything in the cluster.
		ClusterIdentifier:      k.ID,
		EnableConfigMapMutable: pulumi.Bool(true),
		EnableSecretMutable:    pulumi.Bool(true),
		UpsertExistingObjects:  pulumi.Bool(true), // made by an update that was killed
	}, children.With()...)
	if err != nil {
		return nil, err
	}
	return a, ctx.RegisterResourceOutputs(a, pulumi.Map{"kubeconfig": a.Kubeconfig})
}

// Past is the state that the cluster's history was read from, for the steps that use this access.
func (a *Access) Past() record.Snapshot { return a.history.Past }

// InCluster is the option for a resource inside the cluster. It selects the
// provider, and spares a destroy from reaching a cluster that may be dead.
func (a *Access) InCluster() pulumi.ResourceOption {
	return pulumi.Composite(pulumi.Provider(a.provider), pulumi.DeletedWith(a.lifetime))
}

type kubeconfig struct {
	APIVersion     string         `yaml:"apiVersion"`
	Kind           string         `yaml:"kind"`
	CurrentContext string         `yaml:"current-context"`
	Clusters       []namedCluster `yaml:"clusters"`
	Users          []namedUser    `yaml:"users"`
	Contexts       []namedContext `yaml:"contexts"`
}

type namedCluster struct {
	Name    string `yaml:"name"`
	Cluster struct {
		Server     string `yaml:"server"`
		ServerName string `yaml:"tls-server-name,omitempty"`
		CA         string `yaml:"certificate-authority-data"`
	} `yaml:"cluster"`
}

type namedUser struct {
	Name string `yaml:"name"`
	User struct {
		Certificate string `yaml:"client-certificate-data"`
		Key         string `yaml:"client-key-data"`
	} `yaml:"user"`
}

type namedContext struct {
	Name    string `yaml:"name"`
	Context struct {
		Cluster string `yaml:"cluster"`
		User    string `yaml:"user"`
	} `yaml:"context"`
}

// kubeconfig builds the file from what credentials.sh printed.
func (a AccessArgs) kubeconfig(printed string) (string, error) {
	parts := strings.Fields(printed)
	if len(parts) != 3 {
		return "", errors.New("the server did not return a CA, a certificate and a key; does its login shell print something?")
	}
	cluster, user, context := namedCluster{Name: a.Context}, namedUser{Name: a.Context}, namedContext{Name: a.Context}
	cluster.Cluster.Server, cluster.Cluster.CA = a.Endpoint.URL(), parts[0]
	if a.Forward != "" {
		cluster.Cluster.Server, cluster.Cluster.ServerName = "https://"+a.Forward, a.Endpoint.Host()
	}
	user.User.Certificate, user.User.Key = parts[1], parts[2]
	context.Context.Cluster, context.Context.User = a.Context, a.Context
	return marshal(kubeconfig{
		APIVersion: "v1", Kind: "Config", CurrentContext: a.Context,
		Clusters: []namedCluster{cluster}, Users: []namedUser{user}, Contexts: []namedContext{context},
	})
}
