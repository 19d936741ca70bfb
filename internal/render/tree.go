// Package render turns a repository into the objects that Flux would apply. It never uses the network.
//
// Entry and Stack return a Tree. They build each Flux Kustomization (build.go) from the files that
// Flux would see (source.go), substitute its variables, and follow the Kustomizations that come out of it (discover.go).
// What charts and remote bases hold comes from a record (inventory.go), or from what is known of them (knowledge.go).
package render

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"coldstart/components/fluxspec"
	"coldstart/internal/finding"
)

// Tree is all that Flux applies to one cluster.
type Tree struct {
	// Tiers has parents before children. Objects and Releases are in the order of their tiers.
	Tiers    []*Tier
	Objects  []*Object
	Releases []*Release

	Repo  *Source
	Known *Knowledge
	// Inventory is what InventoryFile records of the charts and remote bases. It may be empty.
	Inventory     Inventory
	InventoryFile string

	tiers   map[Ref]*Tier
	objects map[Ref]*Object
	types   map[string][]*Object
	// scopes holds what Scope has found, by type.
	scopes map[string]Scope
	// secretKeys are the keys of the Secrets that operators will make, where their objects list them.
	secretKeys map[Ref][]string

	// local are the Flux sources that hold this repository, and guessed those that were taken for it only because their paths fit.
	local, guessed map[Ref]bool
	contents       map[Ref]*Source
	// packaged is the folder of the repository that its OCI artifacts and buckets hold.
	packaged string
}

// Tier is one Flux Kustomization and what it applies.
type Tier struct {
	// Object is the Kustomization itself. It counts as the tier's own, and not as its parent's.
	Object *Object
	Spec   Spec
	// Parents are the tiers that apply it: none if it exists before Flux starts.
	Parents []*Tier
	// Implied marks an entry folder that no Kustomization in the repository describes.
	Implied bool

	Built
	// Intended are the objects in the files of a tier that is suspended or does not build.
	Intended []*Object
	// Unread is why it was not built, and SourceURL where its manifests are instead.
	Unread, SourceURL string

	// Variables is nil when the tier does not substitute.
	Variables map[string]string
	// Reads holds the variables that its objects use without a default.
	Reads map[string]bool
	// Opaque are the sources of variables whose keys cannot be seen.
	Opaque []Reference
	Faults []Fault

	built, settled bool
}

// Fault is an object that cannot be applied as it stands.
type Fault struct {
	Object *Object
	// Undefined names variables with no value. Otherwise Err says what is wrong.
	Undefined []string
	Err       error
}

// Ref is how other objects refer to the tier.
func (t *Tier) Ref() Ref { return t.Object.Ref() }

// Name is namespace/name, or just the name in Flux's own namespace.
func (t *Tier) Name() string {
	if t.Object.Namespace == fluxspec.Namespace || t.Object.Namespace == "" {
		return t.Object.Name
	}
	return t.Object.Namespace + "/" + t.Object.Name
}

// Dir is the folder that the tier builds, in its source.
func (t *Tier) Dir() string { return Clean(t.Spec.Path) }

// Source is the tier's GitRepository, OCIRepository, Bucket or ExternalArtifact.
func (t *Tier) Source() Ref { return t.Spec.SourceRef.In(t.Object.Namespace) }

// RemoteBases lists the URLs of the manifests that a tier applies unseen.
func (t *Tier) RemoteBases() (urls []string) {
	if t.SourceURL != "" {
		urls = append(urls, t.SourceURL)
	}
	for _, remote := range t.Remotes {
		if remote.Base {
			urls = append(urls, remote.URL)
		}
	}
	return urls
}

// Tier returns the Kustomization that ref names, or nil.
func (t *Tree) Tier(ref Ref) *Tier { return t.tiers[ref] }

// Find returns the object that ref names, or nil. For an ExternalArtifact that is its generator.
func (t *Tree) Find(ref Ref) *Object { return t.objects[ref] }

// OfType returns the objects of some types, which are spelt as ID.Type spells them.
func (t *Tree) OfType(types ...string) (objects []*Object) {
	for _, name := range types {
		objects = append(objects, t.types[name]...)
	}
	return objects
}

// ReleasesOf returns the releases of a chart.
func (t *Tree) ReleasesOf(chart string) []*Release {
	return slices.DeleteFunc(slices.Clone(t.Releases), func(r *Release) bool { return r.Chart != chart })
}

// Promise records that tier will apply an object which is not in the repository yet.
func (t *Tree) Promise(tier *Tier, o *Object) {
	if t.Find(o.Ref()) == nil {
		o.Tier, tier.Objects = tier, append(tier.Objects, o)
		t.index(o)
	}
}

func (t *Tree) index(o *Object) {
	t.Objects, t.types[o.Type()] = append(t.Objects, o), append(t.types[o.Type()], o)
	t.objects[o.Ref()] = cmp.Or(t.objects[o.Ref()], o)
}

// Scope says whether the objects of a kind live in a namespace. It is empty where that is not known.
type Scope string

// The scopes, as a CRD spells them.
const (
	Namespaced  Scope = "Namespaced"
	ClusterWide Scope = "Cluster"
)

// namespacedKinds are common custom kinds, less those that the knowledge lists as cluster-scoped.
var namespacedKinds = Kinds{
	"*.toolkit.fluxcd.io", "cert-manager.io", "gateway.networking.k8s.io", "monitoring.coreos.com", "postgresql.cnpg.io", "velero.io",
	"cilium.io/CiliumNetworkPolicy", "external-secrets.io/ExternalSecret", "external-secrets.io/SecretStore", "bitnami.com/SealedSecret",
	"traefik.io", "metallb.io/IPAddressPool", "metallb.io/L2Advertisement", "volsync.backube", "externaldns.k8s.io",
}

// Scope is that of an object's kind. A CRD in the repository goes before all else that is known.
func (t *Tree) Scope(o *Object) Scope {
	scope, decided := t.scopes[o.Type()]
	if !decided {
		namespaced, builtIn := openapi.IsNamespaceScoped(kyaml.TypeMeta{APIVersion: o.Body.Text("apiVersion"), Kind: o.Kind})
		recorded := t.Inventory.Scope(o.Type())
		switch {
		case builtIn && !namespaced || recorded == ClusterWide || t.Known.ClusterScoped.Has(o.Type()):
			scope = ClusterWide
		case namespaced || recorded == Namespaced || namespacedKinds.Has(o.Type()):
			scope = Namespaced
		}
		t.scopes[o.Type()] = scope
	}
	return scope
}

// DependsOn returns those of a tier's dependencies that exist.
func (t *Tree) DependsOn(tier *Tier) []*Tier {
	var found []*Tier
	for _, d := range tier.Spec.DependsOn {
		if dep := t.tiers[Ref{"Kustomization", cmp.Or(d.Namespace, tier.Object.Namespace), d.Name}]; dep != nil {
			found = append(found, dep)
		}
	}
	return found
}

// The Flux types that the checker follows, as ID.Type spells them.
const (
	KustomizationType = "kustomize.toolkit.fluxcd.io/Kustomization"
	HelmReleaseType   = "helm.toolkit.fluxcd.io/HelmRelease"
	GeneratorType     = "source.extensions.fluxcd.io/ArtifactGenerator"
)

// Spec is a Flux Kustomization's spec, in any API version.
type Spec struct {
	Overlay
	SourceRef        Reference   `json:"sourceRef"`
	DependsOn        []Reference `json:"dependsOn"`
	Wait             bool        `json:"wait"`
	HealthChecks     []Reference `json:"healthChecks"`
	HealthCheckExprs []Reference `json:"healthCheckExprs"`
	Timeout          string      `json:"timeout"`
	Prune            bool        `json:"prune"`
	DeletionPolicy   string      `json:"deletionPolicy"`
	Suspend          bool        `json:"suspend"`
	PostBuild        PostBuild   `json:"postBuild"`
	Decryption       *struct{}   `json:"decryption"`
	KubeConfig       *struct{}   `json:"kubeConfig"`
	// CommonMetadata is decoded only to refuse a label that is not text.
	CommonMetadata map[string]map[string]string `json:"commonMetadata"`
}

// PostBuild says where a tier's variables come from.
type PostBuild struct {
	Substitute     map[string]string `json:"substitute"`
	SubstituteFrom []Reference       `json:"substituteFrom"`
	Strategy       string            `json:"substituteStrategy"`
}

// Reference is any of Flux's ways to name another object.
type Reference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	Optional   bool   `json:"optional"`
	ReadyExpr  string `json:"readyExpr"`
	Current    string `json:"current"`
	ValuesKey  string `json:"valuesKey"`
	TargetPath string `json:"targetPath"`
}

// In resolves the reference for an object in namespace.
func (r Reference) In(namespace string) Ref {
	return Ref{Kind: r.Kind, Namespace: cmp.Or(r.Namespace, namespace), Name: r.Name}
}

// Write prints the tiers as one YAML stream, with Secrets' values hidden. It
// prints every tier that builds, and returns an error for those that do not.
func Write(w io.Writer, tiers ...*Tier) error {
	var failures []error
	var b strings.Builder
	comment := func(format string, args ...any) {
		b.WriteString("# " + finding.OneLine(fmt.Sprintf(format, args...)) + "\n")
	}
	for _, tier := range tiers {
		if problem := tier.Problem(); problem != "" {
			failures = append(failures, errors.New(finding.OneLine(fmt.Sprintf("tier %q does not build: %s", tier.Name(), problem))))
			continue
		}
		if tier.Unread != "" {
			comment("tier %s is not shown, because %s", tier.Name(), tier.Unread)
		}
		for _, remote := range tier.Remotes {
			comment("tier %s also includes %s, which is not shown", tier.Name(), remote.URL)
		}
		for _, o := range tier.Objects {
			b.WriteString("---\n")
			comment("tier %s, from %s", tier.Name(), o.File)
			b.WriteString(o.YAML(nil))
		}
	}
	_, err := io.WriteString(w, b.String())
	return cmp.Or(err, errors.Join(failures...))
}

// Problem says why Flux would apply nothing of a tier, or returns "".
func (t *Tier) Problem() string {
	if t.Failure != nil {
		return strings.TrimPrefix(t.Failure.File+": "+t.Failure.Reason, ": ")
	}
	for _, fault := range t.Faults {
		switch {
		case len(t.Opaque) > 0:
		case len(fault.Undefined) > 0:
			return fmt.Sprintf("%s: nothing defines %s", fault.Object.File, Token(fault.Undefined[0]))
		default:
			return fmt.Sprintf("%s: %s", fault.Object.File, fault.Err)
		}
	}
	return ""
}
