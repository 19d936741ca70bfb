// Package flux installs Flux's controllers and gives them a git source, a
// decryption key and the cluster's variables.
package flux

import (
	"cmp"
	"embed"
	"errors"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/fluxspec"
	"coldstart/components/internal/kube"
	"coldstart/components/k3s"
	"coldstart/components/shell"
	"coldstart/components/step"
)

//go:embed *.sh kustomization.yaml
var embedded embed.FS

var file = shell.Files(embedded)

// InstallURL is where a Flux release's manifest is published.
func InstallURL(version string) string {
	return "https://github.com/fluxcd/flux2/releases/download/" + version + "/install.yaml"
}

// Git is the repository that Flux follows. A public HTTPS one needs no credentials.
type Git struct {
	URL, Branch string
	// PrivateKey and KnownHosts are for ssh://.
	PrivateKey pulumi.StringInput
	KnownHosts string
	// Username and Password are for https://.
	Username string
	Password pulumi.StringInput
}

// Args describe the bootstrap.
type Args struct {
	Access  *k3s.Access
	Install step.Download
	Git     Git
	// AgeKey holds one or more age identities.
	AgeKey pulumi.StringInput
	// Vars become the ConfigMap that every tier substitutes from.
	Vars map[string]string
	// Content fingerprints the manifests in git. When it changes, Flux fetches at once.
	Content string
	// Timeout bounds the controllers' start, and a fetch. It defaults to 10 minutes.
	Timeout time.Duration
}

// Flux is running controllers that have fetched the branch.
type Flux struct {
	pulumi.ResourceState
	component.Parts

	Access *k3s.Access
	// Inputs changes when the manifests, the variables or the branch do.
	Inputs string
}

// NewFlux installs Flux. It needs a working CNI.
func NewFlux(ctx *pulumi.Context, name string, args Args, opts ...pulumi.ResourceOption) (*Flux, error) {
	if args.Access == nil || args.Install.URL == "" || args.Git.URL == "" || args.Git.Branch == "" || args.AgeKey == nil {
		return nil, errors.New(name + ": Flux needs access, its manifest, a git URL and branch, and an age key")
	}
	source := component.Digest(args.Git.URL, args.Git.Branch, args.Content)
	f := &Flux{Access: args.Access, Inputs: component.Digest(source, args.Vars)}
	children := component.New(ctx, "Flux", name, f, opts)
	timeout := cmp.Or(args.Timeout, 10*time.Minute)

	// Applied from a server: a preview then needs no download, and a destroy has no finalizers to wait for.
	vars, when := args.Install.Vars(timeout), args.Access.Reapplied(args.Install.Triggers())
	patches := file("kustomization.yaml")
	vars["KUSTOMIZATION"], when["patches"] = pulumi.String(patches), pulumi.String(component.Digest(patches))
	controllers := children.Run(name+"/flux-controllers", args.Access.Server.SSH,
		step.Step{Script: file("install.sh"), Vars: vars, Triggers: when})

	previous := []pulumi.Resource{controllers}
	for _, o := range args.objects() {
		o.Namespace = fluxspec.Namespace
		options := []pulumi.ResourceOption{args.Access.InCluster(), component.DependsOn(previous...)}
		if o.Kind == "Secret" {
			options = append(options, pulumi.AdditionalSecretOutputs([]string{"data", "stringData"}))
		}
		previous = append(previous, component.Add(children, kube.NewObject, name+"/flux-"+o.role, o.Object, options...))
	}

	children.Run(name+"/flux-fetch", args.Access.Server.SSH, step.Step{
		Script:   file("fetch.sh"),
		Vars:     step.Values{"NAMESPACE": pulumi.String(fluxspec.Namespace), "SOURCE": pulumi.String(fluxspec.SourceName), "TIMEOUT": step.Seconds(timeout)},
		Triggers: step.Values{"source": pulumi.String(source)},
		Query:    true, Past: args.Access.Past(),
	}, previous...)
	return f, children.Finish(pulumi.Map{})
}

type object struct {
	role string
	kube.Object
}

// objects come in the order in which they must exist.
func (a Args) objects() []object {
	// Without this label, an edit waits for each tier's next interval.
	watched := map[string]string{"reconcile.fluxcd.io/watch": "Enabled"}
	secret := func(role, name string, labels map[string]string, data pulumi.StringMap) object {
		return object{role, kube.Object{APIVersion: "v1", Kind: "Secret", Name: name, Labels: labels, Fields: pulumi.Map{"stringData": pulumi.ToSecret(data)}}}
	}
	objects := []object{
		{"vars", kube.Object{APIVersion: "v1", Kind: "ConfigMap", Name: fluxspec.VarsName, Labels: watched, Fields: pulumi.Map{"data": pulumi.ToStringMap(a.Vars)}}},
		secret("age-key", fluxspec.AgeSecretName, watched, pulumi.StringMap{"identity.agekey": a.AgeKey}),
	}

	spec := pulumi.Map{"url": pulumi.String(a.Git.URL), "ref": pulumi.Map{"branch": pulumi.String(a.Git.Branch)}, "interval": pulumi.String("1m")}
	var credentials pulumi.StringMap
	if a.Git.PrivateKey != nil {
		credentials = pulumi.StringMap{"identity": a.Git.PrivateKey, "known_hosts": pulumi.String(a.Git.KnownHosts)}
	} else if a.Git.Password != nil {
		credentials = pulumi.StringMap{"username": pulumi.String(a.Git.Username), "password": a.Git.Password}
	}
	if credentials != nil {
		objects = append(objects, secret("git-credentials", fluxspec.GitSecretName, nil, credentials))
		spec["secretRef"] = pulumi.Map{"name": pulumi.String(fluxspec.GitSecretName)}
	}
	return append(objects, object{"source", kube.Object{
		APIVersion: "source.toolkit.fluxcd.io/v1", Kind: "GitRepository", Name: fluxspec.SourceName, Fields: pulumi.Map{"spec": spec},
	}})
}
