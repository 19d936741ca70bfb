package tree

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"

	"coldstart/internal/check/build"
	"coldstart/internal/yamltext"
)

// Release is a HelmRelease, with its chart and values resolved.
type Release struct {
	Placed
	Spec ReleaseSpec
	// Target is the namespace that the chart is installed in.
	Target string
	// Source is what the release reads, and Repository what that in turn reads the chart from. Repository may be nil.
	Source     Ref
	Repository *build.Object
	// Chart is the chart's name, and ChartPath its name or folder in Repository.
	Chart, ChartPath, ChartVersion string
	Values                         build.Fields
	// Partial means that some of the values cannot be read.
	Partial bool
}

// ReleaseSpec is a HelmRelease's spec, without its values.
type ReleaseSpec struct {
	Chart struct {
		Spec struct {
			Chart       string    `json:"chart"`
			Version     string    `json:"version"`
			SourceRef   Reference `json:"sourceRef"`
			ValuesFiles []string  `json:"valuesFiles"`
		} `json:"spec"`
	} `json:"chart"`
	ChartRef         *Reference  `json:"chartRef"`
	DependsOn        []Reference `json:"dependsOn"`
	ValuesFrom       []Reference `json:"valuesFrom"`
	ReleaseName      string      `json:"releaseName"`
	TargetNamespace  string      `json:"targetNamespace"`
	StorageNamespace string      `json:"storageNamespace"`
	Timeout          string      `json:"timeout"`
	Suspend          bool        `json:"suspend"`
	KubeConfig       *struct{}   `json:"kubeConfig"`
	Install          Action      `json:"install"`
	Upgrade          Action      `json:"upgrade"`
	PostRenderers    []struct {
		Kustomize build.Spec `json:"kustomize"`
	} `json:"postRenderers"`
}

// Action is how a release is installed or upgraded.
type Action struct {
	CRDs                    string `json:"crds"`
	CreateNamespace         bool   `json:"createNamespace"`
	DisableSchemaValidation bool   `json:"disableSchemaValidation"`
	DisableHooks            bool   `json:"disableHooks"`
	Timeout                 string `json:"timeout"`
	Remediation             struct {
		Retries int `json:"retries"`
	} `json:"remediation"`
	Strategy struct {
		Name string `json:"name"`
	} `json:"strategy"`
}

// Retries reports whether a failed attempt is made again.
func (a Action) Retries() bool {
	return a.Remediation.Retries != 0 || a.Strategy.Name == "RetryOnFailure"
}

// Releases lists each HelmRelease once, in the order of the tiers.
func (t *Tree) Releases() (releases []*Release) {
	seen := map[build.ID]bool{}
	for _, tier := range t.Tiers {
		for _, o := range tier.Objects {
			if o.Type() != HelmReleaseType || seen[o.ID] {
				continue
			}
			seen[o.ID] = true
			r := &Release{Placed: Placed{o, tier}}
			spec := maps.Clone(o.Body.Map("spec"))
			delete(spec, "values")
			_ = spec.Decode(&r.Spec) // A field of the wrong type stays empty, and the rules that read it say so.
			r.Target = cmp.Or(r.Spec.TargetNamespace, o.Namespace)
			t.resolveChart(r)
			t.resolveValues(r)
			releases = append(releases, r)
		}
	}
	return releases
}

// Key is namespace/name.
func (r *Release) Key() string { return r.Namespace + "/" + r.Name }

// HelmName is the name under which Helm knows the release.
func (r *Release) HelmName() string {
	if r.Spec.ReleaseName == "" && r.Spec.TargetNamespace != "" {
		return r.Spec.TargetNamespace + "-" + r.Name
	}
	return cmp.Or(r.Spec.ReleaseName, r.Name)
}

// URL is that of the chart's repository, or "".
func (r *Release) URL() string {
	if r.Repository == nil {
		return ""
	}
	return r.Repository.Body.Text("spec", "url")
}

// Inputs is a digest of all that decides what the chart renders. A mirror's URL is no part of that.
func (r *Release) Inputs() string {
	text, _ := json.Marshal([]any{ // All of these came from JSON.
		r.Chart, r.ChartVersion, r.HelmName(), r.Target, r.Values, r.Spec.Chart.Spec.ValuesFiles,
		r.Spec.Install.CRDs, r.Spec.Install.DisableSchemaValidation, r.Spec.Install.DisableHooks, r.Body.Get("spec", "postRenderers"),
	})
	return fmt.Sprintf("%.6x", sha256.Sum256(text))
}

func (t *Tree) resolveChart(r *Release) {
	first := func(ref Ref) *build.Object {
		if found := t.Find(ref); len(found) > 0 {
			return found[0].Object
		}
		return nil
	}
	chart := r.Spec.Chart.Spec
	r.Source, r.ChartPath, r.ChartVersion = chart.SourceRef.In(r.Namespace), chart.Chart, chart.Version
	if r.Spec.ChartRef != nil {
		r.Source, r.ChartPath = r.Spec.ChartRef.In(r.Namespace), r.Spec.ChartRef.Name
	}
	if r.Repository = first(r.Source); r.Repository != nil {
		switch spec := r.Repository.Body.Map("spec"); r.Source.Kind {
		case "OCIRepository":
			r.ChartPath = path.Base(spec.Text("url"))
			r.ChartVersion = cmp.Or(spec.Text("ref", "digest"), spec.Text("ref", "semver"), spec.Text("ref", "tag"))
		case "HelmChart":
			r.ChartPath, r.ChartVersion, r.Repository = spec.Text("chart"), spec.Text("version"), first(sourceOf(r.Repository))
		}
	}
	r.Chart = path.Base(r.ChartPath)
}

func (t *Tree) resolveValues(r *Release) {
	r.Values = build.Fields{}
	for _, from := range r.Spec.ValuesFrom {
		found := t.Find(from.In(r.Namespace))
		if len(found) == 0 && from.Optional && t.Known.Before.Complete && from.Kind == "ConfigMap" {
			continue
		}
		if from.TargetPath != "" || len(found) == 0 || found[0].Kind == "Secret" || found[0].Encrypted() {
			r.Partial = true
			continue
		}
		text := []byte(found[0].Data()[cmp.Or(from.ValuesKey, "values.yaml")])
		if yamltext.CheckAliases(text) != nil {
			r.Partial = true
			continue
		}
		values, err := build.ParseFields(text)
		r.Values, r.Partial = build.Merge(r.Values, values), r.Partial || err != nil
	}
	r.Values = build.Merge(r.Values, r.Body.Map("spec", "values"))
}
