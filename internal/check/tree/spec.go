package tree

import (
	"cmp"

	"coldstart/internal/check/build"
)

// The Flux types that the checker follows, as build.ID.Type spells them.
const (
	KustomizationType = "kustomize.toolkit.fluxcd.io/Kustomization"
	HelmReleaseType   = "helm.toolkit.fluxcd.io/HelmRelease"
	generatorType     = "source.extensions.fluxcd.io/ArtifactGenerator"
)

// Spec is a Flux Kustomization's spec, in any API version.
type Spec struct {
	build.Spec
	SourceRef        Reference   `json:"sourceRef"`
	DependsOn        []Reference `json:"dependsOn"`
	Wait             bool        `json:"wait"`
	HealthChecks     []Reference `json:"healthChecks"`
	HealthCheckExprs []Reference `json:"healthCheckExprs"`
	Timeout          string      `json:"timeout"`
	Prune            bool        `json:"prune"`
	DeletionPolicy   string      `json:"deletionPolicy"`
	Suspend          bool        `json:"suspend"`
	PostBuild        *PostBuild  `json:"postBuild"`
	Decryption       *struct{}   `json:"decryption"`
	KubeConfig       *struct{}   `json:"kubeConfig"`
	CommonMetadata   struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"commonMetadata"`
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

// As returns the reference with its implied kind.
func (r Reference) As(kind string) Reference {
	r.Kind = kind
	return r
}
