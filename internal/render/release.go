package render

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
)

// Release is a HelmRelease, with its chart and values resolved.
type Release struct {
	*Object
	Spec ReleaseSpec
	// Target is the namespace that the chart is installed in.
	Target string
	// Source is what the release reads, and Repository what that in turn reads the chart from. Repository may be nil.
	Source     Ref
	Repository *Object
	// Chart is the chart's name, and ChartPath its name or folder in Repository.
	Chart, ChartPath, ChartVersion string
	Values                         Fields
	// URL is that of Repository, or "".
	URL string
	// Partial means that some of the values cannot be read.
	Partial bool
}

// ReleaseSpec is a HelmRelease's spec, without its values.
type ReleaseSpec struct {
	Chart                                          struct{ Spec ChartSpec }
	ChartRef                                       *Reference
	DependsOn, ValuesFrom                          []Reference
	ReleaseName, TargetNamespace, StorageNamespace string
	Timeout                                        string
	KubeConfig                                     *struct{}
	Install, Upgrade                               Action
	PostRenderers                                  []struct{ Kustomize Overlay }
}

// ChartSpec names a chart in a source.
type ChartSpec struct {
	Chart, Version string
	SourceRef      Reference
	ValuesFiles    []string
}

// Action is how a release is installed or upgraded.
type Action struct {
	CRDs, Timeout                                          string
	CreateNamespace, DisableSchemaValidation, DisableHooks bool
	Remediation                                            struct{ Retries int }
	Strategy                                               struct{ Name string }
}

// Retries reports whether a failed attempt is made again.
func (a Action) Retries() bool {
	return a.Remediation.Retries != 0 || a.Strategy.Name == "RetryOnFailure"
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

// Inputs is a digest of all that decides what the chart renders. A mirror's URL is no part of that.
func (r *Release) Inputs() string {
	text, _ := json.Marshal([]any{ // All of these came from JSON.
		r.Chart, r.ChartVersion, r.HelmName(), r.Target, r.Values, r.Spec.Chart.Spec.ValuesFiles,
		r.Spec.Install.CRDs, r.Spec.Install.DisableSchemaValidation, r.Spec.Install.DisableHooks, r.Body.Get("spec", "postRenderers"),
	})
	return fmt.Sprintf("%.6x", sha256.Sum256(text))
}

func (t *Tree) resolveChart(r *Release) {
	chart := r.Spec.Chart.Spec
	r.Source, r.ChartPath, r.ChartVersion = chart.SourceRef.In(r.Namespace), chart.Chart, chart.Version
	if r.Spec.ChartRef != nil {
		r.Source, r.ChartPath = r.Spec.ChartRef.In(r.Namespace), r.Spec.ChartRef.Name
	}
	r.Repository = t.Find(r.Source)
	switch spec := r.Repository.Spec(); {
	case spec == nil:
	case r.Source.Kind == "OCIRepository":
		r.ChartPath = path.Base(spec.Text("url"))
		r.ChartVersion = cmp.Or(spec.Text("ref", "digest"), spec.Text("ref", "semver"), spec.Text("ref", "tag"))
	case r.Source.Kind == "HelmChart":
		r.ChartPath, r.ChartVersion, r.Repository = spec.Text("chart"), spec.Text("version"), t.Find(sourceOf(r.Repository))
	}
	r.Chart, r.URL = path.Base(r.ChartPath), r.Repository.Spec().Text("url")
}

func (t *Tree) resolveValues(r *Release) {
	for _, from := range r.Spec.ValuesFrom {
		switch holder := t.Find(from.In(r.Namespace)); {
		case holder == nil && from.Optional && t.Known.Before.Complete && from.Kind == "ConfigMap":
		case holder == nil || from.TargetPath != "" || holder.Kind == "Secret" || holder.Encrypted():
			r.Partial = true
		default:
			values, err := ParseFields([]byte(holder.Data()[cmp.Or(from.ValuesKey, "values.yaml")]))
			r.Values, r.Partial = Merge(r.Values, values), r.Partial || err != nil
		}
	}
	r.Values = Merge(r.Values, r.Body.Map("spec", "values"))
}

// resolveReleases lists each HelmRelease once.
func (t *Tree) resolveReleases() {
	for _, o := range t.OfType(HelmReleaseType) {
		if t.Find(o.Ref()).Tier != o.Tier {
			continue
		}
		r, spec := &Release{Object: o}, maps.Clone(o.Spec())
		delete(spec, "values")
		_ = spec.Decode(&r.Spec) // A field of the wrong type stays empty, and the rules that read it say so.
		r.Target = cmp.Or(r.Spec.TargetNamespace, o.Namespace)
		t.resolveChart(r)
		t.resolveValues(r)
		t.Releases = append(t.Releases, r)
	}
}

var exactVersion = regexp.MustCompile(`^(v?\d+\.\d+\.\d+([-+_][0-9A-Za-z.+_-]+)?|sha256:[0-9a-f]{64})$`)

// Pinned reports whether the release names one version of its chart, and not a range.
func (r *Release) Pinned() bool { return exactVersion.MatchString(r.ChartVersion) }
