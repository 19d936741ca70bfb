package catalog

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

const kustomizationFile = "kustomization.yaml"

type kustomization struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	// Metadata is not applied to anything. It holds what one rendering leaves for the next.
	Metadata  metadata     `yaml:"metadata,omitempty"`
	Namespace string       `yaml:"namespace,omitempty"`
	Resources []string     `yaml:"resources"`
	Labels    []labelPairs `yaml:"labels,omitempty"`
	Images    []imageTag   `yaml:"images,omitempty"`
	Patches   []patch      `yaml:"patches,omitempty"`
}

func newKustomization(resources ...string) kustomization {
	return kustomization{APIVersion: "kustomize.config.k8s.io/v1beta1", Kind: "Kustomization", Resources: resources}
}

type labelPairs struct {
	Pairs labels `yaml:"pairs"`
}

type imageTag struct {
	Name string `yaml:"name"`
	// NewTag is a node, to carry image automation's marker.
	NewTag yaml.Node `yaml:"newTag"`
}

type patch struct {
	Target target `yaml:"target"`
	Path   string `yaml:"path,omitempty"`
	Patch  string `yaml:"patch,omitempty"`
}

// target's fields are regular expressions.
type target struct {
	Group         string `yaml:"group,omitempty"`
	Kind          string `yaml:"kind,omitempty"`
	Name          string `yaml:"name,omitempty"`
	LabelSelector string `yaml:"labelSelector,omitempty"`
}

// anyObject starts a patch. Kustomize insists on these fields, and ignores them beside a target.
const anyObject = "apiVersion: v1\nkind: Any\nmetadata:\n  name: any\n"

// without is the component that leaves out the apps which need p.
func without(p part) kustomization {
	return kustomization{APIVersion: "kustomize.config.k8s.io/v1alpha1", Kind: "Component", Patches: []patch{
		{Target: target{LabelSelector: p.label()}, Patch: anyObject + "$patch: delete\n"},
	}}
}

// podLabelPatches put the policy labels on pods that the catalog did not write.
func (a *app) podLabelPatches() []patch {
	pair := fmt.Sprintf("%q: %s, %q: %s", egressClassLabel, a.Egress, authModeLabel, a.Auth.Mode)
	template := "{template: {metadata: {labels: {" + pair + "}}}}"
	return []patch{
		{Target: target{Kind: "(Deployment|StatefulSet|DaemonSet|Job)"}, Patch: anyObject + "spec: " + template + "\n"},
		{Target: target{Kind: "CronJob"}, Patch: anyObject + "spec: {jobTemplate: {spec: " + template + "}}\n"},
		{Target: target{Kind: "Pod"}, Patch: anyObject + "  labels: {" + pair + "}\n"},
	}
}

// keepData annotates the claims, disks and databases that the catalog did not write.
func keepData(annotation, value string) []patch {
	text := fmt.Sprintf("%s  annotations: {%s: %s}\n", anyObject, annotation, value)
	return []patch{
		{Target: target{Kind: "(PersistentVolumeClaim|DataVolume)"}, Patch: text},
		{Target: target{Group: "postgresql.cnpg.io", Kind: "Cluster"}, Patch: text},
	}
}
