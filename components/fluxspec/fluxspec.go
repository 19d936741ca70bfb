// Package fluxspec is the part of Flux's API that the project writes, as plain
// Go. It does not import Pulumi.
package fluxspec

import (
	"cmp"
	"path"
	"time"
)

// Names of the objects that the bootstrap creates and every tier refers to.
const (
	Namespace     = "flux-system"
	SourceName    = "flux-system"
	GitSecretName = "flux-system"
	VarsName      = "cluster-vars"
	AgeSecretName = "sops-age"
)

// Kustomization is the spec of a kustomize.toolkit.fluxcd.io/v1 Kustomization.
type Kustomization struct {
	Path             string        `json:"path"`
	Components       []string      `json:"components,omitempty"`
	Patches          []Patch       `json:"patches,omitempty"`
	SourceRef        Ref           `json:"sourceRef"`
	DependsOn        []Ref         `json:"dependsOn,omitempty"`
	Interval         string        `json:"interval"`
	RetryInterval    string        `json:"retryInterval"`
	Timeout          string        `json:"timeout"`
	Prune            bool          `json:"prune"`
	DeletionPolicy   string        `json:"deletionPolicy"`
	Wait             bool          `json:"wait"`
	HealthCheckExprs []HealthCheck `json:"healthCheckExprs,omitempty"`
	PostBuild        PostBuild     `json:"postBuild"`
	Decryption       Decryption    `json:"decryption"`
	Suspend          bool          `json:"suspend,omitempty"`
}

// Ref names another object in Namespace.
type Ref struct {
	Kind string `json:"kind,omitempty"`
	Name string `json:"name"`
}

// Patch is a kustomize patch for the objects that Target selects.
type Patch struct {
	Patch  string   `json:"patch"`
	Target Selector `json:"target"`
}

// Selector picks objects. Group, Kind and Name are regular expressions.
type Selector struct {
	Group              string `json:"group,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Name               string `json:"name,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// HealthCheck tells Flux, in CEL, when objects of one kind are healthy. Without
// one, a custom resource with no conventional status passes as soon as it exists.
type HealthCheck struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Current    string `json:"current"`
	InProgress string `json:"inProgress,omitempty"`
	Failed     string `json:"failed,omitempty"`
}

// PostBuild says where variables come from.
type PostBuild struct {
	SubstituteFrom []Ref `json:"substituteFrom"`
}

// Decryption says how encrypted files are opened.
type Decryption struct {
	Provider  string `json:"provider"`
	SecretRef Ref    `json:"secretRef"`
}

// Options are what differs between tiers. Zero durations take defaults.
type Options struct {
	Directory, Path          string
	Components, DependsOn    []string
	Patches                  []Patch
	Wait, Keep               bool
	HealthChecks             []HealthCheck
	Interval, Retry, Timeout time.Duration
	// Orphan leaves the objects behind when the tier itself is deleted. Keep implies it.
	Orphan bool
}

// NewKustomization returns a tier that reads the bootstrap's source, variables and age key.
func NewKustomization(o Options) Kustomization {
	k := Kustomization{
		Path:             "./" + path.Join(o.Directory, o.Path),
		Components:       o.Components,
		Patches:          o.Patches,
		SourceRef:        Ref{Kind: "GitRepository", Name: SourceName},
		Interval:         cmp.Or(o.Interval, 10*time.Minute).String(),
		RetryInterval:    cmp.Or(o.Retry, time.Minute).String(),
		Timeout:          cmp.Or(o.Timeout, 15*time.Minute).String(),
		Prune:            !o.Keep,
		DeletionPolicy:   "MirrorPrune",
		Wait:             o.Wait,
		HealthCheckExprs: o.HealthChecks,
		PostBuild:        PostBuild{SubstituteFrom: []Ref{{Kind: "ConfigMap", Name: VarsName}}},
		Decryption:       Decryption{Provider: "sops", SecretRef: Ref{Name: AgeSecretName}},
	}
	if o.Keep || o.Orphan {
		k.DeletionPolicy = "Orphan"
	}
	for _, name := range o.DependsOn {
		k.DependsOn = append(k.DependsOn, Ref{Name: name})
	}
	return k
}
